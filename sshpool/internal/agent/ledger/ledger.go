//go:build linux

// Package ledger is a host's record of who holds what: one folder for each account under
// state_dir, and one lock for all of them. docs/ledger.md has the format.
package ledger

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/pool/pool/sshpool/internal/agent/disk"
	"github.com/pool/pool/sshpool/internal/agent/system"
)

const folderPrefix = "pool-"

// Ledger is one account's handle on a state_dir.
type Ledger struct {
	StateDir string
	// Dir is this account's folder.
	Dir string

	sys  *system.System
	fsys disk.FS
	// turn queues this process's goroutines, which is faster than all of them polling the flock.
	turn chan struct{}
}

// Open checks a state_dir, and makes this account's folder in it.
func Open(sys *system.System, stateDir string) (*Ledger, error) {
	if _, err := OwnFolder(sys, stateDir); err != nil {
		return nil, fmt.Errorf("state_dir: %w", err)
	}
	if stat, _ := sys.Disk.Statfs(stateDir); stat.Type == unix.NFS_SUPER_MAGIC {
		return nil, fmt.Errorf("state_dir %s is on NFS, where hosts would take each other's claims for their own; set state_dir to a local folder", stateDir)
	}
	return At(sys, stateDir), nil
}

// At neither checks nor makes anything.
func At(sys *system.System, stateDir string) *Ledger {
	return &Ledger{StateDir: stateDir, Dir: folderOf(stateDir, sys.UID), sys: sys, fsys: sys.Disk, turn: make(chan struct{}, 1)}
}

func folderOf(parent string, uid int) string {
	return filepath.Join(parent, folderPrefix+strconv.Itoa(uid))
}

// OwnFolder makes parent/pool-<uid>, and refuses one that is a symlink or someone else's.
func OwnFolder(sys *system.System, parent string) (string, error) {
	return Own(sys, folderOf(parent, sys.UID))
}

// Own is OwnFolder for a folder of any name.
func Own(sys *system.System, dir string) (string, error) {
	info, err := sys.Disk.Lstat(dir)
	if errors.Is(err, fs.ErrNotExist) {
		if err = disk.MkdirAll(sys.Disk, dir, 0o755); err == nil {
			info, err = sys.Disk.Lstat(dir)
		}
	}
	if err != nil {
		return "", err
	}
	switch owner := int(disk.Inode(info).Uid); {
	case !info.IsDir():
		return "", fmt.Errorf("%s is a symlink or a file, not a folder; have it removed, or choose another folder", dir)
	case owner != sys.UID:
		return "", fmt.Errorf("%s belongs to account %s; have it removed, or choose another folder", dir, sys.Account(owner))
	case info.Mode().Perm() != 0o755:
		// Whatever the umask, the other accounts must be able to read the claims.
		return dir, sys.Disk.Chmod(dir, 0o755)
	}
	return dir, nil
}

// ensure makes a subfolder, and its parent too: a cleaner of /var/tmp may have taken both.
func (l *Ledger) ensure(name string, mode fs.FileMode) (string, error) {
	dir := filepath.Join(l.Dir, name)
	if _, err := OwnFolder(l.sys, l.StateDir); err != nil {
		return "", err
	}
	if err := l.fsys.Mkdir(dir, mode); errors.Is(err, fs.ErrExist) {
		return dir, nil
	} else if err != nil {
		return "", err
	}
	return dir, l.fsys.Chmod(dir, mode)
}

// ID is the same for two names of one machine that share a state_dir.
func (l *Ledger) ID() string {
	info, err := l.fsys.Stat(l.StateDir)
	if err != nil {
		return l.sys.Boot
	}
	return fmt.Sprintf("%s-%d-%d", l.sys.Boot, disk.Inode(info).Dev, disk.Inode(info).Ino)
}

// ReadOnly reports whether the ledger's disk has turned read-only. It writes nothing.
func (l *Ledger) ReadOnly() bool {
	// After an error ext4 may refuse every write while its mount still reads "rw". Only an open shows that.
	file, err := l.fsys.OpenFile(l.machinePath(), os.O_WRONLY, 0)
	if err == nil {
		_ = file.Close()
		return false
	}
	stat, _ := l.fsys.Statfs(l.StateDir)
	return errors.Is(err, unix.EROFS) || stat.Flags&unix.ST_RDONLY != 0
}

// Unwritable says why supervisors cannot keep the ledger current, or nothing.
func (l *Ledger) Unwritable() string {
	switch {
	case l.ReadOnly():
		return "state_dir " + l.StateDir + " is on a read-only file system"
	case disk.Full(l.fsys, l.StateDir):
		return "state_dir " + l.StateDir + " has no space left"
	}
	return ""
}
