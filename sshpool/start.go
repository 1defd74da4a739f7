package sshpool

import (
	"context"
	"time"

	"github.com/pool/pool/deploy"
	"github.com/pool/pool/elastic"
	"github.com/pool/pool/sshpool/internal/config"
	"github.com/pool/pool/sshpool/internal/fleet"
	"github.com/pool/pool/sshpool/internal/placement"
)

// StartOptions shape a start. The zero value starts one node, now or not at all.
type StartOptions struct {
	// Count is the number of nodes. More than one make a gang, unless they are queued:
	// each gets a port, and is told its rank and its peers.
	Count int
	// PerHost, unless zero, is the most that one host gets.
	PerHost int
	// Same is a label on which all of the nodes' hosts must agree.
	Same string
	// Wait is how long to wait for room.
	Wait time.Duration
	// Queue returns at once. A node that does not fit waits on a host that could hold it,
	// and stays on that host.
	Queue bool
}

// Start starts all of the nodes or none, each with the worker's Request, and returns when
// they are ready. A leader that it had to start comes first. The errors are those of
// [elastic.Factory.Create]. The nodes have the worker's lease, which the Pool renews until it is
// closed: for nodes that outlive it, as those of pool start do, set [deploy.NoLease].
func (p *Pool) Start(ctx context.Context, w deploy.Worker, options StartOptions) ([]elastic.Node, error) {
	job, err := p.job(w, options)
	if err != nil {
		return nil, err
	}
	nodes, err := p.fleet.Start(ctx, job)
	if err != nil {
		return nil, public(err)
	}
	return fleet.Public(nodes), nil
}

func (p *Pool) job(w deploy.Worker, options StartOptions) (fleet.Job, error) {
	w.Name = fleet.NameOf(w)
	if err := p.check(w); err != nil {
		return fleet.Job{}, err
	}
	switch {
	case options.Count < 0 || options.PerHost < 0 || options.Wait < 0:
		return fleet.Job{}, mistake("a count or a wait cannot be negative")
	case options.Queue && options.Wait > 0:
		return fleet.Job{}, mistake("a queued start returns at once, so it cannot also wait")
	case options.Count > placement.MaxNodes:
		return fleet.Job{}, mistake("one start makes %d nodes at most", placement.MaxNodes)
	}
	return fleet.Job{
		Worker: w, Holder: p.fleet.NewHolder(w), Size: placement.Size{Nodes: max(options.Count, 1)},
		PerHost: options.PerHost, Same: options.Same, Wait: options.Wait, Queue: options.Queue,
	}, nil
}

func validate(w deploy.Worker) error {
	if err := w.Validate(); err != nil {
		return &ConfigError{Problems: config.Split(err)}
	}
	return nil
}

func (p *Pool) check(w deploy.Worker) error {
	if err := validate(w); err != nil {
		return err
	}
	if _, err := p.hosts(w.Request.Hosts); err != nil || w.Leader == nil {
		return err
	}
	_, err := p.hosts(w.Leader.Request.Hosts)
	return err
}
