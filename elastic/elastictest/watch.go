package elastictest

import (
	"context"
	"slices"

	"github.com/pool/pool/elastic"
)

// watch is one call of Watch. The lab's lock guards it.
type watch struct {
	factory *Factory
	before  []elastic.Node
	pending []elastic.Event
	wake    chan struct{}
}

// Watch reports every event, however brief the node's life.
func (f *Factory) Watch(ctx context.Context, report func(elastic.Event)) error {
	w := &watch{factory: f, wake: make(chan struct{}, 1)}
	unlock := f.lab.lock()
	f.lab.watches[w] = true
	unlock()
	defer func() {
		defer f.lab.lock()()
		delete(f.lab.watches, w)
	}()
	for {
		events, err := w.take(ctx)
		if err != nil {
			return err
		}
		for _, event := range events {
			report(event)
		}
		select {
		case <-w.wake:
		case <-ctx.Done():
		}
	}
}

func (w *watch) take(ctx context.Context) ([]elastic.Event, error) {
	defer w.factory.lab.lock()()
	events := w.pending
	w.pending = nil
	return events, w.factory.refusal(ctx)
}

func (w *watch) update() {
	now := w.factory.look()
	states := map[elastic.NodeID]elastic.State{}
	for _, node := range w.before {
		states[node.ID] = node.State
		if !slices.ContainsFunc(now, func(n elastic.Node) bool { return n.ID == node.ID }) {
			w.add(elastic.NodeExited, w.factory.lab.records[node.ID].snapshot())
		}
	}
	for _, node := range now {
		was, known := states[node.ID]
		if !known {
			w.add(elastic.NodeStarted, node)
		}
		if node.State != was && node.State == elastic.Running {
			w.add(elastic.NodeReady, node)
		} else if node.State != was && node.State == elastic.Unknown {
			w.add(elastic.NodeLost, node)
		}
	}
	if w.before = now; len(w.pending) > 0 || w.factory.superseded {
		select {
		case w.wake <- struct{}{}:
		default:
		}
	}
}

func (w *watch) add(kind elastic.EventKind, node elastic.Node) {
	w.pending = append(w.pending, elastic.Event{Kind: kind, Node: node})
}
