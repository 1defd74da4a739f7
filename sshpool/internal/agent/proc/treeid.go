//go:build linux

package proc

import (
	"bytes"
	"math/rand/v2"
	"strconv"

	"golang.org/x/sys/unix"
)

// A tree id is a random hard RLIMIT_LOCKS. Linux ignores that limit, and every descendant
// inherits it through fork, exec, setsid and env -i. Ids lie far above any limit that
// an administrator would set, so no stranger has one by chance.
const (
	leastID = 1 << 40
	mostID  = 1 << 62
)

// NewTreeID draws an id that a child of this process can set. It returns 0 when the
// account's own limit leaves no room for one.
func NewTreeID() uint64 {
	var limit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_LOCKS, &limit) != nil || limit.Max < 2*leastID {
		return 0
	}
	// The upper half leaves room for a pool that is started inside this node.
	top := min(limit.Max, mostID)
	return top/2 + rand.Uint64N(top/2)
}

func (*launcher) SetTreeID(id uint64) error {
	if id == 0 {
		return nil
	}
	return unix.Setrlimit(unix.RLIMIT_LOCKS, &unix.Rlimit{Cur: id, Max: id})
}

// TreeIDOf returns a process's tree id, or 0.
func TreeIDOf(pid int) uint64 {
	var limit unix.Rlimit
	if unix.Prlimit(pid, unix.RLIMIT_LOCKS, nil, &limit) == nil {
		return asTreeID(limit.Max)
	}
	// The system call is refused for other accounts and set-uid programs; the file is not.
	limits, _ := readFile(pid, "limits")
	_, row, _ := bytes.Cut(limits, []byte("Max file locks"))
	fields := bytes.Fields(row)
	if len(fields) < 2 {
		return 0
	}
	hard, _ := strconv.ParseUint(string(fields[1]), 10, 64)
	return asTreeID(hard)
}

func asTreeID(limit uint64) uint64 {
	if limit < leastID || limit >= mostID {
		return 0
	}
	return limit
}
