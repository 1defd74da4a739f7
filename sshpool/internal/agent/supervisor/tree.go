//go:build linux

package supervisor

import (
	"fmt"
	"slices"
	"syscall"
	"time"

	"github.com/pool/pool/sshpool/internal/agent/proc"
	"github.com/pool/pool/sshpool/internal/agent/record"
)

const (
	// stuckAfter is how long a process may outlast KILL before the stop is reported as failed.
	stuckAfter = 5 * time.Second
	treePoll   = 50 * time.Millisecond
)

// endTree returns only when every process of the node is gone. Each gets TERM once, and
// KILL from killAt on. A zero killAt follows the stop that the node was given.
func (n *node) endTree(killAt time.Time) {
	if n.treeGone() {
		return
	}
	began := uint64(proc.Uptime() / proc.Tick)
	termed := map[record.Process]bool{}
	term := func(p proc.Stat) {
		termed[p.Process] = true
		_ = proc.Signal(p.Process, syscall.SIGTERM)
		_ = proc.Signal(p.Process, syscall.SIGCONT)
	}
	for _, p := range n.members() {
		term(p)
	}
	scanned := false
	for since := time.Now(); !n.treeGone(); {
		if time.Now().After(n.deadline(killAt)) {
			n.killTree()
			return
		}
		if !scanned && time.Since(since) >= treePoll {
			// A search can miss a process whose parent exits while it runs.
			scanned = true
			for _, p := range n.members() {
				// What was started after the TERM is the worker clearing up.
				if !termed[p.Process] && p.Start < began {
					term(p)
				}
			}
		}
		n.awaitReaping(treePoll)
	}
}

func (n *node) deadline(killAt time.Time) time.Time {
	if killAt.IsZero() {
		n.mu.Lock()
		defer n.mu.Unlock()
		return n.killAt
	}
	if n.stopped.Err() != nil && !n.over {
		// A stop during a restart may cut the grace short.
		if sooner := n.deadline(time.Time{}); sooner.Before(killAt) {
			return sooner
		}
	}
	return killAt
}

func (n *node) killTree() {
	for since := time.Now(); !n.treeGone(); {
		members := n.members()
		refusals := make([]error, len(members))
		for i, p := range members {
			refusals[i] = proc.Signal(p.Process, syscall.SIGKILL)
		}
		if time.Since(since) < stuckAfter {
			n.awaitReaping(treePoll)
			continue
		}
		if len(members) > 0 && !n.status.Stuck {
			why := fmt.Sprintf("it is in state %c", members[0].State)
			if refusals[0] != nil {
				why = refusals[0].Error()
			}
			n.reportStuck(fmt.Sprintf("pid %d cannot be killed (%s); the claim holds until it ends", members[0].PID, why))
		} else if !n.status.Stuck {
			n.reportStuck("a process that this account cannot see will not end; the claim holds until it does")
		}
		n.awaitReaping(time.Second)
	}
	if n.status.Stuck {
		n.update(func(s *record.Status) { s.Stuck, s.Reason = false, "" })
	}
}

func (n *node) reportStuck(reason string) {
	n.update(func(s *record.Status) { s.Stuck, s.Reason = true, reason })
}

func (n *node) awaitReaping(limit time.Duration) {
	select {
	case <-n.children.Reaped:
	case <-time.After(limit):
	}
}

// members may be a few short, but is empty only if a scan of the whole host finds none.
func (n *node) members() []proc.Stat {
	if n.orders.Heir == nil {
		if members := proc.Descendants(); len(members) > 0 || !n.children.Any() {
			return members
		}
	}
	table, err := proc.Scan()
	if err != nil {
		return nil
	}
	members := table.Members(n.tree)
	if n.orders.Heir != nil {
		// Orphans go to init, not to an heir, so it remembers whom it has seen.
		for _, p := range members {
			if !slices.Contains(n.tree.Roots, p.Process) {
				n.tree.Roots = append(n.tree.Roots, p.Process)
			}
		}
	}
	return members
}

// treeGone is exact in the supervisor, where the kernel keeps count. An heir must scan,
// and does so twice, as one scan can miss a process that forks and exits while it runs.
func (n *node) treeGone() bool {
	if n.children.Any() {
		return false
	}
	for scans := 0; n.orders.Heir != nil && scans < 2; scans++ {
		if table, err := proc.Scan(); err != nil || len(table.Members(n.tree)) > 0 {
			return false
		}
	}
	return true
}
