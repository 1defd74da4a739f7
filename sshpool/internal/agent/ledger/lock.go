//go:build linux

package ledger

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/pool/pool/sshpool/internal/agent/disk"
)

// LockWait is how long an admission waits for the lock.
const LockWait = 5 * time.Second

// Locked runs do under the lock of all accounts: a flock on state_dir itself, which no
// cleaner can delete. Every change to the set of claims, but a release, is made under it.
func (l *Ledger) Locked(patience time.Duration, do func() error) error {
	dir, err := disk.Open(l.fsys, l.StateDir)
	if err != nil {
		return err
	}
	defer dir.Close()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	select {
	case l.turn <- struct{}{}:
		defer func() { <-l.turn }()
	case <-ctx.Done():
		return l.lockedOut(dir)
	}
	switch err := disk.Lock(ctx, l.fsys, dir, 5*time.Millisecond); {
	case errors.Is(err, context.DeadlineExceeded):
		return l.lockedOut(dir)
	case err != nil:
		return fmt.Errorf("locking %s: %w", l.StateDir, err)
	}
	// A child between fork and exec shares the descriptor, so closing it might not unlock.
	defer func() { _ = l.fsys.Flock(dir, unix.LOCK_UN) }()
	return do()
}

func (l *Ledger) lockedOut(dir disk.File) error {
	return fmt.Errorf("the lock on %s is held by %s", l.StateDir, l.lockHolder(dir))
}

func (l *Ledger) lockHolder(dir disk.File) string {
	const unseen = "a process that cannot be seen from here"
	info, err := dir.Stat()
	if err != nil {
		return unseen
	}
	locks, _ := disk.ReadFile(l.fsys, "/proc/locks")
	for line := range strings.Lines(string(locks)) {
		// 1: FLOCK ADVISORY WRITE pid major:minor:inode 0 EOF
		fields := strings.Fields(line)
		if len(fields) < 6 || fields[1] != "FLOCK" || !strings.HasSuffix(fields[5], fmt.Sprintf(":%d", disk.Inode(info).Ino)) {
			continue
		}
		pid, _ := strconv.Atoi(fields[4])
		if uid, ok := l.sys.Table.Owner(pid); ok {
			return fmt.Sprintf("account %s (pid %d)", l.sys.Account(uid), pid)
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
	return unseen
}
