package launch

import (
	"cmp"
	"context"

	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/wire"
	"github.com/pool/pool/sshpool/internal/placement"
	"github.com/pool/pool/sshpool/internal/remote"
)

// Shape is how the nodes of a start belong together: Single, Gang, Queue or Members.
type Shape interface {
	// ask completes the demand.
	ask(*placement.Demand)
	// launch takes an attempt from its plan to its end.
	launch(context.Context, *attempt) error
	// repeatable reports whether a worker that has run may be stopped and run again elsewhere.
	repeatable() bool
}

// Single is one node. It is told the same as a gang of one would be.
type Single struct{}

func (Single) ask(d *placement.Demand) { d.Count = 1 }

func (Single) repeatable() bool { return true }

func (Single) launch(ctx context.Context, a *attempt) error {
	a.rank()
	self := a.firstNode()
	terms := terms{size: 1, leader: self, readyWait: readyWait}
	if a.demand.Want.Port != 0 {
		terms.peers = []endpoint{self}
	}
	if err := a.reserveAndCommit(ctx, terms); err != nil {
		return err
	}
	return a.awaitReady(ctx)
}

// Gang is nodes that start together, and are told of each other. Until the master confirms that
// all are ready, each stops itself if the master falls silent.
type Gang struct{ Nodes int }

func (g Gang) ask(d *placement.Demand) {
	d.Count = g.Nodes
	needPort(d)
}

func (Gang) repeatable() bool { return true }

func (g Gang) launch(ctx context.Context, a *attempt) error {
	a.rank()
	a.undoAdopted = true
	if err := a.prepare(ctx); err != nil {
		return err
	}
	peers := a.reservedEndpoints()
	stopReminding := a.remind(ctx, func(ctx context.Context, p *part) {
		_, _ = remote.Call(ctx, p.host.Host, wire.Confirm, wire.ConfirmArgs{Tokens: p.tokens()}, p.callTime())
	})
	defer stopReminding()
	if err := a.commit(ctx, terms{size: g.Nodes, leader: peers[0], peers: peers, readyWait: readyWait, unconfirmed: true}); err != nil {
		return err
	}
	if err := a.awaitReady(ctx); err != nil {
		return err
	}
	stopReminding()
	return a.each(func(p *part) error {
		args := wire.ConfirmArgs{Tokens: p.tokens(), Final: true}
		_, err := remote.Persist(ctx, p.host.Host, wire.Confirm, args, wire.Poll+p.callTime(), p.host.Destination().Timeout)
		return err
	})
}

// Queue is independent pieces of work. Those that do not fit wait on a host, and the start waits for none.
type Queue struct{ Nodes int }

func (q Queue) ask(d *placement.Demand) { d.Count, d.Queue = q.Nodes, true }

func (Queue) repeatable() bool { return false }

func (q Queue) launch(ctx context.Context, a *attempt) error {
	a.rank()
	terms := terms{size: q.Nodes}
	if q.Nodes == 1 && a.demand.Want.Port != 0 {
		terms.peers = []endpoint{a.firstNode()}
	}
	return a.reserveAndCommit(ctx, terms)
}

// Members is nodes that join a group, enough to add so many nodes, CPUs or GPUs. They have no
// ranks, and are told nothing of each other.
type Members struct{ Size placement.Size }

func (m Members) ask(d *placement.Demand) {
	d.Count, d.CPU, d.GPU = m.Size.Nodes, m.Size.CPU, m.Size.GPU
}

func (Members) repeatable() bool { return true }

func (Members) launch(ctx context.Context, a *attempt) error {
	if err := a.reserveAndCommit(ctx, terms{readyWait: readyWait}); err != nil {
		return err
	}
	return a.awaitReady(ctx)
}

// needPort is for nodes that others must find.
func needPort(d *placement.Demand) { d.Want.Port = cmp.Or(d.Want.Port, record.AnyPort) }
