//go:build linux

package proc

import (
	"bytes"
	"math/rand/v2"
	"strconv"

	"golang.org/x/sys/unix"
)

// A mark is a random hard RLIMIT_LOCKS. Linux ignores that limit, and every descendant
// inherits it through fork, exec, setsid and env -i. Marks lie far above any limit that
// an administrator would set, so no stranger has one by chance.
const (
	leastMark = 1 << 40
	mostMark  = 1 << 62
)

// NewMark draws a mark that a child of this process can set. It returns 0 when the
// account's own limit leaves no room for one.
func NewMark() uint64 {
	var limit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_LOCKS, &limit) != nil || limit.Max < 2*leastMark {
		return 0
	}
	// The upper half leaves room for a pool that is started inside this node.
	top := min(limit.Max, mostMark)
	return top/2 + rand.Uint64N(top/2)
}

// SetMark marks this process and all that it will start.
func SetMark(mark uint64) error {
	if mark == 0 {
		return nil
	}
	return unix.Setrlimit(unix.RLIMIT_LOCKS, &unix.Rlimit{Cur: mark, Max: mark})
}

// MarkOf returns a process's mark, or 0.
func MarkOf(pid int) uint64 {
	var limit unix.Rlimit
	if unix.Prlimit(pid, unix.RLIMIT_LOCKS, nil, &limit) == nil {
		return asMark(limit.Max)
	}
	// The system call is refused for other accounts and set-uid programs; the file is not.
	limits, _ := readFile(pid, "limits")
	_, row, _ := bytes.Cut(limits, []byte("Max file locks"))
	fields := bytes.Fields(row)
	if len(fields) < 2 {
		return 0
	}
	hard, _ := strconv.ParseUint(string(fields[1]), 10, 64)
	return asMark(hard)
}

func asMark(limit uint64) uint64 {
	if limit < leastMark || limit >= mostMark {
		return 0
	}
	return limit
}
