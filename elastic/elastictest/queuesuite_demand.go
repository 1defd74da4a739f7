package elastictest

import (
	"fmt"
	"slices"

	"github.com/pool/pool/elastic"
)

func checkTaskLife(t *queueTrial) {
	if d := t.demand(); len(d.Waiting) > 0 || len(d.Joined) > 0 {
		t.Fatalf("an empty queue's Demand is %+v", d)
	}
	task := t.submit(1)
	node := t.newNode(1)
	if d := t.demand(); len(d.Waiting) != 1 || !d.Waiting[0].FitsOn(node, elastic.Load{}) {
		t.Fatalf("with one task of one CPU, Waiting is %v", d.Waiting)
	}
	w := t.join(node)
	t.gets(w, task)
	if d := t.demand(); len(d.Waiting) > 0 || !d.Joined[w.ID].Busy {
		t.Fatalf("while the only task runs on %s, Demand is %+v", w.ID, d)
	}
	t.finish(w, task)
	d := t.demand()
	if _, listed := d.Joined[w.ID]; !listed || len(d.Waiting) > 0 {
		t.Fatalf("with %s idle and no task, Demand is %+v", w.ID, d)
	}
}

// The Scaler reads a Demand while the queue goes on.
func checkDemandIsACopy(t *queueTrial) {
	task := t.submit(1)
	first := t.demand()
	before := fmt.Sprintf("%+v", first)
	t.gets(t.join(t.newNode(1)), task)
	t.demand()
	if after := fmt.Sprintf("%+v", first); after != before {
		t.Fatalf("a Demand changed from %s to %s", before, after)
	}
}

// If the Scaler counts on room that the queue will not use, it starts no node for a task that waits.
func checkFree(t *queueTrial) {
	const cpu = 2
	for range cpu + 1 {
		t.submit(1)
	}
	w, taken := t.join(t.newNode(cpu)), 0
	t.await("every task that fits in what is Free has been handed out", func(d elastic.Demand) bool {
		if t.take(w) != 0 {
			taken++
			return false
		}
		fits := func(req elastic.Request) bool { return req.FitsOn(w.Node, d.Joined[w.ID]) }
		return taken+len(d.Waiting) == cpu+1 && !slices.ContainsFunc(d.Waiting, fits)
	})
	if taken > cpu {
		t.Fatalf("a node of %d CPUs got %d tasks at once", cpu, taken)
	}
}

func checkSizes(t *queueTrial) {
	if !t.Sized {
		t.Skip("all tasks are of one size")
	}
	large := t.submit(2)
	if d := t.demand(); len(d.Waiting) != 1 || d.Waiting[0].CPU != 2 {
		t.Fatalf("with one task of 2 CPUs, Waiting is %v", d.Waiting)
	}
	// The Scaler counts on the small node for the small task, whatever waits before that.
	small, w := t.submit(1), t.join(t.newNode(1))
	t.gets(w, small)
	t.finish(w, small)
	t.isPassedOver(w, large, 2, "it has too few CPUs")
}

func checkDeath(t *queueTrial) {
	task, w := t.submit(1), t.join(t.newNode(1))
	t.gets(w, task)
	t.kill(w)
	t.await("the dead worker's task waits again", func(d elastic.Demand) bool { return len(d.Waiting) == 1 })
	t.must("Retire of a node whose worker died", t.retire(w.ID))
	t.gets(t.join(t.newNode(1)), task)
}
