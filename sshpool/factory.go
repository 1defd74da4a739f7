package sshpool

import (
	"context"
	"errors"

	"github.com/pool/pool/deploy"
	"github.com/pool/pool/elastic"
	"github.com/pool/pool/sshpool/internal/agent/wait"
	"github.com/pool/pool/sshpool/internal/fleet"
	"github.com/pool/pool/sshpool/internal/group"
	"github.com/pool/pool/sshpool/internal/launch"
	"github.com/pool/pool/sshpool/internal/lease"
)

// Factory supplies the nodes of one worker from a Pool, and renews their leases until it or the
// Pool is closed. It is an [elastic.Factory], an [elastic.Adopter] and an [elastic.Watcher].
// Once another master has adopted its nodes, every method returns [elastic.ErrSuperseded].
type Factory struct {
	pool   *Pool
	worker deploy.Worker
	holder *lease.Holder

	// mu is held while the worker's files are read.
	mu wait.Mutex
	// version is the worker's as of the last look at its files, or nil.
	version *launch.Version
	// warned holds the hosts that have been logged as missing from the inventory.
	warned map[string]bool
}

// Factory returns the factory for a worker. A fault in the worker shows in Create.
func (p *Pool) Factory(w deploy.Worker) *Factory {
	w.Name = nameOf(w)
	return &Factory{pool: p, worker: w, holder: p.newHolder(w), warned: map[string]bool{}}
}

// Create starts a node, and returns when it is ready. The fields that the request leaves
// zero are taken from the worker's own Request. Those of its Hosts that are not in the inventory
// are left out. A [*ConfigError] is also an [elastic.ErrUnusable] if the worker is at fault, and
// an [elastic.ErrUnsatisfiable] if the request is.
func (f *Factory) Create(ctx context.Context, req elastic.Request) (elastic.Node, error) {
	var node elastic.Node
	err := f.whileOpen(ctx, func(ctx context.Context) (err error) {
		node, err = f.create(ctx, req)
		return err
	})
	return node, err
}

func (f *Factory) create(ctx context.Context, req elastic.Request) (elastic.Node, error) {
	w, err := f.workerFor(ctx, req)
	if err != nil {
		return elastic.Node{}, err
	}
	g := group.New(f.pool.launcher, launch.Request{Worker: w, Holder: f.holder}, group.MayHoldMembers)
	nodes, err := g.Start(ctx, launch.Single{})
	if _, unreadable := errors.AsType[*launch.InputError](err); unreadable {
		return elastic.Node{}, alsoError{public(err), elastic.ErrUnusable}
	}
	if err != nil {
		return elastic.Node{}, public(err)
	}
	node := nodes[len(nodes)-1]
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.version != nil && !f.version.Matches(node.Claim) {
		// The files have changed since the last look.
		f.version = nil
	}
	return node.Public(), nil
}

// Nodes lists the live nodes of this owner and worker name, but not those of [Pool.Run].
func (f *Factory) Nodes(ctx context.Context) ([]elastic.Node, error) {
	return f.list(ctx, f.holder.Nodes)
}

func (f *Factory) list(ctx context.Context, from func(context.Context) ([]fleet.Node, error)) ([]elastic.Node, error) {
	var nodes []fleet.Node
	err := f.whileOpen(ctx, func(ctx context.Context) (err error) {
		nodes, err = from(ctx)
		return err
	})
	if errors.Is(err, ErrClosed) {
		return nil, err
	}
	return f.describe(ctx, nodes...), err
}

// Shutdown stops a node with its own grace. It refuses a live node that Nodes would not list.
// An id that its host does not know, such as that of a pruned record, signals nothing and is no error.
func (f *Factory) Shutdown(ctx context.Context, id elastic.NodeID) error {
	return f.whileOpen(ctx, func(ctx context.Context) error { return f.shutdown(ctx, id) })
}

func (f *Factory) shutdown(ctx context.Context, id elastic.NodeID) error {
	if err := f.holder.Err(); err != nil {
		return err
	}
	handle, err := f.pool.handle(id)
	if err != nil {
		return err
	}
	if err := f.holder.CheckBeforeStopping(ctx, handle); err != nil {
		return err
	}
	if err := f.holder.Stop(ctx, []fleet.Handle{handle}, StopOptions{}.args()); !errors.Is(public(err), ErrNoNode) {
		return err
	}
	return nil
}

// Adopt takes over the nodes of this owner and worker name, with their leases and tunnels.
// Those on a silent host are taken over when it answers.
func (f *Factory) Adopt(ctx context.Context) ([]elastic.Node, error) {
	return f.list(ctx, f.holder.Adopt)
}

// Watch reports events as the hosts announce them. A node that starts and ends within a
// tenth of a second may pass unseen.
func (f *Factory) Watch(ctx context.Context, report func(elastic.Event)) error {
	return f.whileOpen(ctx, func(ctx context.Context) error {
		return group.Watch(ctx, f.pool.fleet, f.holder, func(kind elastic.EventKind, node fleet.Node) {
			report(elastic.Event{Kind: kind, Node: f.describe(ctx, node)[0]})
		})
	})
}

func (f *Factory) describe(ctx context.Context, nodes ...fleet.Node) []elastic.Node {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.version == nil && len(nodes) > 0 && f.worker.Validate() == nil {
		// Files that cannot be read fail the next Create, and mark no node as outdated.
		f.version, _ = f.pool.launcher.Version(ctx, f.worker)
	}
	described := fleet.Public(nodes)
	for i := range described {
		described[i].Outdated = f.version != nil && !f.version.Matches(nodes[i].Claim)
	}
	return described
}
