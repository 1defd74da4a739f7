//go:build linux

package proc

import (
	"slices"

	"github.com/pool/pool/sshpool/internal/agent/record"
)

// Tree says which processes are a node's: those that carry its id, its roots, and all
// that descend from either.
type Tree struct {
	ID    uint64
	Roots []record.Process
}

// TreeOf says which processes are the node's.
func TreeOf(node record.Node) Tree {
	return Tree{ID: node.TreeID, Roots: []record.Process{node.Process, node.Status.Worker}}
}

// List is the result of a scan.
type List struct {
	stats    []Stat
	reader   int
	children map[int][]int
}

// NewList takes the processes that a reader, which has that pid, has seen.
func NewList(stats []Stat, reader int) *List {
	l := &List{stats: stats, reader: reader, children: map[int][]int{}}
	for i, stat := range stats {
		l.children[stat.Parent] = append(l.children[stat.Parent], i)
	}
	return l
}

// Members lists the tree's live processes, leaving out the reader.
func (l *List) Members(tree Tree) []Stat {
	var queue []int
	seen := map[int]bool{}
	for i, stat := range l.stats {
		if stat.PID > 1 && ((tree.ID != 0 && stat.TreeID == tree.ID) || slices.Contains(tree.Roots, stat.Process)) {
			queue, seen[i] = append(queue, i), true
		}
	}
	var members []Stat
	for ; len(queue) > 0; queue = queue[1:] {
		stat := l.stats[queue[0]]
		if !stat.Dead() && stat.PID != l.reader {
			members = append(members, stat)
		}
		for _, child := range l.children[stat.PID] {
			// A child older than its parent belonged to an earlier holder of that pid.
			if !seen[child] && l.stats[child].Start >= stat.Start {
				queue, seen[child] = append(queue, child), true
			}
		}
	}
	return members
}
