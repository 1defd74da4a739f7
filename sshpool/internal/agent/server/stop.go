//go:build linux

package server

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"syscall"
	"time"

	"github.com/pool/pool/sshpool/internal/agent/control"
	"github.com/pool/pool/sshpool/internal/agent/ledger"
	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/wire"
)

var errSuperseded = &wire.Error{Code: wire.Superseded, Text: "another master has adopted these nodes"}

// stopping is the nodes of one call, each with the reason why it cannot be stopped, or nil.
type stopping struct {
	nodes    []record.Node
	failures []error
}

func (s *server) stop(ctx context.Context, args wire.StopArgs) (wire.StopReply, error) {
	s.changing.Add(1)
	defer s.changing.Add(-1)
	// The order to stop is carried out even if the connection is lost meanwhile.
	lasting := context.WithoutCancel(ctx)
	deadline := time.Now().Add(wire.Poll)
	found := s.findAll(lasting, args.Refs)
	for i, node := range found.nodes {
		foreign := node.Owner != args.Owner || node.Worker != args.Worker || node.Attached
		if found.live(i) && args.Worker != "" && foreign {
			found.failures[i] = fmt.Errorf("node %d is not this factory's: it runs %s for %s", node.Process.PID, node.Worker, node.Owner)
		}
	}
	order := func() error {
		if args.Holder != "" && s.ledger.Group(args.Owner, args.Worker).Outranks(args.Holder, args.Epoch) {
			return errSuperseded
		}
		s.orderEnds(lasting, found, control.Ending{Cause: args.Cause, Reason: args.Reason, Grace: args.Grace})
		return nil
	}
	var err error
	if args.Holder != "" && found.anyRunsOn() {
		// Adoptions are made under the lock, so none comes between the check and the order.
		err = s.ledger.Locked(ledger.LockWait, order)
	} else {
		err = order()
	}
	if err != nil {
		return wire.StopReply{}, err
	}
	return s.awaitEnds(ctx, found, deadline), nil
}

func (s *server) findAll(ctx context.Context, refs []wire.Ref) stopping {
	found := stopping{nodes: make([]record.Node, len(refs)), failures: make([]error, len(refs))}
	each(len(refs), 64, func(i int) { found.nodes[i], found.failures[i] = s.find(ctx, refs[i]) })
	return found
}

func (f stopping) live(i int) bool { return f.failures[i] == nil && f.nodes[i].End == nil }

// anyRunsOn reports whether an order would end a node that is not ending already.
func (f stopping) anyRunsOn() bool {
	for i, node := range f.nodes {
		if f.live(i) && node.Status.State != record.StateStopping {
			return true
		}
	}
	return false
}

func (s *server) orderEnds(ctx context.Context, found stopping, ending control.Ending) {
	// Queued nodes hear of it first, or they would take the room that the others leave. The last
	// goes first, so that none wakes to find the one before it gone.
	var queued, others []int
	for i, node := range found.nodes {
		if found.live(i) && node.Phase == record.Queued {
			queued = append(queued, i)
		} else if found.live(i) {
			others = append(others, i)
		}
	}
	slices.SortFunc(queued, func(a, b int) int { return cmp.Compare(found.nodes[b].Since, found.nodes[a].Since) })
	for _, group := range [][]int{queued, others} {
		each(len(group), 64, func(at int) {
			i := group[at]
			found.failures[i] = s.orderEnd(ctx, found.nodes[i], ending)
		})
	}
}

func (s *server) awaitEnds(ctx context.Context, found stopping, deadline time.Time) wire.StopReply {
	limited, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	reply := wire.StopReply{Results: make([]wire.StopResult, len(found.nodes))}
	for i, err := range found.failures {
		result := &reply.Results[i]
		result.Node = found.nodes[i]
		if err == nil {
			result.Node, err = s.awaitNode(limited, wire.Ref{Token: result.Node.Token}, wire.Ended)
		}
		result.Failure = wire.ErrorOf(err)
	}
	reply.Snapshot = s.snapshot(ctx)
	return reply
}

// orderEnd signals nothing but a supervisor whose pid and start time are in the ledger.
// The node's other processes are left to that supervisor, or to an orphan cleaner.
func (s *server) orderEnd(ctx context.Context, node record.Node, ending control.Ending) error {
	if rec, err := s.ledger.Record(node.Token); err == nil && (rec.End != nil || rec.Boot != s.sys.Boot) {
		return nil
	}
	if s.sys.Alive(node.Process) {
		if stat, _ := s.sys.Table.Stat(node.Process.PID); stat.State == 'T' {
			_ = s.sys.Table.Signal(node.Process, syscall.SIGCONT)
		}
		if s.linkTo(node.Claim).Stop(ctx, ending) == nil {
			return nil
		}
		if s.sys.Alive(node.Process) {
			return s.sys.Table.Signal(node.Process, syscall.SIGTERM)
		}
	}
	_, err := s.startOrphanCleaner(ledger.DeadNode{Boot: s.sys.Boot, Token: node.Token}, ending)
	return err
}
