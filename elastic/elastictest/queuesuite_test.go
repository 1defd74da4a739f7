package elastictest

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/pool/pool/elastic"
	"github.com/pool/pool/internal/bubble"
)

type flaw string

type pulledTask struct {
	number int
	req    elastic.Request
}

// pullQueue is a queue that workers pull from, with at most one flaw.
type pullQueue struct {
	flaw flaw

	mu      sync.Mutex
	waiting []pulledTask
	workers map[elastic.NodeID]*pullWorker
	closed  map[elastic.NodeID]bool
	joined  map[elastic.NodeID]elastic.Load
}

type pullWorker struct {
	*pullQueue
	node    elastic.Node
	running []pulledTask
}

func pullSubject(f flaw) QueueSubject {
	q := &pullQueue{flaw: f, workers: map[elastic.NodeID]*pullWorker{}, closed: map[elastic.NodeID]bool{}}
	return QueueSubject{Queue: q, Submit: q.submit, Join: q.join, Sized: true, Forget: q.forget}
}

func (q *pullQueue) lock() func() {
	q.mu.Lock()
	return q.mu.Unlock
}

// gapIf lets go of the lock for as long as a round trip to a store would take.
func (q *pullQueue) gapIf(f flaw) {
	if q.flaw == f {
		q.mu.Unlock()
		time.Sleep(time.Millisecond)
		q.mu.Lock()
	}
}

func (q *pullQueue) submit(number int, req elastic.Request) error {
	defer q.lock()()
	q.waiting = append(q.waiting, pulledTask{number, req})
	return nil
}

func (q *pullQueue) join(node elastic.Node) (QueueWorker, error) {
	defer q.lock()()
	if q.flaw == "joining reopens a node" {
		delete(q.closed, node.ID)
	}
	q.workers[node.ID] = &pullWorker{pullQueue: q, node: node}
	return q.workers[node.ID], nil
}

func (q *pullQueue) forget(id elastic.NodeID) error {
	defer q.lock()()
	q.closed[id] = q.flaw == "an id is retired for ever"
	return nil
}

func (q *pullQueue) Demand(context.Context) (elastic.Demand, error) {
	defer q.lock()()
	if q.joined == nil || q.flaw != "Demand reuses its map" {
		q.joined = map[elastic.NodeID]elastic.Load{}
	}
	demand := elastic.Demand{Joined: q.joined}
	clear(demand.Joined)
	for _, t := range q.waiting {
		demand.Waiting = append(demand.Waiting, t.req)
	}
	q.gapIf("Demand reads twice")
	for id, w := range q.workers {
		load := elastic.Load{Busy: len(w.running) > 0, Free: w.free()}
		if q.flaw == "Free is overstated" {
			load.Free = w.node.Resources
		}
		if load.Busy && q.flaw == "running tasks still wait" {
			demand.Waiting = append(demand.Waiting, w.running[0].req)
		}
		demand.Joined[id] = load
	}
	return demand, nil
}

func (q *pullQueue) Retire(_ context.Context, id elastic.NodeID) error {
	defer q.lock()()
	switch w := q.workers[id]; {
	case w == nil && q.flaw == "Retire ignores a stranger":
		return nil
	case w == nil || len(w.running) == 0 || q.flaw == "Retire takes busy nodes":
	case q.flaw == "busy is not ErrBusy":
		return errors.New("busy")
	default:
		q.closed[id] = q.closed[id] || q.flaw == "a refusal closes the node"
		return elastic.ErrBusy
	}
	q.gapIf("Retire checks, then changes")
	q.closed[id] = q.flaw != "Retire changes nothing"
	return nil
}

func (q *pullQueue) Cordon(_ context.Context, id elastic.NodeID) error {
	defer q.lock()()
	q.closed[id] = q.flaw != "Cordon changes nothing"
	return nil
}

func (w *pullWorker) free() elastic.Resources {
	free := w.node.Resources
	for _, t := range w.running {
		free = free.Without(t.req)
	}
	return free
}

func (w *pullWorker) Take() (int, error) {
	defer w.lock()()
	if w.closed[w.node.ID] {
		return 0, nil
	}
	w.gapIf("Take checks, then takes")
	at := slices.IndexFunc(w.waiting, func(t pulledTask) bool { return t.req.Fits(w.free()) || w.flaw == "sizes are ignored" })
	if at < 0 || (at > 0 && w.flaw == "the first in line blocks the rest") {
		return 0, nil
	}
	t := w.waiting[at]
	w.waiting, w.running = slices.Delete(w.waiting, at, at+1), append(w.running, t)
	return t.number, nil
}

func (w *pullWorker) Finish(number int) error {
	defer w.lock()()
	w.running = slices.DeleteFunc(w.running, func(t pulledTask) bool { return t.number == number })
	return nil
}

func (w *pullWorker) Die() {
	defer w.lock()()
	if w.flaw != "a task dies with its worker" {
		w.waiting = append(w.running, w.waiting...)
	}
	if w.flaw != "the dead stay joined" {
		delete(w.workers, w.node.ID)
	}
}

func TestASoundQueuePasses(t *testing.T) {
	RunQueue(t, func(*testing.T) QueueSubject { return pullSubject("") })
}

// verdict keeps a check's failure to itself.
type verdict struct {
	*testing.T
	failure string
}

func (v *verdict) Fatalf(format string, args ...any) {
	v.failure = fmt.Sprintf(format, args...)
	runtime.Goexit()
}

func TestEachUsualFlawFailsACheck(t *testing.T) {
	for f, want := range map[flaw]struct {
		check   func(*queueTrial)
		failure string
	}{
		"Retire checks, then changes":       {checkRetireRace, "must be one step"},
		"Take checks, then takes":           {checkRetireRace, "must be one step"},
		"Retire takes busy nodes":           {checkBusy, "want ErrBusy"},
		"busy is not ErrBusy":               {checkBusy, "want ErrBusy"},
		"a refusal closes the node":         {checkBusy, "gets task 2"},
		"Retire changes nothing":            {checkRetired, "although it was retired"},
		"Retire ignores a stranger":         {checkRetiredEarly, "before it joined"},
		"joining reopens a node":            {checkRetiredEarly, "before it joined"},
		"an id is retired for ever":         {checkRecurrence, "gets task 1"},
		"Cordon changes nothing":            {checkCordon, "although it was cordoned"},
		"Demand reads twice":                {checkDemandRace, "while the only task went to"},
		"Demand reuses its map":             {checkDemandIsACopy, "a Demand changed"},
		"running tasks still wait":          {checkTaskLife, "while the only task runs"},
		"Free is overstated":                {checkFree, "what is Free"},
		"sizes are ignored":                 {checkSizes, "got task 1; want 2"},
		"the first in line blocks the rest": {checkSizes, "gets task 2"},
		"a task dies with its worker":       {checkDeath, "waits again"},
		"the dead stay joined":              {checkDeath, "no longer lists"},
	} {
		t.Run(string(f), func(t *testing.T) {
			bubble.Test(t, func(t *testing.T) {
				v := &verdict{T: t}
				var checking sync.WaitGroup
				checking.Go(func() { want.check(&queueTrial{reporter: v, QueueSubject: pullSubject(f)}) })
				checking.Wait()
				assert.Contains(t, v.failure, want.failure)
			})
		})
	}
}
