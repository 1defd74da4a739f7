//go:build linux

package store

import (
	"archive/tar"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// Archive writes a file or a tree as tar, with "." for the path itself. A symlink at the
// path is followed; those below it are kept. Sockets and devices are left out.
func Archive(w io.Writer, path string) error {
	top, err := filepath.EvalSymlinks(path)
	if err != nil {
		return err
	}
	archive := tar.NewWriter(w)
	err = filepath.WalkDir(top, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.Type()&^(fs.ModeDir|fs.ModeSymlink) != 0 {
			return err
		}
		name, err := filepath.Rel(top, path)
		if err != nil {
			return err
		}
		return archiveOne(archive, path, name, entry)
	})
	if err != nil {
		return err
	}
	return archive.Close()
}

func archiveOne(archive *tar.Writer, path, name string, entry fs.DirEntry) error {
	info, err := entry.Info()
	if err != nil {
		return err
	}
	header := &tar.Header{Name: name, Mode: int64(info.Mode().Perm()), ModTime: info.ModTime(), Format: tar.FormatGNU}
	switch {
	case info.IsDir():
		header.Typeflag = tar.TypeDir
		return archive.WriteHeader(header)
	case !info.Mode().IsRegular():
		header.Typeflag = tar.TypeSymlink
		if header.Linkname, err = os.Readlink(path); err != nil {
			return err
		}
		return archive.WriteHeader(header)
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	header.Typeflag, header.Size = tar.TypeReg, info.Size()
	if err := archive.WriteHeader(header); err != nil {
		return err
	}
	// A file that a live worker appends to is copied as far as it went.
	if _, err = io.CopyN(archive, file, header.Size); err != nil {
		return &fs.PathError{Op: "read", Path: path, Err: err}
	}
	return nil
}
