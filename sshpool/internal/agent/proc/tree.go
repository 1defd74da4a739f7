//go:build linux

package proc

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/pool/pool/sshpool/internal/agent/record"
)

// Tree says which processes are a node's: those that carry its mark, its roots, and all
// that descend from either.
type Tree struct {
	Mark  uint64
	Roots []record.Process
}

// Table is the process table at about one moment.
type Table struct {
	stats    []Stat
	marks    []uint64
	children map[int][]int
}

// Scan reads the process table.
func Scan() (*Table, error) {
	all, err := pids()
	if err != nil {
		return nil, fmt.Errorf("reading the process table: %w", err)
	}
	table := &Table{children: map[int][]int{}}
	for _, pid := range all {
		if stat, mark, ok := readMarked(pid); ok {
			table.children[stat.Parent] = append(table.children[stat.Parent], len(table.stats))
			table.stats, table.marks = append(table.stats, stat), append(table.marks, mark)
		}
	}
	return table, nil
}

// readMarked reads the mark second. Were the pid reused in between, the start time would
// be the earlier process's, and Signal would refuse it.
func readMarked(pid int) (Stat, uint64, bool) {
	stat, err := Read(pid)
	if err != nil {
		return Stat{}, 0, false
	}
	return stat, MarkOf(pid), true
}

// Members lists the tree's live processes, leaving out the caller.
func (t *Table) Members(tree Tree) []Stat {
	var queue []int
	seen := map[int]bool{}
	for i, stat := range t.stats {
		if stat.PID > 1 && ((tree.Mark != 0 && t.marks[i] == tree.Mark) || slices.Contains(tree.Roots, stat.Process)) {
			queue, seen[i] = append(queue, i), true
		}
	}
	var members []Stat
	for ; len(queue) > 0; queue = queue[1:] {
		stat := t.stats[queue[0]]
		if !stat.Dead() && stat.PID != os.Getpid() {
			members = append(members, stat)
		}
		for _, child := range t.children[stat.PID] {
			// A child older than its parent belonged to an earlier holder of that pid.
			if !seen[child] && t.stats[child].Start >= stat.Start {
				queue, seen[child] = append(queue, child), true
			}
		}
	}
	return members
}

// Descendants lists the caller's live descendants. It costs nothing for the other processes of
// the host, but may miss some while they fork, and finds none on a kernel without the children file.
func Descendants() (members []Stat) {
	self := os.Getpid()
	for queue := []int{self}; len(queue) > 0; queue = queue[1:] {
		for _, pid := range childrenOf(queue[0]) {
			// The parent is read again, in case the pid was reused since it was listed.
			if stat, err := Read(pid); err == nil && !stat.Dead() && (stat.Parent == queue[0] || stat.Parent == self) {
				members, queue = append(members, stat), append(queue, pid)
			}
		}
	}
	return members
}

func childrenOf(pid int) (children []int) {
	dir := "/proc/" + strconv.Itoa(pid) + "/task/"
	threads, _ := os.ReadDir(dir)
	for _, thread := range threads {
		list, _ := os.ReadFile(dir + thread.Name() + "/children")
		for field := range strings.FieldsSeq(string(list)) {
			child, _ := strconv.Atoi(field)
			children = append(children, child)
		}
	}
	return children
}

// Signal signals that very process, and does nothing if it is gone. The process is opened
// before its start time is checked, so a pid that is reused in between is not hit.
func Signal(p record.Process, signal syscall.Signal) error {
	if p.PID <= 1 {
		return fmt.Errorf("refusing to signal pid %d", p.PID)
	}
	handle, err := os.FindProcess(p.PID)
	if err != nil {
		return err
	}
	defer func() { _ = handle.Release() }()
	if stat, _ := Read(p.PID); stat.Process != p {
		return nil
	}
	if err := handle.Signal(signal); !errors.Is(err, os.ErrProcessDone) {
		return err
	}
	return nil
}
