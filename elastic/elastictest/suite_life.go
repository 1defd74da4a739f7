package elastictest

import (
	"context"
	"errors"
	"sync"

	"github.com/pool/pool/elastic"
)

func checkLife(t *trial) {
	t.same(t.nodes(t.Factory))
	first, second := t.create(elastic.Request{}), t.create(elastic.Request{})
	if first.ID == "" || first.ID == second.ID {
		t.Fatalf("two nodes got the ids %q and %q", first.ID, second.ID)
	}
	listed := t.nodes(t.Factory)
	t.same(listed, first, second)
	for _, node := range append(listed, first, second) {
		if node.State != elastic.Running || node.Host != t.host.Name || node.Resources.CPU < 1 || node.Ended != nil || node.ExitCode != nil {
			t.Errorf("got %+v; want a running node on %s", node, t.host.Name)
		}
	}
	t.shutdown(first.ID)
	t.same(t.nodes(t.Factory), second)
}

func checkIdempotence(t *trial) {
	node, bystander := t.create(elastic.Request{}), t.create(elastic.Request{})
	ctx := t.ctx()
	var calls sync.WaitGroup
	for range 3 {
		calls.Go(func() {
			if err := t.Factory.Shutdown(ctx, node.ID); err != nil {
				t.Errorf("one of three Shutdowns at once: %v", err)
			}
		})
	}
	calls.Wait()
	t.shutdown(node.ID)
	t.same(t.nodes(t.Factory), bystander)
}

// startStuck has a node take the whole host and stay starting. outcome waits for its Create.
func (t *trial) startStuck(ctx context.Context) (node elastic.Node, outcome func() error) {
	if t.Stuck == nil {
		t.Skip("the Subject has no Stuck factory")
	}
	var creating sync.WaitGroup
	var err error
	creating.Go(func() { _, err = t.Stuck.Create(ctx, t.everything()) })
	t.Cleanup(creating.Wait)
	var listed []elastic.Node
	t.eventually("the starting node is listed", func() bool {
		listed = t.nodes(t.Stuck)
		return len(listed) > 0
	})
	if listed[0].State != elastic.Starting {
		t.Fatalf("a node that is not ready is %q", listed[0].State)
	}
	t.refuses(elastic.Request{}, elastic.ErrNoCapacity)
	return listed[0], func() error {
		creating.Wait()
		return err
	}
}

func checkShutdownWhileStarting(t *trial) {
	ctx := t.ctx()
	node, outcome := t.startStuck(ctx)
	if err := t.Stuck.Shutdown(ctx, node.ID); err != nil {
		t.Fatalf("Shutdown(%s): %v", node.ID, err)
	}
	if err := outcome(); err == nil || ctx.Err() != nil {
		t.Fatalf("the Create of a node that was shut down returned %v; want a prompt failure", err)
	}
	t.same(t.nodes(t.Stuck))
	t.create(t.everything())
}

func checkCancelledEarly(t *trial) {
	ctx, cancel := context.WithCancel(t.ctx())
	cancel()
	if _, err := t.Factory.Create(ctx, elastic.Request{}); !errors.Is(err, context.Canceled) {
		t.Fatalf("a cancelled Create returned %v", err)
	}
	t.same(t.nodes(t.Factory))
	t.create(t.everything())
}

func checkCancelledMidway(t *trial) {
	ctx, cancel := context.WithCancel(t.ctx())
	defer cancel()
	_, outcome := t.startStuck(ctx)
	cancel()
	if err := outcome(); !errors.Is(err, context.Canceled) {
		t.Fatalf("a cancelled Create returned %v", err)
	}
	t.same(t.nodes(t.Stuck))
	t.create(t.everything())
}
