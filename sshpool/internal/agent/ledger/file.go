//go:build linux

package ledger

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/pool/pool/sshpool/internal/agent/disk"
)

// The most that is read of a file which any account may have written, and of one's own.
const (
	maxPublicFile  = 256 << 10
	maxPrivateFile = 64 << 20
)

// ErrDamaged is a file that could be read, and makes no sense.
var ErrDamaged = errors.New("is damaged")

// WriteJSON replaces a file in one step, and does not sync it. It is for what a reboot voids anyway.
func (l *Ledger) WriteJSON(path string, value any, mode fs.FileMode) error {
	content, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return disk.Replace(l.fsys, path, append(content, '\n'), mode)
}

// SyncJSON is WriteJSON by [disk.ReplaceDurably].
func (l *Ledger) SyncJSON(path string, value any, mode fs.FileMode) error {
	content, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return disk.ReplaceDurably(l.fsys, path, append(content, '\n'), mode)
}

// writeDurably is SyncJSON for a file in the account's folder, whose folders may all be new.
func (l *Ledger) writeDurably(path string, value any, mode fs.FileMode) error {
	if err := l.SyncJSON(path, value, mode); err != nil {
		return err
	}
	return l.syncUpward(filepath.Dir(filepath.Dir(path)))
}

// overwrite rewrites a file within its own blocks, for a disk that has no room for a draft.
// The file is first grown with spaces, so that it stays valid if even that does not fit.
func (l *Ledger) overwrite(path string, value any) error {
	content, err := json.Marshal(value)
	if err != nil {
		return err
	}
	file, err := l.fsys.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	size := info.Size()
	padded := bytes.Repeat([]byte(" "), max(len(content)+1, int(size)))
	if _, err := file.WriteAt(padded[size:], size); err != nil {
		return err
	}
	copy(padded, content)
	padded[len(padded)-1] = '\n'
	if _, err := file.WriteAt(padded, 0); err != nil {
		return err
	}
	return file.Sync()
}

// syncUpward syncs a path in the account's folder and each folder above it up to state_dir,
// as any of them may have been made only just now.
func (l *Ledger) syncUpward(path string) error {
	for ; path != filepath.Dir(l.Dir); path = filepath.Dir(path) {
		if err := disk.Sync(l.fsys, path); err != nil {
			return err
		}
	}
	return disk.Sync(l.fsys, path)
}

// SyncStateDir syncs the folders above state_dir that this account may have made it in. Writes sync
// only as far as state_dir, so this is done once before them.
func (l *Ledger) SyncStateDir() {
	for dir := filepath.Clean(l.StateDir); dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		info, err := l.fsys.Stat(dir)
		if err != nil || int(disk.Inode(info).Uid) != l.sys.UID {
			return
		}
		// A folder that cannot be read is not one that this account has written to.
		_ = disk.Sync(l.fsys, filepath.Dir(dir))
	}
}

// ReadJSON reads a file of this account's.
func (l *Ledger) ReadJSON(path string, into any) error {
	_, err := l.readJSON(path, into, maxPrivateFile)
	return err
}

// ReadPublicJSON reads a file that any account may have written.
func (l *Ledger) ReadPublicJSON(path string, into any) error {
	_, err := l.readJSON(path, into, maxPublicFile)
	return err
}

// readJSON trusts nothing: a symlink, a FIFO or an enormous file is an error, at once.
func (l *Ledger) readJSON(path string, into any, limit int64) (size int64, err error) {
	file, err := l.fsys.OpenFile(path, os.O_RDONLY|unix.O_NOFOLLOW, 0)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	info, err := file.Stat()
	switch {
	case err != nil:
		return 0, err
	case !info.Mode().IsRegular():
		return 0, fmt.Errorf("%s is not a plain file", path)
	case info.Size() > limit:
		return 0, fmt.Errorf("%s is larger than %d bytes", path, limit)
	}
	content := make([]byte, info.Size())
	if _, err = io.ReadFull(file, content); err != nil {
		return 0, fmt.Errorf("reading %s: %w", path, err)
	}
	if json.Unmarshal(content, into) != nil {
		return 0, fmt.Errorf("%s %w", path, ErrDamaged)
	}
	return info.Size(), nil
}
