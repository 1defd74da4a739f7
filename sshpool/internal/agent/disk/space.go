//go:build linux

package disk

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// A disk with less than lowRoom is tried with a write of trialSize.
const (
	lowRoom   = 1 << 20
	trialSize = 16 << 10
)

// NoRoom reports whether an error is that of a full disk or a used-up quota.
func NoRoom(err error) bool { return errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) }

// Use gives the bytes in use on the disk that holds a folder, and those plus what an ordinary
// account may still write.
func Use(fsys FS, dir string) (used, size int64) {
	stat, _ := fsys.Statfs(dir)
	used = int64(stat.Blocks-stat.Bfree) * stat.Bsize
	return used, used + int64(stat.Bavail)*stat.Bsize
}

// Full reports whether the disk that holds a folder has no room left for this account.
func Full(fsys FS, dir string) bool {
	stat, err := fsys.Statfs(dir)
	if err != nil || (int64(stat.Bavail)*stat.Bsize >= lowRoom && stat.Ffree > 0) {
		return false
	}
	// The counts do not settle it: root may use reserved blocks, and some file systems count nothing.
	trial, err := fsys.OpenFile(dir, os.O_WRONLY|unix.O_TMPFILE, 0o600)
	if err == nil {
		defer trial.Close()
		_, err = trial.Write(make([]byte, trialSize))
	}
	return errors.Is(err, unix.ENOSPC) || (errors.Is(err, unix.EOPNOTSUPP) && stat.Blocks > 0 && stat.Bavail == 0)
}

// NearlyFull reports whether a disk has so little room that a worker may have failed for want of
// it. A large write is refused while some megabytes are still free.
func NearlyFull(fsys FS, dir string) bool {
	stat, err := fsys.Statfs(dir)
	if err != nil || stat.Blocks == 0 {
		return false
	}
	little := int64(stat.Bavail)*stat.Bsize < 16*lowRoom && stat.Bavail < stat.Blocks/8
	return little || (stat.Files > 0 && stat.Ffree == 0)
}

// Walk visits all that is below a folder, in order, and follows no symlink. It goes on past what
// it cannot read, and returns the first such error.
func Walk(fsys FS, dir string, visit func(path string, info fs.FileInfo)) error {
	names, failure := Names(fsys, dir)
	for _, name := range names {
		path := filepath.Join(dir, name)
		info, err := fsys.Lstat(path)
		if err == nil {
			visit(path, info)
		}
		if err == nil && info.IsDir() {
			err = Walk(fsys, path, visit)
		}
		failure = cmp.Or(failure, err)
	}
	return failure
}

// Size is the room that a tree takes on the disk. A file with several names counts once.
func Size(fsys FS, dir string) (size int64) {
	seen := map[uint64]bool{}
	count := func(_ string, info fs.FileInfo) {
		inode := Inode(info)
		if !seen[inode.Ino] {
			size += inode.Blocks * 512
		}
		if inode.Nlink > 1 {
			seen[inode.Ino] = true
		}
	}
	top, err := fsys.Lstat(dir)
	if err != nil {
		return 0
	}
	count(dir, top)
	if top.IsDir() {
		_ = Walk(fsys, dir, count)
	}
	return size
}
