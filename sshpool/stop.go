package sshpool

import (
	"context"
	"time"

	"github.com/pool/pool/elastic"
	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/wire"
	"github.com/pool/pool/sshpool/internal/fleet"
)

// StopOptions shape a stop.
type StopOptions struct {
	// Grace is the time between TERM and KILL. Zero gives each node the grace that it
	// was started with; [deploy.NoGrace] kills at once.
	Grace time.Duration
}

func (o StopOptions) args() wire.StopArgs {
	args := wire.StopArgs{Grace: max(o.Grace, 0), Cause: record.CauseStop}
	if o.Grace == 0 {
		args.Grace = wire.OwnGrace
	}
	return args
}

// Stop ends nodes, leaders last, and returns once all of their processes are gone. It
// succeeds for a node that has already ended. An id that is no node's signals nothing,
// and gives [ErrNoNode].
func (p *Pool) Stop(ctx context.Context, options StopOptions, ids ...elastic.NodeID) error {
	targets, err := p.targets(ids)
	if err != nil {
		return err
	}
	_, err = p.fleet.Stop(ctx, targets, options.args())
	return public(err)
}

// StopAll stops the nodes of this Pool's owner and account that pass the filter, and returns
// them as they ended. If a host was silent the error holds an [*elastic.PartialError].
func (p *Pool) StopAll(ctx context.Context, options StopOptions, filter Filter) ([]elastic.Node, error) {
	hosts, err := p.hosts(filter.Hosts)
	if err != nil {
		return nil, err
	}
	filter.Mine = true
	survey := p.fleet.Survey(ctx, hosts, wire.LookArgs{})
	var targets []fleet.Target
	for _, node := range survey.Nodes() {
		if !node.Unknown && filter.passes(p, node) {
			targets = append(targets, node.Target())
		}
	}
	ended, err := p.fleet.Stop(ctx, targets, options.args())
	return fleet.Public(ended), fleet.Join(survey.Partial(), err)
}

// Wait returns the nodes once all have ended, in the order of the ids. Their hosts must answer
// when it is called, or the error holds an [*elastic.PartialError]; after that it rides out any outage.
// [elastic.Node.Failed] says how each turned out.
func (p *Pool) Wait(ctx context.Context, ids ...elastic.NodeID) ([]elastic.Node, error) {
	targets, err := p.targets(ids)
	if err != nil {
		return nil, err
	}
	nodes, err := p.fleet.WaitAll(ctx, targets)
	return fleet.Public(nodes), public(err)
}
