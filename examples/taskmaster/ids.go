package main

import (
	"context"

	"github.com/pool/pool/elastic"
)

// nodeSource is all that a Scaler can use of a factory.
type nodeSource interface {
	elastic.Factory
	elastic.Adopter
	elastic.Watcher
}

// reopener tells the queue when an id stops being that of a node which it has closed. Ids recur,
// and a new node that the queue took for a retired one would never get a task.
type reopener struct {
	nodeSource
	queue *queue
}

// Create covers a closed node that ended by itself. The Scaler retires no node before its Create
// has returned, so this never reopens the node that was closed.
func (r reopener) Create(ctx context.Context, req elastic.Request) (elastic.Node, error) {
	node, err := r.nodeSource.Create(ctx, req)
	if err == nil {
		r.queue.reopen(node.ID)
	}
	return node, err
}

func (r reopener) Shutdown(ctx context.Context, id elastic.NodeID) error {
	err := r.nodeSource.Shutdown(ctx, id)
	if err == nil {
		r.queue.reopen(id)
	}
	return err
}
