package main

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"time"

	"github.com/pool/pool/deploy"
	"github.com/pool/pool/elastic"
	"github.com/pool/pool/sshpool"
)

const (
	// passwordVariable is the one that redis-cli reads.
	passwordVariable = "REDISCLI_AUTH" //nolint:gosec // It is a name.
	passwordSecret   = "redis"
)

func master(ctx context.Context, o options) error {
	password := os.Getenv(passwordVariable)
	q := newQueue("tcp", o.redis, password, o.silence)
	defer q.Close()
	if _, err := q.Demand(ctx); err != nil {
		return err
	}

	config, err := sshpool.LoadConfig(o.config)
	if err != nil {
		return err
	}
	config.Logger = slog.Default()
	pool, err := sshpool.New(config)
	if err != nil {
		return err
	}
	defer pool.Close()

	self, err := deploy.Self("-silence", o.silence.String())
	if err != nil {
		return err
	}
	self.Master, self.Tunnel = o.redis, true
	if password != "" {
		self.Secrets = []deploy.Secret{{Name: passwordSecret, Env: passwordVariable}}
	}
	factory := reopener{pool.Factory(self), q}
	err = elastic.NewScaler(factory, q, o.policy).Run(ctx)
	if ctx.Err() == nil {
		// Another master may have the nodes now. If not, their lease ends them.
		return err
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
	defer cancel()
	return elastic.ShutdownAll(ctx, factory)
}

// reopener tells the queue when an id stops being that of a node which it has closed. Ids recur,
// and a new node that the queue took for a retired one would never get a task.
type reopener struct {
	*sshpool.Factory
	queue *queue
}

// Create covers a closed node that ended by itself. The Scaler retires no node before its Create
// has returned, so this never reopens the node that was closed.
func (r reopener) Create(ctx context.Context, req elastic.Request) (elastic.Node, error) {
	node, err := r.Factory.Create(ctx, req)
	if err != nil {
		return node, err
	}
	if err := r.queue.reopen(ctx, node.ID); err != nil {
		// A Create that fails leaves no node. A task that this one has taken meanwhile is run again.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
		defer cancel()
		return elastic.Node{}, errors.Join(err, r.Factory.Shutdown(ctx, node.ID))
	}
	return node, nil
}

func (r reopener) Shutdown(ctx context.Context, id elastic.NodeID) error {
	if err := r.Factory.Shutdown(ctx, id); err != nil {
		return err
	}
	return r.queue.reopen(ctx, id)
}
