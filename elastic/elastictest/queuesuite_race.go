package elastictest

import (
	"errors"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/pool/pool/elastic"
)

// rounds is how often two calls are raced.
const rounds = 120

// race runs both functions at once. From round to round it delays one or the other, by nothing up to
// some round trips on loopback, so that each may fall between two steps of the other.
func (t *queueTrial) race(round int, a, b func()) {
	defer t.contend()()
	if round%2 == 1 {
		a, b = b, a
	}
	var both sync.WaitGroup
	both.Go(a)
	both.Go(func() {
		for range 1<<(round/2%12) - 1 {
			runtime.Gosched()
		}
		b()
	})
	both.Wait()
}

// contend keeps the queue's lock in demand until stop is called. A call that lets go of it between
// two steps then has to wait for it again, which widens a gap of nanoseconds.
func (t *queueTrial) contend() (stop func()) {
	const readers, mostReads = 3, 20
	var (
		stopped atomic.Bool
		reading sync.WaitGroup
	)
	for range readers {
		reading.Go(func() {
			for n := 0; n < mostReads && !stopped.Load(); n++ {
				_, _ = t.Queue.Demand(t.Context()) // The check's own calls report a fault.
			}
		})
	}
	return func() {
		stopped.Store(true)
		reading.Wait()
	}
}

// handOut is a task being submitted, and a worker asking for it.
type handOut struct {
	task, taken int
	err         error
}

func (h *handOut) run(t *queueTrial, w joinedWorker) {
	if h.err = t.Submit(h.task, elastic.Request{CPU: 1}); h.err == nil {
		h.taken, h.err = w.Take()
	}
}

func (t *queueTrial) nextHandOut() *handOut {
	t.tasks++
	return &handOut{task: t.tasks}
}

func checkRetireRace(t *queueTrial) {
	for round := range rounds {
		w, h := t.join(t.newNode(1)), t.nextHandOut()
		var verdict error
		t.race(round, func() { verdict = t.retire(w.ID) }, func() { h.run(t, w) })
		t.must("handing out", h.err)
		switch {
		case errors.Is(verdict, elastic.ErrBusy):
			if h.taken == 0 {
				t.gets(w, h.task)
			}
			t.finish(w, h.task)
			t.must("Retire of an idle node", t.retire(w.ID))
		case verdict != nil:
			t.must("Retire", verdict)
		case h.taken != 0:
			t.Fatalf("%s got a task while Retire succeeded; the check and the change must be one step", w.ID)
		default:
			t.isPassedOver(w, h.task, 1, "Retire succeeded meanwhile; the check and the change must be one step")
		}
	}
}

// A task that is counted twice gets a node for nothing, and one that is missed may lose its node.
func checkDemandRace(t *queueTrial) {
	for round := range rounds {
		task, node := t.submit(1), t.newNode(1)
		var (
			demand               elastic.Demand
			worker               QueueWorker
			taken                int
			demandErr, workerErr error
		)
		t.race(round, func() { demand, demandErr = t.Queue.Demand(t.Context()) }, func() {
			if worker, workerErr = t.Join(node); workerErr == nil {
				taken, workerErr = worker.Take()
			}
		})
		t.must("Demand", demandErr)
		t.must("handing out", workerErr)
		if waits := len(demand.Waiting) > 0; waits == demand.Joined[node.ID].Busy {
			t.Fatalf("while the only task went to %s, Waiting was %v and its load %+v", node.ID, demand.Waiting, demand.Joined[node.ID])
		}
		w := joinedWorker{worker, node}
		if taken == 0 {
			t.gets(w, task)
		}
		t.finish(w, task)
		t.must("Retire of an idle node", t.retire(w.ID))
	}
}
