package sshpool

import (
	"cmp"
	"context"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/pool/pool/deploy"
	"github.com/pool/pool/elastic"
	"github.com/pool/pool/sshpool/internal/attach"
	"github.com/pool/pool/sshpool/internal/config"
	"github.com/pool/pool/sshpool/internal/fleet"
	"github.com/pool/pool/sshpool/internal/group"
	"github.com/pool/pool/sshpool/internal/launch"
	"github.com/pool/pool/sshpool/internal/lease"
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
	// Wait is how long to wait for room. The start has a place in the hosts' lines meanwhile.
	Wait time.Duration
	// Queue returns at once. A node that does not fit waits on a host that could hold it,
	// and stays on that host. If the start fails after a worker has begun to run, it is not tried
	// again elsewhere, and its error names those nodes.
	Queue bool
}

// Start starts all of the nodes or none, each with the worker's Request, and returns when
// they are ready. A leader that it had to start comes first. The errors are those of
// [elastic.Factory.Create]. The nodes have the worker's lease, which the Pool renews until it is
// closed: for nodes that outlive it, as those of pool start do, set [deploy.NoLease].
func (p *Pool) Start(ctx context.Context, w deploy.Worker, options StartOptions) ([]elastic.Node, error) {
	request, err := p.request(w, options)
	if err != nil {
		return nil, err
	}
	nodes, err := group.New(p.launcher, request, group.MayHoldMembers).Start(ctx, options.shape())
	if err != nil {
		return nil, public(err)
	}
	return fleet.Public(nodes), nil
}

func (o StartOptions) shape() launch.Shape {
	switch {
	case o.Queue:
		return launch.Queue{Nodes: max(o.Count, 1)}
	case o.Count > 1:
		return launch.Gang{Nodes: o.Count}
	}
	return launch.Single{}
}

// request checks a start, and returns all of it but its shape.
func (p *Pool) request(w deploy.Worker, options StartOptions) (launch.Request, error) {
	w.Name = nameOf(w)
	if err := p.check(w); err != nil {
		return launch.Request{}, err
	}
	switch {
	case options.Count < 0 || options.PerHost < 0 || options.Wait < 0:
		return launch.Request{}, mistake("a count or a wait cannot be negative")
	case options.Queue && options.Wait > 0:
		return launch.Request{}, mistake("a queued start returns at once, so it cannot also wait")
	case options.Count > placement.MaxNodes:
		return launch.Request{}, mistake("one start makes %d nodes at most", placement.MaxNodes)
	}
	return launch.Request{Worker: w, Holder: p.newHolder(w), PerHost: options.PerHost, Same: options.Same, Wait: options.Wait}, nil
}

func (p *Pool) newHolder(w deploy.Worker) *lease.Holder {
	return lease.NewHolder(p.fleet, w, attach.Tunnel)
}

// nameOf is the worker's name, or else that of its program.
func nameOf(w deploy.Worker) string {
	program := ""
	if len(w.Programs) > 0 {
		program = w.Programs[slices.Min(slices.Collect(maps.Keys(w.Programs)))]
	} else if len(w.Command) > 0 {
		program = w.Command[0]
	}
	printable := func(r rune) rune { return max(r, ' ') }
	return cmp.Or(w.Name, strings.Map(printable, strings.ToValidUTF8(path.Base(program), "?")))
}

func validate(w deploy.Worker) error {
	if err := w.Validate(); err != nil {
		return &ConfigError{Problems: config.Split(err)}
	}
	return nil
}

func (p *Pool) check(w deploy.Worker) error {
	if err := cmp.Or(validate(w), p.launcher.Limits().CheckTime(w)); err != nil {
		return err
	}
	if _, err := p.hosts(w.Request.Hosts); err != nil || w.Leader == nil {
		return err
	}
	_, err := p.hosts(w.Leader.Request.Hosts)
	return err
}
