package sshpool

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"sync"

	"github.com/pool/pool/deploy"
	"github.com/pool/pool/elastic"
	"github.com/pool/pool/sshpool/internal/fleet"
	"github.com/pool/pool/sshpool/internal/placement"
)

// Factory supplies the nodes of one worker from a Pool, and renews their leases until the
// Pool is closed. It is an [elastic.Factory], an [elastic.Adopter] and an [elastic.Watcher].
// Once another master has adopted its nodes, every method returns [elastic.ErrSuperseded].
type Factory struct {
	pool   *Pool
	worker deploy.Worker
	holder *fleet.Holder

	mu sync.Mutex
	// revision is the worker's as of the last look at its files.
	revision string
}

// Factory returns the factory for a worker. A fault in the worker shows in Create.
func (p *Pool) Factory(w deploy.Worker) *Factory {
	w.Name = fleet.NameOf(w)
	return &Factory{pool: p, worker: w, holder: p.fleet.NewHolder(w)}
}

// Create starts a node, and returns when it is ready. The fields that the request leaves
// zero are taken from the worker's own Request.
func (f *Factory) Create(ctx context.Context, req elastic.Request) (elastic.Node, error) {
	w := f.worker
	w.Request = withDefaults(req, w.Request)
	if err := f.pool.check(w); err != nil {
		return elastic.Node{}, err
	}
	nodes, err := f.pool.fleet.Start(ctx, fleet.Job{Worker: w, Holder: f.holder, Size: placement.Size{Nodes: 1}})
	if err != nil {
		return elastic.Node{}, public(err)
	}
	node := nodes[len(nodes)-1]
	f.mu.Lock()
	defer f.mu.Unlock()
	f.revision = node.Revision
	return node.Public(), nil
}

func withDefaults(req, base elastic.Request) elastic.Request {
	if req.CPU == 0 && req.MaxCPU == 0 {
		req.CPU, req.MaxCPU = base.CPU, base.MaxCPU
	}
	req.Memory, req.Scratch, req.GPU = cmp.Or(req.Memory, base.Memory), cmp.Or(req.Scratch, base.Scratch), cmp.Or(req.GPU, base.GPU)
	req.GPUMemory, req.GPUShare = cmp.Or(req.GPUMemory, base.GPUMemory), cmp.Or(req.GPUShare, base.GPUShare)
	if req.Exclusive = req.Exclusive || base.Exclusive; len(req.Hosts) == 0 {
		req.Hosts = base.Hosts
	}
	labels := map[string]string{}
	maps.Copy(labels, base.Labels)
	maps.Copy(labels, req.Labels)
	req.Labels = labels
	return req
}

// Nodes lists the live nodes of this owner and worker name, but not those of [Pool.Run].
func (f *Factory) Nodes(ctx context.Context) ([]elastic.Node, error) {
	nodes, err := f.holder.Nodes(ctx)
	return f.describe(ctx, nodes...), err
}

// Shutdown stops a node with its own grace. It refuses a live node that Nodes would not list.
// An id that its host does not know, such as that of a pruned record, signals nothing and is no error.
func (f *Factory) Shutdown(ctx context.Context, id elastic.NodeID) error {
	if err := f.holder.Err(); err != nil {
		return err
	}
	target, err := f.pool.target(id)
	if err != nil {
		return err
	}
	args := StopOptions{}.args()
	args.Owner, args.Worker = f.pool.Owner(), f.worker.Name
	if _, err := f.pool.fleet.Stop(ctx, []fleet.Target{target}, args); !errors.Is(public(err), ErrNoNode) {
		return err
	}
	return nil
}

// Adopt takes over the nodes of this owner and worker name, with their leases and tunnels.
// Those on a silent host are taken over when it answers.
func (f *Factory) Adopt(ctx context.Context) ([]elastic.Node, error) {
	nodes, err := f.holder.Adopt(ctx)
	return f.describe(ctx, nodes...), err
}

// Watch reports events as the hosts announce them. A node that starts and ends within a
// tenth of a second may pass unseen.
func (f *Factory) Watch(ctx context.Context, report func(elastic.Event)) error {
	return f.holder.Watch(ctx, func(kind elastic.EventKind, node fleet.Node) {
		report(elastic.Event{Kind: kind, Node: f.describe(ctx, node)[0]})
	})
}

func (f *Factory) describe(ctx context.Context, nodes ...fleet.Node) []elastic.Node {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.revision == "" && len(nodes) > 0 && f.worker.Validate() == nil {
		// Files that cannot be read fail the next Create, and mark no node as outdated.
		f.revision, _ = f.pool.fleet.Revision(ctx, f.worker)
	}
	described := fleet.Public(nodes)
	for i := range described {
		described[i].Outdated = f.revision != "" && nodes[i].Revision != f.revision
	}
	return described
}
