//go:build linux

package supervisor

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"
	"time"

	"golang.org/x/sys/unix"

	"github.com/pool/pool/sshpool/internal/agent/ledger"
	"github.com/pool/pool/sshpool/internal/agent/wire"
)

const (
	upkeepEvery = 2 * time.Second
	touchEvery  = time.Hour
	// settledAfter is the number of rounds after which a node is taken to be staying.
	settledAfter = 4
)

// upkeep obeys a drain, and keeps a node that runs for months safe from the cleaners of
// /var/tmp. systemd-tmpfiles spares a folder that is locked; others go by timestamps; and
// what is deleted all the same is written again.
func (n *node) upkeep() {
	locks := n.lockFolders(nil)
	touched := time.Now()
	for tick := 0; ; tick++ {
		time.Sleep(upkeepEvery)
		if tick == settledAfter {
			// The start's garbage would otherwise stay for as long as the node idles.
			debug.FreeOSMemory()
		}
		if mark := n.ledger.Mark(); mark != nil && !mark.StopAt.IsZero() && time.Now().After(mark.StopAt) {
			n.stop(Ending{Cause: wire.CauseDrain, Reason: mark.Reason, Grace: wire.OwnGrace})
		}
		if !n.intact() {
			_ = n.ledger.Locked(ledger.LockWait, n.restore)
			locks = n.lockFolders(locks)
		}
		if time.Since(touched) > touchEvery {
			touched = time.Now()
			n.touch()
		}
	}
}

func (n *node) lockFolders(old []*os.File) (locks []*os.File) {
	for _, dir := range old {
		_ = dir.Close()
	}
	for _, path := range []string{n.ledger.Dir, n.orders.Data, n.orders.Scratch} {
		if dir, err := os.Open(path); err == nil {
			_ = unix.Flock(int(dir.Fd()), unix.LOCK_SH|unix.LOCK_NB)
			locks = append(locks, dir)
		}
	}
	return locks
}

// intact also notes an adoption, so that a restored claim has the right holder.
func (n *node) intact() bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	stored, err := n.ledger.Claim(n.token)
	if err != nil {
		return false
	}
	n.record.Claim.Holder = stored.Holder
	return n.ledger.HasRecord(n.token, os.Getpid()) && stored.Status.State == n.status.State
}

func (n *node) restore() error {
	n.mu.Lock()
	defer n.mu.Unlock()
	var err error
	if _, missing := n.ledger.Claim(n.token); missing != nil {
		err = n.ledger.PutClaim(n.record.Claim)
	}
	if taken := n.ledger.TakeID(os.Getpid(), n.token); !errors.Is(taken, fs.ErrExist) {
		err = errors.Join(err, taken)
	}
	return errors.Join(err, n.ledger.PutStatus(n.token, n.status), n.ledger.PutRecord(n.record))
}

func (n *node) touch() {
	n.mu.Lock()
	record := n.record
	n.mu.Unlock()
	paths := append(n.ledger.Paths(record), record.Folders.Work, record.Folders.Scratch)
	for _, dir := range []string{record.Folders.Log, record.Folders.Secrets} {
		entries, _ := os.ReadDir(dir)
		for _, entry := range entries {
			paths = append(paths, filepath.Join(dir, entry.Name()))
		}
	}
	for _, path := range paths {
		_ = unix.UtimesNanoAt(unix.AT_FDCWD, path, nil, unix.AT_SYMLINK_NOFOLLOW)
	}
}
