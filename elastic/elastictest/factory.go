package elastictest

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/pool/pool/elastic"
)

// Factory is one master's view of a [Lab]. It is an [elastic.Factory], an [elastic.Adopter]
// and an [elastic.Watcher].
type Factory struct {
	lab *Lab
	// The lab's lock guards these. seen is what the factory last knew to be live.
	seen       []elastic.Node
	superseded bool
}

// Factory returns a new master, which has seen none of the nodes.
func (l *Lab) Factory() *Factory { return &Factory{lab: l} }

// Create starts a node, and returns after the lab's start delay.
func (f *Factory) Create(ctx context.Context, req elastic.Request) (elastic.Node, error) {
	if err := req.Validate(); err != nil {
		return elastic.Node{}, fmt.Errorf("%w: %w", elastic.ErrUnsatisfiable, err)
	}
	unlock := f.lab.lock()
	delay, failure := f.lab.startDelay, f.lab.startErr
	r, err := f.admit(ctx, req)
	unlock()
	if err != nil {
		return elastic.Node{}, err
	}
	readyAt := time.Now().Add(delay)
	select {
	case <-time.After(delay):
	case <-r.ended:
	case <-ctx.Done():
	}
	if ctx.Err() != nil && f.isSuperseded() {
		// The node is the successor's now, and its start goes on without this master.
		time.AfterFunc(time.Until(readyAt), func() { _, _ = f.finish(r, failure) })
		return elastic.Node{}, ctx.Err()
	}
	return f.finish(r, cmp.Or(ctx.Err(), failure))
}

func (f *Factory) isSuperseded() bool {
	defer f.lab.lock()()
	return f.superseded
}

func (f *Factory) admit(ctx context.Context, req elastic.Request) (*record, error) {
	if err := f.refusal(ctx); err != nil {
		return nil, err
	}
	f.lab.holders[f] = true
	defer f.look()
	return f.lab.admit(req)
}

func (f *Factory) finish(r *record, failure error) (elastic.Node, error) {
	defer f.lab.lock()()
	defer f.look()
	if r.node.State == elastic.Exited {
		failure = cmp.Or(failure, fmt.Errorf("%s ended before it was ready", r.node.ID))
	}
	if failure != nil {
		f.lab.end(r, "start")
		return elastic.Node{}, failure
	}
	if r.node.State = elastic.Running; r.host.down {
		return elastic.Node{}, fmt.Errorf("%s: %w", r.host.Name, elastic.ErrOutcomeUnknown)
	}
	return r.snapshot(), nil
}

// Nodes lists the live nodes, oldest first.
func (f *Factory) Nodes(ctx context.Context) ([]elastic.Node, error) {
	defer f.lab.lock()()
	if err := f.refusal(ctx); err != nil {
		return nil, err
	}
	return f.look(), f.partial()
}

// Shutdown ends a node at once. It fails for a node whose host is down.
func (f *Factory) Shutdown(ctx context.Context, id elastic.NodeID) error {
	defer f.lab.lock()()
	r := f.lab.records[id]
	switch err := f.refusal(ctx); {
	case err != nil:
		return err
	case r == nil:
		return fmt.Errorf("%s: no such node", id)
	case r.host.down:
		return fmt.Errorf("%s: the host is down", id)
	}
	f.lab.end(r, "stop")
	f.look()
	return nil
}

// Adopt supersedes the Factory that last adopted the lab's nodes, and any that has started one.
func (f *Factory) Adopt(ctx context.Context) ([]elastic.Node, error) {
	defer f.lab.lock()()
	if err := f.refusal(ctx); err != nil {
		return nil, err
	}
	for holder := range f.lab.holders {
		holder.superseded = holder != f
	}
	f.lab.holders = map[*Factory]bool{f: true}
	return f.look(), f.partial()
}

func (f *Factory) refusal(ctx context.Context) error {
	if f.superseded {
		return elastic.ErrSuperseded
	}
	return ctx.Err()
}

// look sees the hosts that are up, and remembers the others.
func (f *Factory) look() []elastic.Node {
	f.seen = slices.DeleteFunc(f.seen, func(n elastic.Node) bool { return !f.lab.records[n.ID].host.down })
	for i := range f.seen {
		f.seen[i].State = elastic.Unknown
	}
	for _, r := range f.lab.live {
		if !r.host.down {
			f.seen = append(f.seen, r.snapshot())
		}
	}
	slices.SortFunc(f.seen, func(a, b elastic.Node) int { return a.PID - b.PID })
	return slices.Clone(f.seen)
}

func (f *Factory) partial() error {
	var silent []string
	for _, m := range f.lab.hosts {
		if m.down {
			silent = append(silent, m.Name)
		}
	}
	if silent == nil {
		return nil
	}
	return &elastic.PartialError{Hosts: silent}
}
