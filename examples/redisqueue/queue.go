package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/gomodule/redigo/redis"

	"github.com/pool/pool/elastic"
)

// mostWaiting bounds a Demand. It is more than any lab has CPUs.
const mostWaiting = 100_000

// queue is the list in Redis as an [elastic.Queue] and an [elastic.Cordoner]. A node runs one task at a time.
type queue struct {
	*redis.Pool
	// silence is how long a session lasts unless it is renewed, and so how long a call may take.
	silence time.Duration
}

func newQueue(network, address, password string, silence time.Duration) *queue {
	dial := func(ctx context.Context) (redis.Conn, error) {
		return redis.DialContext(ctx, network, address, redis.DialPassword(password))
	}
	return &queue{Pool: &redis.Pool{DialContext: dial, MaxIdle: 4}, silence: silence}
}

func (q *queue) run(ctx context.Context, script string, args ...any) (any, error) {
	ctx, cancel := context.WithTimeout(ctx, q.silence)
	defer cancel()
	conn, err := q.GetContext(ctx)
	if err != nil {
		return nil, fmt.Errorf("cannot reach Redis: %w", err)
	}
	defer conn.Close()
	return redis.NewScript(len(keys), prelude+script).DoContext(ctx, conn, slices.Concat(keys, args)...)
}

// Demand also gives back the tasks of workers that have fallen silent.
func (q *queue) Demand(ctx context.Context) (elastic.Demand, error) {
	var (
		waiting int
		rows    []any
		joined  []struct {
			Node   string
			Busy   bool
			IdleMS int64
		}
	)
	reply, err := redis.Values(q.run(ctx, demandScript))
	if err != nil {
		return elastic.Demand{}, err
	}
	if _, err := redis.Scan(reply, &waiting, &rows); err != nil {
		return elastic.Demand{}, err
	}
	if err := redis.ScanSlice(rows, &joined); err != nil {
		return elastic.Demand{}, err
	}
	demand := elastic.Demand{
		Waiting: slices.Repeat([]elastic.Request{{CPU: 1}}, min(waiting, mostWaiting)),
		Joined:  map[elastic.NodeID]elastic.Load{},
	}
	for _, row := range joined {
		load := elastic.Load{Busy: row.Busy}
		if row.IdleMS >= 0 {
			load.LastBusy = time.Now().Add(-time.Duration(row.IdleMS) * time.Millisecond)
		}
		demand.Joined[elastic.NodeID(row.Node)] = load
	}
	return demand, nil
}

func (q *queue) Retire(ctx context.Context, id elastic.NodeID) error {
	retired, err := redis.Bool(q.run(ctx, retireScript, id))
	if err == nil && !retired {
		return elastic.ErrBusy
	}
	return err
}

func (q *queue) Cordon(ctx context.Context, id elastic.NodeID) error {
	_, err := q.run(ctx, cordonScript, id)
	return err
}

// reopen is for an id whose node has ended. A host may give it to a later node.
func (q *queue) reopen(ctx context.Context, id elastic.NodeID) error {
	_, err := q.run(ctx, reopenScript, id)
	return err
}
