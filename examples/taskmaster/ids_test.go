package main

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pool/pool/elastic"
	"github.com/pool/pool/elastic/elastictest"
	"github.com/pool/pool/internal/bubble"
)

const onlyID elastic.NodeID = "a:1"

// oneID gives each node the id of the last, as a host may once it has been cleaned.
type oneID struct {
	*elastictest.Factory
}

func (f oneID) Create(ctx context.Context, req elastic.Request) (elastic.Node, error) {
	node, err := f.Factory.Create(ctx, req)
	node.ID = onlyID
	return node, err
}

func (f oneID) Nodes(ctx context.Context) ([]elastic.Node, error) {
	nodes, err := f.Factory.Nodes(ctx)
	for i := range nodes {
		nodes[i].ID = onlyID
	}
	return nodes, err
}

func (f oneID) Shutdown(ctx context.Context, _ elastic.NodeID) error {
	return elastic.ShutdownAll(ctx, f.Factory)
}

func (f oneID) Watch(ctx context.Context, report func(elastic.Event)) error {
	return f.Factory.Watch(ctx, func(event elastic.Event) {
		event.Node.ID = onlyID
		report(event)
	})
}

func TestANodeGetsTasksThoughItsIDWasThatOfAClosedOne(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		lab := elastictest.NewLab(elastictest.Host{Name: "a", CPU: 1})
		q := newQueue(nil)
		scaler := elastic.NewScaler(reopener{oneID{lab.Factory()}, q}, q, elastic.Policy{})
		go func() { _ = scaler.Run(t.Context()) }()
		for line, end := range []func(){
			func() { time.Sleep(2 * time.Minute) }, // It is retired, and shut down.
			func() {
				require.NoError(t, q.Cordon(t.Context(), onlyID))
				lab.Kill(lab.Nodes()[0].ID)
			},
			func() { lab.Kill(lab.Nodes()[0].ID) },
		} {
			q.add(task{Line: line})
			time.Sleep(5 * time.Second)
			w := q.join(hello{Node: onlyID, CPU: 1})
			require.Len(t, w.assigned, 1, "task %d", line)
			time.Sleep(2 * time.Second)
			q.finish(w, line)
			end()
			require.Empty(t, lab.Nodes())
			q.leave(w)
		}
	})
}
