//go:build linux

package fakehost

import (
	"io/fs"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/pool/pool/sshpool/internal/agent/disk"
)

// files is the disk.FS of one process.
type files struct{ *Process }

// at runs a system call on a path.
func (f files) at(op, path string, do func(place) error) error {
	err := f.enter()
	if err == nil {
		var at place
		if at, err = f.Host.lookUp(path); err == nil {
			err = do(at)
		}
		f.leave()
	}
	if err != nil {
		return &fs.PathError{Op: op, Path: path, Err: err}
	}
	return nil
}

// look is for a path that must exist.
func (f files) look(op, path string, do func(place) error) error {
	return f.at(op, path, func(at place) error {
		if at.node == nil {
			return unix.ENOENT
		}
		return do(at)
	})
}

// change is look for a call that writes.
func (f files) change(op, path string, do func(place) error) error {
	return f.look(op, path, func(at place) error {
		if f.Host.space == ReadOnly {
			return unix.EROFS
		}
		return do(at)
	})
}

func (f files) create(at place, mode fs.FileMode) (*inode, error) {
	switch {
	case at.node != nil:
		return nil, unix.EEXIST
	case f.Host.space == ReadOnly:
		return nil, unix.EROFS
	case f.Host.space == Full && mode.IsDir():
		return nil, unix.ENOSPC
	}
	f.Host.inodes++
	node := &inode{number: f.Host.inodes, uid: f.UID}
	if mode.IsDir() {
		node = newFolder(f.UID, f.Host.inodes)
	}
	node.mode, node.changed = mode, time.Now()
	at.folder.link(at.name, node)
	return node, nil
}

func (f files) OpenFile(path string, flag int, mode fs.FileMode) (disk.File, error) {
	opened := &file{owner: f.Process, path: path}
	err := f.at("open", path, func(at place) (err error) {
		opened.node = at.node
		switch {
		case flag&unix.O_TMPFILE == unix.O_TMPFILE:
			opened.node = &inode{}
		case flag&os.O_EXCL != 0, at.node == nil && flag&os.O_CREATE != 0:
			opened.node, err = f.create(at, mode)
		case at.node == nil:
			err = unix.ENOENT
		case flag&unix.O_DIRECTORY != 0 && !at.node.mode.IsDir():
			err = unix.ENOTDIR
		case flag&(os.O_WRONLY|os.O_RDWR) != 0 && f.Host.space == ReadOnly:
			err = unix.EROFS
		case flag&os.O_TRUNC != 0:
			at.node.data, at.node.changed = nil, time.Now()
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return opened, nil
}

func (f files) Stat(path string) (fs.FileInfo, error) { return f.Lstat(path) }

func (f files) Lstat(path string) (info fs.FileInfo, err error) {
	err = f.look("stat", path, func(at place) error {
		info = at.node.info(at.name)
		return nil
	})
	return info, err
}

func (f files) Mkdir(path string, mode fs.FileMode) error {
	return f.at("mkdir", path, func(at place) error {
		_, err := f.create(at, fs.ModeDir|mode)
		return err
	})
}

func (f files) Symlink(target, path string) error {
	return f.at("symlink", path, func(at place) error {
		node, err := f.create(at, fs.ModeSymlink)
		if err == nil {
			node.data = []byte(target)
		}
		return err
	})
}

func (f files) Readlink(path string) (target string, err error) {
	err = f.look("readlink", path, func(at place) error {
		target = string(at.node.data)
		return nil
	})
	return target, err
}

func (f files) Rename(from, to string) error {
	return f.change("rename", from, func(at place) error {
		dest, err := f.Host.lookUp(to)
		if err == nil && dest.node != nil && len(dest.node.entries) > 0 {
			return unix.ENOTEMPTY
		}
		if err == nil {
			at.folder.link(at.name, nil)
			dest.folder.link(dest.name, at.node)
		}
		return err
	})
}

func (f files) Remove(path string) error {
	return f.change("remove", path, func(at place) error {
		if len(at.node.entries) > 0 {
			return unix.ENOTEMPTY
		}
		at.removeAll()
		return nil
	})
}

func (f files) RemoveAll(path string) error {
	return disk.IgnoreMissing(f.change("remove", path, func(at place) error {
		at.removeAll()
		return nil
	}))
}

func (f files) Chmod(path string, mode fs.FileMode) error {
	return f.change("chmod", path, func(at place) error {
		at.node.mode = at.node.mode.Type() | mode
		return nil
	})
}

func (f files) Touch(path string, to time.Time) error {
	return f.change("touch", path, func(at place) error {
		at.node.changed = to
		return nil
	})
}

func (f files) Statfs(path string) (stat unix.Statfs_t, err error) {
	const size = 1 << 28
	err = f.look("statfs", path, func(place) error {
		stat = unix.Statfs_t{Type: unix.EXT4_SUPER_MAGIC, Bsize: blockSize, Blocks: size, Bfree: size, Bavail: size, Ffree: size}
		switch f.Host.space {
		case Full:
			stat.Bfree, stat.Bavail = 0, 0
		case ReadOnly:
			stat.Flags = unix.ST_RDONLY
		}
		return nil
	})
	return stat, err
}

type watcher struct {
	files
	changed func(name string)
	folders map[*inode]bool
}

func (f files) Watch(changed func(name string)) disk.Watcher {
	return &watcher{files: f, changed: changed, folders: map[*inode]bool{}}
}

func (w *watcher) Add(dir string) {
	_ = w.look("watch", dir, func(at place) error {
		if at.node.watchers == nil {
			at.node.watchers = map[*watcher]bool{}
		}
		at.node.watchers[w], w.folders[at.node], w.open[w] = true, true, w.shut
		return nil
	})
}

func (w *watcher) shut() {
	for folder := range w.folders {
		delete(folder.watchers, w)
	}
	delete(w.open, w)
}

func (w *watcher) Close() {
	if w.enter() == nil {
		defer w.leave()
		w.shut()
	}
}
