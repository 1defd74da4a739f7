package elastictest

import (
	"context"
	"fmt"
	"time"

	"github.com/pool/pool/elastic"
)

// reporter is the part of a *testing.T that a check uses, so that a test can see one fail.
type reporter interface {
	Context() context.Context
	Helper()
	Fatalf(format string, args ...any)
	Skip(args ...any)
}

// queueTrial is one check's subject, with calls that fail the test.
type queueTrial struct {
	reporter
	QueueSubject
	// tasks and nodes count those that have been made.
	tasks, nodes int
}

// joinedWorker is a worker with its node.
type joinedWorker struct {
	QueueWorker
	elastic.Node
}

func (t *queueTrial) must(call string, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%s: %v", call, err)
	}
}

func (t *queueTrial) submit(cpu int) (task int) {
	t.Helper()
	t.tasks++
	t.must("Submit", t.Submit(t.tasks, elastic.Request{CPU: cpu}))
	return t.tasks
}

func (t *queueTrial) newNode(cpu int) elastic.Node {
	t.nodes++
	return elastic.Node{
		ID:        elastic.NodeID(fmt.Sprint("h1:", t.nodes)),
		Host:      "h1",
		State:     elastic.Running,
		Resources: elastic.Resources{CPU: cpu},
	}
}

// call does not wait for the node to be listed: a queue may turn a retired one away.
func (t *queueTrial) call(node elastic.Node) joinedWorker {
	t.Helper()
	worker, err := t.Join(node)
	t.must("Join", err)
	return joinedWorker{worker, node}
}

func (t *queueTrial) join(node elastic.Node) joinedWorker {
	t.Helper()
	w := t.call(node)
	t.await(fmt.Sprintf("Joined lists %s", node.ID), func(d elastic.Demand) bool {
		_, listed := d.Joined[node.ID]
		return listed
	})
	return w
}

func (t *queueTrial) kill(w joinedWorker) {
	t.Helper()
	w.Die()
	t.await(fmt.Sprintf("Joined no longer lists %s, whose worker died", w.ID), func(d elastic.Demand) bool {
		_, listed := d.Joined[w.ID]
		return !listed
	})
}

func (t *queueTrial) demand() elastic.Demand {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	demand, err := t.Queue.Demand(ctx)
	t.must("Demand", err)
	return demand
}

func (t *queueTrial) retire(id elastic.NodeID) error {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	return t.Queue.Retire(ctx, id)
}

func (t *queueTrial) take(w joinedWorker) (task int) {
	t.Helper()
	task, err := w.Take()
	t.must("Take", err)
	return task
}

// await polls, as a Queue tells of no change.
func (t *queueTrial) await(what string, holds func(elastic.Demand) bool) elastic.Demand {
	t.Helper()
	deadline := time.Now().Add(patience)
	for pause := time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		demand := t.demand()
		if holds(demand) {
			return demand
		}
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s; the last Demand was %+v", what, demand)
		}
		time.Sleep(pause)
	}
}

// gets waits until the worker has taken that task.
func (t *queueTrial) gets(w joinedWorker, want int) {
	t.Helper()
	t.await(fmt.Sprintf("%s gets task %d", w.ID, want), func(elastic.Demand) bool {
		task := t.take(w)
		if task != 0 && task != want {
			t.Fatalf("%s got task %d; want %d", w.ID, task, want)
		}
		return task == want
	})
}

func (t *queueTrial) finish(w joinedWorker, task int) {
	t.Helper()
	t.must("Finish", w.Finish(task))
	t.await(fmt.Sprintf("%s is no longer Busy", w.ID), func(d elastic.Demand) bool { return !d.Joined[w.ID].Busy })
}

// isPassedOver shows that a waiting task does not go to the worker, by seeing it go to a later one.
// It leaves no task, and no new worker that could take one.
func (t *queueTrial) isPassedOver(w joinedWorker, task, cpu int, why string) {
	t.Helper()
	refrains := func() {
		t.Helper()
		if taken := t.take(w); taken != 0 {
			t.Fatalf("%s got task %d, although %s", w.ID, taken, why)
		}
	}
	refrains()
	later := t.join(t.newNode(cpu))
	t.await(fmt.Sprintf("task %d goes to %s", task, later.ID), func(elastic.Demand) bool {
		refrains()
		return t.take(later) == task
	})
	t.finish(later, task)
	t.must("Retire of an idle node", t.retire(later.ID))
}
