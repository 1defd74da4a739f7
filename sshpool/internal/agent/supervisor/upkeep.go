//go:build linux

package supervisor

import (
	"errors"
	"os"
	"path/filepath"
	"runtime/debug"
	"time"

	"golang.org/x/sys/unix"

	"github.com/pool/pool/sshpool/internal/agent/ledger"
	"github.com/pool/pool/sshpool/internal/agent/record"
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
			n.stop(Ending{Cause: record.CauseDrain, Reason: mark.Reason, Grace: wire.OwnGrace})
		}
		if !n.intact() {
			// What fails here is tried again in the next round.
			_ = n.ledger.Locked(ledger.LockWait, n.restoreClaim)
			_ = n.restoreRecord()
			locks = n.lockFolders(locks)
		}
		n.showLogTrouble(n.output.mend())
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
	if err != nil || n.rec.End != nil {
		return n.rec.End != nil
	}
	n.rec.Claim.Holder = stored.Holder
	return n.ledger.HasRecord(n.token, os.Getpid()) && stored.Status.State == n.status.State
}

func (n *node) restoreClaim() error {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.rec.End != nil {
		return nil
	}
	var err error
	if _, missing := n.ledger.Claim(n.token); missing != nil {
		err = n.ledger.PutClaim(n.rec.Claim)
	}
	return errors.Join(err, n.ledger.PutStatus(n.token, n.status))
}

func (n *node) restoreRecord() error {
	if n.ledger.HasRecord(n.token, os.Getpid()) {
		return nil
	}
	return n.putRecord()
}

// putRecord writes the record of a live node. It syncs, so it is not for the holder of the ledger's lock.
func (n *node) putRecord() error {
	n.recording.Lock()
	defer n.recording.Unlock()
	n.mu.Lock()
	rec := n.rec
	n.mu.Unlock()
	if rec.End != nil {
		return nil
	}
	return n.ledger.PutRecord(rec)
}

// showLogTrouble says in the status of a running node that its log is not whole.
func (n *node) showLogTrouble(trouble error) {
	reason := ""
	if trouble != nil {
		reason = logLacks + trouble.Error()
	}
	stale := func(s *record.Status) bool { return s.State == record.StateRunning && s.Reason != reason }
	n.mu.Lock()
	due := stale(&n.status)
	n.mu.Unlock()
	if due {
		n.update(func(s *record.Status) {
			if stale(s) {
				s.Reason = reason
			}
		})
	}
}

func (n *node) touch() {
	n.mu.Lock()
	rec := n.rec
	n.mu.Unlock()
	paths := append(n.ledger.Paths(rec), rec.Folders.Work, rec.Folders.Scratch)
	for _, dir := range []string{rec.Folders.Log, rec.Folders.Secrets} {
		entries, _ := os.ReadDir(dir)
		for _, entry := range entries {
			paths = append(paths, filepath.Join(dir, entry.Name()))
		}
	}
	for _, path := range paths {
		_ = unix.UtimesNanoAt(unix.AT_FDCWD, path, nil, unix.AT_SYMLINK_NOFOLLOW)
	}
}
