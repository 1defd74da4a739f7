//go:build linux

package fakehost

import (
	"io"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/pool/pool/sshpool/internal/agent/disk"
)

// file is an open file or folder.
type file struct {
	owner  *Process
	path   string
	node   *inode
	offset int64
}

// call runs a system call on the file.
func (f *file) call(do func() error) error {
	if err := f.owner.enter(); err != nil {
		return err
	}
	defer f.owner.leave()
	return do()
}

func (f *file) ReadAt(p []byte, offset int64) (n int, err error) {
	err = f.call(func() error {
		if n = copy(p, f.node.data[min(offset, int64(len(f.node.data))):]); n < len(p) {
			return io.EOF
		}
		return nil
	})
	return n, err
}

func (f *file) Read(p []byte) (int, error) {
	n, err := f.ReadAt(p, f.offset)
	if f.offset += int64(n); n > 0 {
		return n, nil
	}
	return 0, err
}

func (f *file) WriteAt(p []byte, offset int64) (n int, err error) {
	f.owner.Host.lab.OnWrite(f.path, p)
	err = f.call(func() error {
		if err := f.resize(max(int(offset)+len(p), len(f.node.data))); err != nil {
			return err
		}
		n = copy(f.node.data[offset:], p)
		return nil
	})
	return n, err
}

func (f *file) resize(size int) error {
	node := f.node
	switch space := f.owner.Host.space; {
	case space == ReadOnly:
		return unix.EROFS
	case space == Full && blocks(size) > blocks(len(node.data)):
		return unix.ENOSPC
	}
	node.data = append(node.data, make([]byte, max(size-len(node.data), 0))...)[:size]
	node.changed = time.Now()
	return nil
}

func (f *file) Write(p []byte) (int, error) {
	n, err := f.WriteAt(p, f.offset)
	f.offset += int64(n)
	return n, err
}

func (f *file) Truncate(size int64) error { return f.call(func() error { return f.resize(int(size)) }) }

func (f *file) Stat() (info fs.FileInfo, err error) {
	err = f.call(func() error {
		info = f.node.info(filepath.Base(f.path))
		return nil
	})
	return info, err
}

func (f *file) Readdirnames(int) (names []string, err error) {
	err = f.call(func() error {
		names = slices.AppendSeq(make([]string, 0, len(f.node.entries)), maps.Keys(f.node.entries))
		return nil
	})
	return names, err
}

func (f *file) Chmod(mode fs.FileMode) error {
	return f.call(func() error {
		f.node.mode = f.node.mode.Type() | mode
		return nil
	})
}

func (f *file) Sync() error {
	f.owner.Sleep(syncTime)
	return f.call(func() error {
		f.node.sync()
		return nil
	})
}

func (f *file) unlock() {
	delete(f.node.flocks, f)
	delete(f.node.bytes, f)
	delete(f.owner.open, f)
}

func (f *file) Close() error {
	return f.call(func() error {
		f.unlock()
		return nil
	})
}

func (files) Flock(opened disk.File, how int) error {
	f := opened.(*file)
	return f.call(func() error {
		delete(f.node.flocks, f)
		if how == unix.LOCK_UN {
			return nil
		}
		for _, held := range f.node.flocks {
			if held == unix.LOCK_EX || how == unix.LOCK_EX {
				return unix.EWOULDBLOCK
			}
		}
		if f.node.flocks == nil {
			f.node.flocks = map[*file]int{}
		}
		f.node.flocks[f], f.owner.open[f] = how, f.unlock
		return nil
	})
}

// LockBytes knows only read locks of one byte, and one for each file.
func (files) LockBytes(opened disk.File, command int, lock *unix.Flock_t) error {
	f := opened.(*file)
	return f.call(func() error {
		switch {
		case command == unix.F_OFD_GETLK:
			*lock = f.node.lockWithin(lock.Start, lock.Start+lock.Len)
		case lock.Type == unix.F_UNLCK:
			delete(f.node.bytes, f)
		default:
			if f.node.bytes == nil {
				f.node.bytes = map[*file]int64{}
			}
			f.node.bytes[f], f.owner.open[f] = lock.Start, f.unlock
		}
		return nil
	})
}

func (n *inode) lockWithin(from, end int64) unix.Flock_t {
	for _, offset := range n.bytes {
		if offset >= from && offset < end {
			return unix.Flock_t{Type: unix.F_RDLCK, Start: offset, Len: 1}
		}
	}
	return unix.Flock_t{Type: unix.F_UNLCK}
}
