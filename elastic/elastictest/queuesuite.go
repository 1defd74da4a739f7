package elastictest

import (
	"testing"

	"github.com/pool/pool/elastic"
)

// QueueSubject is what [RunQueue] tests: a Queue that reports Waiting and Joined, and the means to
// play its users and its workers. Its functions may be called from any goroutine.
type QueueSubject struct {
	Queue elastic.Queue
	// Submit adds a task, and returns once the queue has it. Tasks are numbered from 1.
	Submit func(task int, req elastic.Request) error
	// Join has a worker on that node call in.
	Join func(node elastic.Node) (QueueWorker, error)

	// Sized is set if tasks may ask for several CPUs. Otherwise each asks for one.
	Sized bool
	// Forget, unless nil, tells the queue that the node with that id has ended, so that the id may recur.
	Forget func(id elastic.NodeID) error
}

// QueueWorker is a worker that does only what the suite tells it to. It is used by one goroutine at
// a time, and must count as alive until Die is called or the test ends.
type QueueWorker interface {
	// Take pulls a task, or collects one that the queue has pushed. It does not wait: if there is
	// none for this worker now, it returns 0.
	Take() (task int, err error)
	// Finish reports a task that it has taken as done.
	Finish(task int) error
	// Die ends the worker as a crash would. The queue may take a while to notice.
	Die()
}

// RunQueue checks that a Queue keeps the contract of package elastic, and that of
// [elastic.Cordoner] if it is one. For each check it calls open, which returns an empty queue.
// The checks that race two calls are repeated, but cannot prove that there is no race.
func RunQueue(t *testing.T, open func(t *testing.T) QueueSubject) {
	t.Helper()
	for _, check := range queueChecks() {
		t.Run(check.name, func(t *testing.T) { check.run(&queueTrial{reporter: t, QueueSubject: open(t)}) })
	}
}

type queueCheck struct {
	name string
	run  func(*queueTrial)
}

func queueChecks() []queueCheck {
	return []queueCheck{
		{"a task waits, runs and is done", checkTaskLife},
		{"a Demand does not change once it is returned", checkDemandIsACopy},
		{"a task is never both waiting and on a node, nor neither", checkDemandRace},
		{"what is Free is what is handed out", checkFree},
		{"a task goes only to a node that it fits", checkSizes},
		{"the task of a dead worker waits again", checkDeath},
		{"a busy node is not retired, and works on", checkBusy},
		{"a retired node gets no task", checkRetired},
		{"a node stays retired if it joins later, or again", checkRetiredEarly},
		{"Retire and handing out are one step", checkRetireRace},
		{"a cordoned node finishes its task and gets no other", checkCordon},
		{"a new node is not retired because its id was", checkRecurrence},
	}
}
