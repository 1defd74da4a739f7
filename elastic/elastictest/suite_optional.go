package elastictest

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/pool/pool/elastic"
)

func checkAdoption(t *trial) {
	adopter, ok := t.Rival.(elastic.Adopter)
	if !ok {
		t.Skip("the Subject has no Rival that is an Adopter")
	}
	node := t.create(elastic.Request{})
	adopted, err := adopter.Adopt(t.ctx())
	if err != nil {
		t.Fatalf("Adopt: %v", err)
	}
	t.same(adopted, node)

	_, listing := t.Factory.Nodes(t.ctx())
	_, creating := t.Factory.Create(t.ctx(), elastic.Request{})
	stopping := t.Factory.Shutdown(t.ctx(), node.ID)
	for method, err := range map[string]error{"Nodes": listing, "Create": creating, "Shutdown": stopping} {
		if !errors.Is(err, elastic.ErrSuperseded) {
			t.Errorf("the earlier master's %s returned %v; want ErrSuperseded", method, err)
		}
	}
	t.same(t.nodes(t.Rival), node)
	if err := t.Rival.Shutdown(t.ctx(), node.ID); err != nil {
		t.Fatalf("Shutdown of an adopted node: %v", err)
	}
	t.same(t.nodes(t.Rival))
}

// checkFencing gives the earlier master no other call in which to hear of the adoption.
func checkFencing(t *trial) {
	adopter, ok := t.Rival.(elastic.Adopter)
	if !ok {
		t.Skip("the Subject has no Rival that is an Adopter")
	}
	node := t.create(elastic.Request{})
	if _, err := adopter.Adopt(t.ctx()); err != nil {
		t.Fatalf("Adopt: %v", err)
	}
	if err := t.Factory.Shutdown(t.ctx(), node.ID); !errors.Is(err, elastic.ErrSuperseded) {
		t.Errorf("the earlier master's Shutdown returned %v; want ErrSuperseded", err)
	}
	t.same(t.nodes(t.Rival), node)
}

func checkWatch(t *trial) {
	watcher, ok := t.Factory.(elastic.Watcher)
	if !ok {
		t.Skip("the Factory is no Watcher")
	}
	earlier := t.create(elastic.Request{})

	var mu sync.Mutex
	events := map[elastic.NodeID][]elastic.EventKind{}
	ctx, cancel := context.WithCancel(t.ctx())
	defer cancel()
	var watching sync.WaitGroup
	var outcome error
	watching.Go(func() {
		outcome = watcher.Watch(ctx, func(event elastic.Event) {
			mu.Lock()
			defer mu.Unlock()
			events[event.Node.ID] = append(events[event.Node.ID], event.Kind)
			if event.Kind == elastic.NodeExited && event.Node.State != elastic.Exited {
				t.Errorf("an exited event carries a node that is %q", event.Node.State)
			}
		})
	})
	t.Cleanup(watching.Wait)
	expect := func(node elastic.Node, want ...elastic.EventKind) {
		t.Helper()
		var got []elastic.EventKind
		t.eventually("the events of "+string(node.ID)+" arrive", func() bool {
			mu.Lock()
			defer mu.Unlock()
			got = slices.Clone(events[node.ID])
			return len(got) >= len(want)
		})
		if !slices.Equal(got, want) {
			t.Fatalf("the events of %s are %v; want %v", node.ID, got, want)
		}
	}

	expect(earlier, elastic.NodeStarted, elastic.NodeReady)
	later := t.create(elastic.Request{})
	expect(later, elastic.NodeStarted, elastic.NodeReady)
	t.shutdown(later.ID)
	expect(later, elastic.NodeStarted, elastic.NodeReady, elastic.NodeExited)
	expect(earlier, elastic.NodeStarted, elastic.NodeReady)
	cancel()
	if watching.Wait(); !errors.Is(outcome, context.Canceled) {
		t.Errorf("a cancelled Watch returned %v", outcome)
	}
}
