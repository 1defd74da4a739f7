//go:build linux

package ledger

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/pool/pool/sshpool/internal/agent/proc"
)

// LockWait is how long an admission waits for the lock.
const LockWait = 5 * time.Second

// Locked runs do under the lock of all accounts: a flock on state_dir itself, which no
// cleaner can delete. Every change to the set of claims, but a release, is made under it.
func (l *Ledger) Locked(wait time.Duration, do func() error) error {
	dir, err := os.Open(l.StateDir)
	if err != nil {
		return err
	}
	defer func() { _ = dir.Close() }()
	expired := time.NewTimer(wait)
	defer expired.Stop()
	select {
	case l.turn <- struct{}{}:
		defer func() { <-l.turn }()
	case <-expired.C:
		return l.lockedOut(dir)
	}
	for pause := 100 * time.Microsecond; ; pause = min(2*pause, 5*time.Millisecond) {
		err := unix.Flock(int(dir.Fd()), unix.LOCK_EX|unix.LOCK_NB)
		if err == nil {
			// A child between fork and exec shares the descriptor, so closing it might not unlock.
			defer func() { _ = unix.Flock(int(dir.Fd()), unix.LOCK_UN) }()
			return do()
		}
		if !errors.Is(err, unix.EWOULDBLOCK) {
			return fmt.Errorf("locking %s: %w", l.StateDir, err)
		}
		select {
		case <-time.After(pause):
		case <-expired.C:
			return l.lockedOut(dir)
		}
	}
}

func (l *Ledger) lockedOut(dir *os.File) error {
	return fmt.Errorf("the lock on %s is held by %s", dir.Name(), l.lockHolder(dir))
}

func (l *Ledger) lockHolder(dir *os.File) string {
	var stat unix.Stat_t
	_ = unix.Fstat(int(dir.Fd()), &stat)
	locks, _ := os.ReadFile("/proc/locks")
	for line := range strings.Lines(string(locks)) {
		// 1: FLOCK ADVISORY WRITE pid major:minor:inode 0 EOF
		fields := strings.Fields(line)
		if len(fields) < 6 || fields[1] != "FLOCK" || !strings.HasSuffix(fields[5], fmt.Sprintf(":%d", stat.Ino)) {
			continue
		}
		pid, _ := strconv.Atoi(fields[4])
		if uid, ok := proc.UID(pid); ok {
			return fmt.Sprintf("account %s (pid %d)", Account(uid), pid)
		}
		// Under hidepid, only the claims tell whose a process is.
		session, _ := unix.Getsid(pid)
		for _, node := range l.Read().Claims {
			if node.Process.PID == pid || (session > 0 && node.Status.Worker.PID == session) {
				return fmt.Sprintf("account %s (pid %d)", node.Account, pid)
			}
		}
		return fmt.Sprintf("pid %d of an account that /proc hides", pid)
	}
	return "a process that cannot be seen from here"
}
