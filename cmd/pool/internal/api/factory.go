package api

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/pool/pool/elastic"
	"github.com/pool/pool/sshpool"
)

// callFactory is the factory of one autoscale. It needs no list of all hosts to begin or to
// end, which would wait for each silent one.
type callFactory struct {
	*sshpool.Factory
	fresh bool
	// created has the ids that Create has returned and Shutdown has not ended.
	created    sync.Map
	hasCreated atomic.Bool
}

func (f *callFactory) Adopt(ctx context.Context) ([]elastic.Node, error) {
	if f.fresh {
		return nil, nil
	}
	return f.Factory.Adopt(ctx)
}

func (f *callFactory) Create(ctx context.Context, req elastic.Request) (elastic.Node, error) {
	node, err := f.Factory.Create(ctx, req)
	if err == nil {
		f.created.Store(node.ID, true)
		f.hasCreated.Store(true)
	}
	return node, err
}

func (f *callFactory) Shutdown(ctx context.Context, id elastic.NodeID) error {
	err := f.Factory.Shutdown(ctx, id)
	if err == nil {
		f.created.Delete(id)
	}
	return err
}

func (f *callFactory) Watch(ctx context.Context, report func(elastic.Event)) error {
	return f.Factory.Watch(ctx, func(e elastic.Event) {
		if e.Kind == elastic.NodeExited {
			f.created.Delete(e.Node.ID)
		}
		report(e)
	})
}

// shutdownKnown ends the Scaler's nodes, and those whose start ended too late for it to hear of.
func (f *callFactory) shutdownKnown(ctx context.Context, last elastic.Status) error {
	for _, each := range last.Nodes {
		if each.Node.ID != "" {
			f.created.Store(each.Node.ID, true)
		}
	}
	var ids []elastic.NodeID
	for id := range f.created.Range {
		ids = append(ids, id.(elastic.NodeID))
	}
	errs := make([]error, len(ids))
	var stopping sync.WaitGroup
	for i, id := range ids {
		stopping.Go(func() { errs[i] = f.Shutdown(ctx, id) })
	}
	stopping.Wait()
	return errors.Join(errs...)
}
