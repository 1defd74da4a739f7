//go:build linux

package server

import (
	"context"

	"github.com/pool/pool/sshpool/internal/agent/admit"
	"github.com/pool/pool/sshpool/internal/agent/control"
	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/spool"
	"github.com/pool/pool/sshpool/internal/agent/system"
	"github.com/pool/pool/sshpool/internal/agent/wire"
)

// Local is an agent with no connection. Through it the dispatcher starts and stops nodes exactly as
// a master does.
type Local struct{ s *server }

// NewLocal shares the caller's spool.
func NewLocal(sys *system.System, site wire.Site, sweeps *spool.Spool) (Local, error) {
	s := newServer(sys)
	err := s.setUp(site)
	s.spool = sweeps
	return Local{s}, err
}

// Glance reads the ledger without its lock, so it is a guess. It is for one goroutine at a time.
func (l Local) Glance() admit.Host {
	view := l.s.ledger.ReadFront()
	// Reading the records of the attempts would cost a sweep of short jobs much, and tell nothing.
	l.s.addCommands(view.Claims, func(n *record.Node) bool { return n.Attempt == nil })
	return l.s.machine().Host(view)
}

// Reserve is [wire.Reserve].
func (l Local) Reserve(ctx context.Context, args wire.ReserveArgs) (granted bool, err error) {
	reply, err := l.s.admit(ctx, args)
	return len(reply.Nodes) > 0, err
}

// Release gives up a reservation that has not become a node. If that fails, it lapses.
func (l Local) Release(token string) {
	if node, err := l.s.ledger.Claim(token); err == nil && !node.Committed() {
		_ = l.s.ledger.Release(token)
	}
}

// Launch commits a reservation. The channel is closed when the node's supervisor has exited.
func (l Local) Launch(spec wire.Spec, token string) (exited <-chan struct{}, err error) {
	launched, err := l.s.launch(spec, wire.Member{Token: token}, "")
	return launched.exited, err
}

// Stand is [wire.Stand].
func (l Local) Stand(args wire.StandArgs) error { return l.s.takePlaces(args) }

// MakeRoomFor asks the preemptible nodes to yield that are in the way of a sweep's place in line.
func (l Local) MakeRoomFor(sweep string) { l.s.makeRoomFor(sweep) }

// AwaitEnd returns once a node has ended or cannot be found, or the context ends.
func (l Local) AwaitEnd(ctx context.Context, token string) {
	_, _ = l.s.awaitNode(ctx, wire.Ref{Token: token}, wire.Ended)
}

// Outcome is [wire.Outcomes] for one node.
func (l Local) Outcome(ctx context.Context, node wire.AttemptNode) (wire.Outcome, error) {
	return l.s.outcome(ctx, node)
}

// Stop tells a node to end, and does not wait for that.
func (l Local) Stop(ctx context.Context, token string, ending control.Ending) error {
	node, err := l.s.find(ctx, wire.Ref{Token: token})
	if err != nil || node.End != nil {
		return err
	}
	ending.Cause = record.CauseStop
	return l.s.orderEnd(ctx, node, ending)
}

// ForgetEnded frees the ids of the attempts' nodes that have ended. It reports whether some must keep theirs a little longer.
func (l Local) ForgetEnded() (more bool) { return l.s.forgetEndedAttempts(forgetAfter) }
