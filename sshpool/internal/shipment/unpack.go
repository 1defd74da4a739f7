package shipment

import (
	"archive/tar"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
)

// Unpack writes a host's archive of the path from, as cp -r would: into dest if that is a
// folder, and else as dest. Whatever names and links the host sends, nothing is written outside.
func Unpack(from io.Reader, source, dest string) error {
	archive := tar.NewReader(from)
	top, err := archive.Next()
	if err != nil {
		return err
	}
	if top.Name != "." || (top.Typeflag != tar.TypeDir && top.Typeflag != tar.TypeReg) {
		return errors.New("the host sent something else than was asked for")
	}
	parent, name, err := destination(source, dest)
	if err != nil {
		return err
	}
	root, err := os.OpenRoot(parent)
	if err != nil {
		return err
	}
	defer root.Close()
	if err := unpackOne(root, name, top, archive); err != nil || top.Typeflag == tar.TypeReg {
		return err
	}
	inside, err := root.OpenRoot(name)
	if err != nil {
		return err
	}
	defer inside.Close()
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if !filepath.IsLocal(header.Name) {
			return fmt.Errorf("the host sent the name %q, which is outside the destination", header.Name)
		}
		if err := unpackOne(inside, header.Name, header, archive); err != nil {
			return err
		}
	}
}

func destination(source, dest string) (parent, name string, err error) {
	if strings.HasSuffix(dest, "/") {
		err = os.MkdirAll(dest, 0o777)
	}
	if info, missing := os.Stat(dest); missing != nil || !info.IsDir() {
		return filepath.Dir(dest), filepath.Base(dest), err
	}
	if name = path.Base(source); name == ".." || name == "/" || name == "~" {
		name = "."
	}
	return dest, name, err
}

// unpackOne puts a file or a link in place only when it is whole, so a cut transfer spoils no older copy.
func unpackOne(root *os.Root, name string, header *tar.Header, content io.Reader) error {
	mode := fs.FileMode(header.Mode).Perm()
	draft := filepath.Join(filepath.Dir(name), ".pool-"+rand.Text())
	var err error
	switch header.Typeflag {
	case tar.TypeDir:
		return root.MkdirAll(name, mode|0o700)
	case tar.TypeSymlink:
		err = root.Symlink(header.Linkname, draft)
	case tar.TypeReg:
		var file *os.File
		if file, err = root.OpenFile(draft, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode); err == nil {
			_, err = io.Copy(file, content)
			err = errors.Join(err, file.Close(), root.Chtimes(draft, header.ModTime, header.ModTime))
		}
	default:
		return fmt.Errorf("the host sent %q, which is no file, folder or symlink", header.Name)
	}
	if err == nil {
		err = root.Rename(draft, name)
	}
	if err != nil {
		_ = root.Remove(draft)
	}
	return err
}
