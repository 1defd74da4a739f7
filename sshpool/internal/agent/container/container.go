//go:build linux

// Package container knows which processes are a node's: it starts, lists, measures and ends them.
package container

import (
	"github.com/pool/pool/sshpool/internal/agent/proc"
	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/system"
)

// Container is one way of keeping a node's processes together.
type Container interface {
	Start(cmd proc.Command) (*proc.Child, error)
	// Members may be a few short while they fork, and leaves out the supervisor.
	Members() []proc.Stat
	// Empty is true only if no process of the node is left.
	Empty() bool
	// Changed gets a value when Empty is worth asking again.
	Changed() <-chan struct{}
}

// Subreaper is the container of a supervisor, whose descendants the kernel keeps count of.
type Subreaper struct {
	sys  *system.System
	tree proc.Tree
}

// NewSubreaper gives this process, and all that it starts, the node's tree id. By that they are
// found if the supervisor is killed.
func NewSubreaper(sys *system.System, treeID uint64) (*Subreaper, error) {
	tree := proc.Tree{ID: treeID, Roots: []record.Process{sys.Self}}
	return &Subreaper{sys: sys, tree: tree}, sys.Launcher.SetTreeID(treeID)
}

// Start implements Container.
func (s *Subreaper) Start(cmd proc.Command) (*proc.Child, error) { return s.sys.Launcher.Start(cmd) }

// Empty implements Container.
func (s *Subreaper) Empty() bool { return !s.sys.Launcher.HasChildren() }

// Changed implements Container. The last process to end is always the subreaper's own child.
func (s *Subreaper) Changed() <-chan struct{} { return s.sys.Launcher.Reaped() }

// Members scans the whole host only if the cheaper search finds none.
func (s *Subreaper) Members() []proc.Stat {
	if members := s.sys.Table.Descendants(); len(members) > 0 || s.Empty() {
		return members
	}
	members, _ := s.scan()
	return members
}

func (s *Subreaper) scan() ([]proc.Stat, error) {
	list, err := s.sys.Table.Scan()
	if err != nil {
		return nil, err
	}
	return list.Members(s.tree), nil
}

// MemoryOver returns the processes' memory if that is over the limit, and else 0. Resident sizes
// are cheap but count shared pages again in every process, so they only raise the question.
func MemoryOver(c Container, limit int64) int64 {
	members := c.Members()
	var resident, used int64
	for _, p := range members {
		resident += p.Resident
	}
	if resident <= limit {
		return 0
	}
	for _, p := range members {
		used += proc.Proportional(p)
	}
	if used <= limit {
		return 0
	}
	return used
}
