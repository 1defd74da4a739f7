package main

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/pool/pool/elastic"
)

// queue hands out tasks of one CPU each. It is an [elastic.Queue] and an [elastic.Cordoner].
type queue struct {
	mu      sync.Mutex
	waiting []task
	// workers are oldest first. Filling them in that order lets the youngest fall idle.
	workers []*worker
	// closed nodes get no more tasks, even if they call again, until their id is another node's.
	closed map[elastic.NodeID]bool
}

// worker is one connection from a node.
type worker struct {
	hello
	// assigned has room for a task on each CPU, so that sending never blocks.
	assigned chan task
	running  map[int]task
	lastBusy time.Time
}

// change runs do under the lock, and then hands out what can be.
func (q *queue) change(do func()) {
	q.mu.Lock()
	defer q.mu.Unlock()
	do()
	for _, w := range q.workers {
		for len(q.waiting) > 0 && len(w.running) < w.CPU && !q.closed[w.Node] {
			t := q.waiting[0]
			q.waiting, w.running[t.Line] = q.waiting[1:], t
			w.assigned <- t
		}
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
	demand := elastic.Demand{Waiting: slices.Repeat([]elastic.Request{{CPU: 1}}, len(q.waiting)), Joined: map[elastic.NodeID]elastic.Load{}}
	for _, w := range q.workers {
		demand.Joined[w.Node] = elastic.Load{Busy: len(w.running) > 0, Free: elastic.Resources{CPU: w.CPU - len(w.running)}, LastBusy: w.lastBusy}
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

// reopen is for an id whose node has ended. A host may give it to a later node.
func (q *queue) reopen(id elastic.NodeID) { q.change(func() { delete(q.closed, id) }) }
