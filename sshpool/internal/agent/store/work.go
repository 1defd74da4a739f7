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
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/pool/pool/sshpool/internal/agent/wire"
)

// Fill makes a work folder with copies of its own, so that no node's writes reach another.
// Files are listed with each folder before its contents.
func (c Cache) Fill(ctx context.Context, dir string, files []wire.File) error {
	if err := os.MkdirAll(dir, 0o700); err != nil || len(files) == 0 {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer func() { _ = root.Close() }()
	for _, file := range files {
		switch {
		case file.Mode.IsDir():
			err = root.MkdirAll(file.Path, 0o700)
		case file.Mode&fs.ModeSymlink != 0:
			err = root.Symlink(file.Link, file.Path)
		default:
			err = c.copyOut(ctx, root, file)
		}
		if err != nil {
			return fmt.Errorf("copying %s to the work folder: %w", file.Path, err)
		}
	}
	// A folder gets its mode last, as that may forbid writing to it.
	for _, file := range slices.Backward(files) {
		if file.Mode.IsDir() {
			err = errors.Join(err, root.Chmod(file.Path, file.Mode.Perm()))
		}
	}
	return err
}

func (c Cache) copyOut(ctx context.Context, root *os.Root, file wire.File) error {
	src, err := os.Open(c.path(file.Blob))
	if err != nil {
		return err
	}
	defer func() { _ = src.Close() }()
	dst, err := root.OpenFile(file.Path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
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
	return errors.Join(err, dst.Chmod(file.Mode.Perm()), dst.Close(), root.Chtimes(file.Path, past, past))
}

// Digest changes when anything in the folder is added, removed or written.
func Digest(dir string) (string, error) {
	hash := sha256.New()
	err := filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || path == dir {
			return err
		}
		_, _ = fmt.Fprintf(hash, "%q %v", path[len(dir):], entry.Type())
		if entry.IsDir() {
			return nil
		}
		info, err := entry.Info()
		if err == nil {
			_, _ = fmt.Fprintln(hash, info.Size(), info.ModTime().UnixNano())
		}
		return err
	})
	return hex.EncodeToString(hash.Sum(nil)), err
}

// Size is the room that a tree takes on the disk. A file with several names counts once.
func Size(dir string) (size int64) {
	seen := map[uint64]bool{}
	_ = filepath.WalkDir(dir, func(path string, _ fs.DirEntry, _ error) error {
		var stat unix.Stat_t
		if unix.Lstat(path, &stat) == nil && !seen[stat.Ino] {
			size += stat.Blocks * 512
			if stat.Nlink > 1 {
				seen[stat.Ino] = true
			}
		}
		return nil
	})
	return size
}

// Remove deletes a tree, also where a worker left folders read-only.
func Remove(dir string) error {
	err := os.RemoveAll(dir)
	if !errors.Is(err, syscall.EACCES) {
		return err
	}
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = os.Chmod(path, 0o700) //nolint:gosec // The tree is the account's own, and its processes are gone.
		}
		return nil
	})
	return os.RemoveAll(dir)
}
