package main

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/pool/pool/elastic"
)

// queue gives each worker the oldest tasks that fit on it, by the Scaler's own arithmetic. It is an
// [elastic.Queue], an [elastic.Cordoner] and an [elastic.Rejecter].
type queue struct {
	// rejected gets a result for each task that can never run.
	rejected chan<- result

	mu      sync.Mutex
	waiting []task
	// workers are oldest first. Filling them in that order lets the youngest fall idle.
	workers []*worker
	// closed nodes get no more tasks, even if they call again, until their id is another node's.
	closed map[elastic.NodeID]bool
}

func newQueue(rejected chan<- result) *queue {
	return &queue{rejected: rejected, closed: map[elastic.NodeID]bool{}}
}

// worker is one connection from a node.
type worker struct {
	hello
	// assigned has room for a task on each CPU, so that sending never blocks.
	assigned chan task
	running  map[int]task
	lastBusy time.Time
}

func (w *worker) free() elastic.Resources {
	free := elastic.Resources{CPU: w.CPU}
	for _, t := range w.running {
		free = free.Without(t.request)
	}
	return free
}

// change runs do under the lock, and then hands out what can be.
func (q *queue) change(do func()) {
	q.mu.Lock()
	defer q.mu.Unlock()
	do()
	for _, w := range q.workers {
		if !q.closed[w.Node] {
			q.fill(w)
		}
	}
}

func (q *queue) fill(w *worker) {
	for free := w.free(); free.CPU > 0; free = w.free() {
		at := slices.IndexFunc(q.waiting, func(t task) bool { return t.request.Fits(free) })
		if at < 0 {
			return
		}
		t := q.waiting[at]
		q.waiting = slices.Delete(q.waiting, at, at+1)
		w.running[t.Line] = t
		w.assigned <- t
	}
}

func (q *queue) add(t task) { q.change(func() { q.waiting = append(q.waiting, t) }) }

func (q *queue) join(h hello) *worker {
	w := &worker{hello: h, assigned: make(chan task, h.CPU), running: map[int]task{}}
	q.change(func() { q.workers = append(q.workers, w) })
	return w
}

func (q *queue) finish(w *worker, line int) {
	q.change(func() {
		delete(w.running, line)
		w.lastBusy = time.Now()
	})
}

// leave puts the worker's tasks back at the front.
func (q *queue) leave(w *worker) {
	q.change(func() {
		q.workers = slices.DeleteFunc(q.workers, func(other *worker) bool { return other == w })
		q.waiting = append(slices.Collect(maps.Values(w.running)), q.waiting...)
		close(w.assigned)
	})
}

func (q *queue) Demand(context.Context) (elastic.Demand, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	demand := elastic.Demand{Joined: map[elastic.NodeID]elastic.Load{}}
	for _, t := range q.waiting {
		demand.Waiting = append(demand.Waiting, t.request)
	}
	for _, w := range q.workers {
		demand.Joined[w.Node] = elastic.Load{Busy: len(w.running) > 0, Free: w.free(), LastBusy: w.lastBusy}
	}
	return demand, nil
}

func (q *queue) Retire(_ context.Context, id elastic.NodeID) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	if slices.ContainsFunc(q.workers, func(w *worker) bool { return w.Node == id && len(w.running) > 0 }) {
		return elastic.ErrBusy
	}
	q.closed[id] = true
	return nil
}

func (q *queue) Cordon(_ context.Context, id elastic.NodeID) error {
	q.change(func() { q.closed[id] = true })
	return nil
}

// Reject fails every waiting task with that request.
func (q *queue) Reject(ctx context.Context, req elastic.Request, cause error) {
	var failed, kept []task
	q.change(func() {
		for _, t := range q.waiting {
			if t.request.Equal(req) {
				failed = append(failed, t)
			} else {
				kept = append(kept, t)
			}
		}
		q.waiting = kept
	})
	for _, t := range failed {
		select {
		case q.rejected <- result{Line: t.Line, Error: cause.Error()}:
		case <-ctx.Done():
		}
	}
}

// reopen is for an id whose node has ended. A host may give it to a later node.
func (q *queue) reopen(id elastic.NodeID) { q.change(func() { delete(q.closed, id) }) }
