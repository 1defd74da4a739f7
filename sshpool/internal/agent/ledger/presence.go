//go:build linux

package ledger

import (
	"slices"

	"golang.org/x/sys/unix"

	"github.com/pool/pool/sshpool/internal/agent/disk"
	"github.com/pool/pool/sshpool/internal/agent/record"
)

// A supervisor whose node holds a share locks one byte of state_dir itself, at an offset made of its
// uid and its pid. Nothing can delete that lock, and it ends with the process. So a lock with no
// claim beside it tells every account that the claim was deleted, and that the share is not free.
const (
	pidBits       = 22
	firstPresence = 1 << 62
	presenceEnd   = firstPresence + 1<<(32+pidBits)
)

func presenceOf(uid, pid int) int64 { return firstPresence + int64(uid)<<pidBits + int64(pid) }

// ShowPresence is for the supervisor of a claim that holds a share. It calls leave before it releases
// the claim. On a file system that has no such locks it does nothing.
func (l *Ledger) ShowPresence() (leave func()) {
	dir, err := disk.Open(l.fsys, l.StateDir)
	if err != nil {
		return func() {}
	}
	set := func(kind int16) {
		lock := unix.Flock_t{Type: kind, Start: presenceOf(l.sys.UID, l.sys.Self.PID), Len: 1}
		_ = l.fsys.LockBytes(dir, unix.F_OFD_SETLK, &lock)
	}
	set(unix.F_RDLCK)
	return func() {
		set(unix.F_UNLCK)
		_ = dir.Close()
	}
}

// presentWithout finds the supervisors that are present and have none of the claims. It must come
// after the claims were read, as a supervisor leaves before its claim goes.
func (l *Ledger) presentWithout(claims []record.Node) (missing []Missing) {
	dir, err := disk.Open(l.fsys, l.StateDir)
	if err != nil {
		return nil
	}
	defer dir.Close()
	accounted := []int64{presenceEnd}
	for i := range claims {
		if node := &claims[i]; node.Phase != record.Queued {
			accounted = append(accounted, presenceOf(node.UID, node.Process.PID))
		}
	}
	slices.Sort(accounted)
	from := int64(firstPresence)
	for _, offset := range accounted {
		missing = append(missing, l.presentBetween(dir, from, min(offset, presenceEnd))...)
		from = max(from, offset+1)
	}
	return missing
}

// presentBetween asks on both sides of each lock that it finds, as the kernel names any one of them.
func (l *Ledger) presentBetween(dir disk.File, from, end int64) []Missing {
	lock := unix.Flock_t{Type: unix.F_WRLCK, Start: from, Len: end - from}
	if from >= end || l.fsys.LockBytes(dir, unix.F_OFD_GETLK, &lock) != nil {
		return nil
	}
	// A longer lock is some other program's.
	if lock.Type == unix.F_UNLCK || lock.Len != 1 {
		return nil
	}
	found := Missing{UID: int((lock.Start - firstPresence) >> pidBits), PID: int(lock.Start & (1<<pidBits - 1))}
	return slices.Concat(l.presentBetween(dir, from, lock.Start), []Missing{found}, l.presentBetween(dir, lock.Start+1, end))
}
