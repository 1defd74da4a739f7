package launch

import (
	"context"
	"sync"
	"time"

	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/wait"
	"github.com/pool/pool/sshpool/internal/agent/wire"
	"github.com/pool/pool/sshpool/internal/fleet"
	"github.com/pool/pool/sshpool/internal/remote"
)

// prepare does all that comes before the commit, and runs no worker.
func (a *attempt) prepare(ctx context.Context) error {
	if a.Ordinals != nil {
		claims := a.claims()
		for i, ordinal := range a.Ordinals.Pick(len(claims)) {
			claims[i].Ordinal = ordinal
		}
	}
	if err := a.each(func(p *part) error { return a.reserve(ctx, p) }); err != nil {
		return err
	}
	stopReminding := a.remind(ctx, func(ctx context.Context, p *part) {
		args := a.reserveArgs(p)
		args.Extend = true
		_, _ = remote.Call(ctx, p.host.Host, wire.Reserve, args, p.callTime())
	})
	defer stopReminding()
	if a.Ordinals != nil {
		if err := a.Ordinals.Verify(ctx, a.batch); err != nil {
			return err
		}
	}
	if err := a.verifyCap(ctx); err != nil {
		return err
	}
	a.leaveLine(ctx)
	if err := a.each(func(p *part) error { return a.hostFailed(ctx, p.host, a.sendFiles(ctx, p)) }); err != nil {
		return err
	}
	// Victims end last, so that a start that fails sooner costs no other node.
	return a.each(func(p *part) error { return a.hostFailed(ctx, p.host, a.preempt(ctx, p)) })
}

func (a *attempt) reserveArgs(p *part) wire.ReserveArgs {
	return wire.ReserveArgs{
		Claims:  p.claims,
		Within:  a.term(p.host),
		Queue:   a.demand.Queue,
		Victims: p.victimTokens(),
		Place:   a.demand.Place,
		Epoch:   a.Holder.Epoch(),
	}
}

func (a *attempt) reserve(ctx context.Context, p *part) error {
	defer a.forgetPlan(p)
	reply, err := remote.Call(ctx, p.host.Host, wire.Reserve, a.reserveArgs(p), a.look().GPUWait+p.callTime())
	if remote.IsLost(err) || (err == nil && reply.Refusal == "") {
		p.mayHold = reservations
	}
	switch {
	case err != nil:
		return a.hostFailed(ctx, p.host, err)
	case reply.Refusal != "":
		return a.hostRefused(ctx, p, reply.Refusal)
	case len(reply.Nodes) != len(p.claims):
		return a.hostRefused(ctx, p, wire.Lapsed)
	}
	p.nodes = reply.Nodes
	return nil
}

// term is how long a host keeps a reservation, or an unconfirmed member of a gang, with no word
// from the master. It grows with the start, as each step waits for the host with the most nodes.
func (a *attempt) term(host *fleet.Host) time.Duration {
	var slowest time.Duration
	for _, p := range a.parts {
		slowest = max(slowest, p.callTime())
	}
	return 3*host.Destination().Timeout + slowest
}

// remind tells each host, several times a term, that the master is still at work on the start.
// A reminder that fails shows later, when the reservation is committed or the gang confirmed.
func (a *attempt) remind(ctx context.Context, tell func(context.Context, *part)) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	for _, p := range a.parts {
		every := a.term(p.host) / 6
		running.Go(func() {
			for wait.Pause(ctx, every) {
				tell(ctx, p)
			}
		})
	}
	return func() {
		cancel()
		running.Wait()
	}
}

func (a *attempt) preempt(ctx context.Context, p *part) error {
	victims := p.host.Nodes(p.victims)
	for _, victim := range victims {
		a.Fleet.Log.InfoContext(ctx, "preempting "+string(victim.ID()))
	}
	how := wire.StopArgs{Grace: wire.OwnGrace, Cause: record.CausePreempt, Reason: record.NeededFor(a.Worker.Name)}
	_, err := fleet.Stop(ctx, fleet.Handles(victims), how)
	return err
}
