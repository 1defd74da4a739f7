//go:build linux

package store

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/pool/pool/sshpool/internal/agent/disk"
	"github.com/pool/pool/sshpool/internal/agent/wire"
)

// Fill makes a work folder with copies of its own, so that no node's writes reach another.
// Files are listed with each folder before its contents.
func (c Cache) Fill(ctx context.Context, dir string, files []wire.File) error {
	if err := disk.MkdirAll(c.fsys, dir, 0o700); err != nil {
		return err
	}
	// An entry goes only into a folder that was made here, so no path leads through a symlink.
	folders := map[string]bool{".": true}
	for _, file := range files {
		path := filepath.Join(dir, file.Path)
		var err error
		switch {
		case !filepath.IsLocal(file.Path) || !folders[filepath.Dir(file.Path)]:
			err = errors.New("its folder is not among the files")
		case file.Mode.IsDir():
			if name := filepath.Clean(file.Path); !folders[name] {
				folders[name], err = true, c.fsys.Mkdir(path, 0o700)
			}
		case file.Mode&fs.ModeSymlink != 0:
			err = c.fsys.Symlink(file.Link, path)
		default:
			err = c.copyOut(ctx, path, file)
		}
		if err != nil {
			return fmt.Errorf("copying %s to the work folder: %w", file.Path, err)
		}
	}
	// A folder gets its mode last, as that may forbid writing to it.
	var err error
	for _, file := range slices.Backward(files) {
		if file.Mode.IsDir() {
			err = errors.Join(err, c.fsys.Chmod(filepath.Join(dir, file.Path), file.Mode.Perm()))
		}
	}
	return err
}

func (c Cache) copyOut(ctx context.Context, path string, file wire.File) error {
	src, err := c.Open(file.Blob)
	if errors.Is(err, fs.ErrNotExist) {
		return errors.New("something has deleted it from the host's cache")
	} else if err != nil {
		return err
	}
	defer src.Close()
	dst, err := c.fsys.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	// The kernel copies, or shares the blocks where the file system can.
	for left := file.Blob.Size; left > 0 && err == nil; left -= 64 << 20 {
		if err = ctx.Err(); err == nil {
			_, err = io.CopyN(dst, src, min(left, 64<<20))
		}
	}
	// A time in the past lets Digest see a write that comes within the same clock tick.
	past := time.Now().Add(-2 * time.Second)
	return errors.Join(err, dst.Chmod(file.Mode.Perm()), dst.Close(), c.fsys.Touch(path, past))
}

// Digest changes when anything in the folder is added, removed or written. Records keep it, so
// its value must never change.
func Digest(fsys disk.FS, dir string) (string, error) {
	hash := sha256.New()
	err := disk.Walk(fsys, dir, func(path string, info fs.FileInfo) {
		_, _ = fmt.Fprintf(hash, "%q %v", path[len(dir):], info.Mode().Type())
		if !info.IsDir() {
			_, _ = fmt.Fprintln(hash, info.Size(), info.ModTime().UnixNano())
		}
	})
	return hex.EncodeToString(hash.Sum(nil)), err
}
