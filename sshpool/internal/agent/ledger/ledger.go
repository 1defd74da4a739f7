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
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/pool/pool/sshpool/internal/agent/proc"
)

const folderPrefix = "pool-"

// Ledger is one account's handle on a state_dir.
type Ledger struct {
	StateDir string
	// Dir is this account's folder.
	Dir string
	UID int
	// Boot differs after every reboot.
	Boot string

	// turn queues this process's goroutines, which is faster than all of them polling the flock.
	turn chan struct{}

	mu      sync.Mutex
	watched []string
	private map[string]privatePart
}

// Open checks a state_dir, and makes this account's folder in it.
func Open(stateDir string) (*Ledger, error) {
	boot, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil {
		return nil, fmt.Errorf("pool needs /proc: %w", err)
	}
	l := &Ledger{StateDir: stateDir, UID: os.Geteuid(), Boot: strings.ReplaceAll(strings.TrimSpace(string(boot)), "-", ""), turn: make(chan struct{}, 1)}
	if l.Dir, err = OwnFolder(stateDir); err != nil {
		return nil, fmt.Errorf("state_dir: %w", err)
	}
	var disk unix.Statfs_t
	if unix.Statfs(stateDir, &disk) == nil && disk.Type == unix.NFS_SUPER_MAGIC {
		return nil, fmt.Errorf("state_dir %s is on NFS, where hosts would take each other's claims for their own; set state_dir to a local folder", stateDir)
	}
	return l, nil
}

// Beside is another state_dir of the same host, to be read only.
func (l *Ledger) Beside(stateDir string) *Ledger {
	return &Ledger{StateDir: stateDir, Dir: filepath.Join(stateDir, filepath.Base(l.Dir)), UID: l.UID, Boot: l.Boot}
}

// OwnFolder makes parent/pool-<uid>, and refuses one that is a symlink or someone else's.
func OwnFolder(parent string) (string, error) {
	dir := filepath.Join(parent, folderPrefix+strconv.Itoa(os.Geteuid()))
	info, err := os.Lstat(dir)
	if errors.Is(err, fs.ErrNotExist) {
		if err = os.MkdirAll(dir, 0o755); err == nil {
			info, err = os.Lstat(dir)
		}
	}
	switch {
	case err != nil:
		return "", err
	case !info.IsDir():
		return "", fmt.Errorf("%s is a symlink or a file, not a folder; have it removed, or choose another folder", dir)
	case proc.OwnerOf(info) != os.Geteuid():
		return "", fmt.Errorf("%s belongs to account %s; have it removed, or choose another folder", dir, Account(proc.OwnerOf(info)))
	case info.Mode().Perm() != 0o755:
		// Whatever the umask, the other accounts must be able to read the claims.
		return dir, os.Chmod(dir, 0o755)
	}
	return dir, nil
}

// ensure makes a subfolder, and its parent too: a cleaner may have taken both.
func (l *Ledger) ensure(name string, mode fs.FileMode) (string, error) {
	dir := filepath.Join(l.Dir, name)
	if _, err := OwnFolder(l.StateDir); err != nil {
		return "", err
	}
	if err := os.Mkdir(dir, mode); errors.Is(err, fs.ErrExist) {
		return dir, nil
	} else if err != nil {
		return "", err
	}
	return dir, os.Chmod(dir, mode)
}

// NoRoom reports whether an error is that of a full disk or a used-up quota.
func NoRoom(err error) bool { return errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) }

// ReadOnly reports whether the ledger's disk has turned read-only. It writes nothing.
func (l *Ledger) ReadOnly() bool {
	// After an error ext4 may refuse every write while its mount still reads "rw". Only an open shows that.
	file, err := os.OpenFile(l.machinePath(), os.O_WRONLY, 0)
	if err == nil {
		_ = file.Close()
		return false
	}
	return errors.Is(err, unix.EROFS) || errors.Is(unix.Access(l.StateDir, unix.W_OK), unix.EROFS)
}

// ValidToken reports whether a token is safe as a file name.
func ValidToken(token string) bool {
	return len(token) >= 8 && len(token) <= 64 && strings.Trim(token, "0123456789abcdefghijklmnopqrstuvwxyz") == ""
}
