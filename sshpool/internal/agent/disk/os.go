//go:build linux

package disk

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

// OS is the host's own file system.
func OS() FS { return host{} }

type host struct{}

func (host) Stat(path string) (fs.FileInfo, error)     { return os.Stat(path) }
func (host) Lstat(path string) (fs.FileInfo, error)    { return os.Lstat(path) }
func (host) Mkdir(path string, mode fs.FileMode) error { return os.Mkdir(path, mode) }
func (host) Symlink(target, path string) error         { return os.Symlink(target, path) }
func (host) Readlink(path string) (string, error)      { return os.Readlink(path) }
func (host) Rename(from, to string) error              { return os.Rename(from, to) }
func (host) Remove(path string) error                  { return os.Remove(path) }
func (host) Chmod(path string, mode fs.FileMode) error { return os.Chmod(path, mode) }

func (host) OpenFile(path string, flag int, mode fs.FileMode) (File, error) {
	// With O_NONBLOCK, package os spares four system calls, and a FIFO cannot hang the open.
	file, err := os.OpenFile(path, flag|unix.O_NONBLOCK, mode)
	if err != nil {
		return nil, err
	}
	return file, nil
}

func (host) RemoveAll(dir string) error {
	err := os.RemoveAll(dir)
	if !errors.Is(err, unix.EACCES) {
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

func (host) Touch(path string, to time.Time) error {
	at := unix.NsecToTimespec(to.UnixNano())
	return unix.UtimesNanoAt(unix.AT_FDCWD, path, []unix.Timespec{at, at}, unix.AT_SYMLINK_NOFOLLOW)
}

func (host) Statfs(path string) (stat unix.Statfs_t, err error) {
	err = unix.Statfs(path, &stat)
	return stat, err
}

func (host) Flock(file File, how int) error {
	return unix.Flock(int(file.(*os.File).Fd()), how|unix.LOCK_NB)
}

func (host) LockBytes(file File, command int, lock *unix.Flock_t) error {
	return unix.FcntlFlock(file.(*os.File).Fd(), command, lock)
}
