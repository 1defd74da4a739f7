package elastictest

import (
	"errors"

	"github.com/pool/pool/elastic"
)

func (t *queueTrial) refusesToRetire(w joinedWorker) {
	t.Helper()
	if err := t.retire(w.ID); !errors.Is(err, elastic.ErrBusy) {
		t.Fatalf("Retire of %s, which has a task, returned %v; want ErrBusy", w.ID, err)
	}
}

func checkBusy(t *queueTrial) {
	task, w := t.submit(1), t.join(t.newNode(1))
	t.gets(w, task)
	t.refusesToRetire(w)
	t.finish(w, task)
	t.gets(w, t.submit(1))
}

func checkRetired(t *queueTrial) {
	w := t.join(t.newNode(1))
	t.must("Retire of an idle node", t.retire(w.ID))
	// A Scaler that restarts, or that lost the first answer, asks again.
	t.must("a second Retire", t.retire(w.ID))
	t.isPassedOver(w, t.submit(1), 1, "it was retired")
}

func checkRetiredEarly(t *queueTrial) {
	node := t.newNode(1)
	t.must("Retire of a node that has not joined", t.retire(node.ID))
	t.isPassedOver(t.call(node), t.submit(1), 1, "it was retired before it joined")

	w := t.join(t.newNode(1))
	t.must("Retire of an idle node", t.retire(w.ID))
	t.kill(w)
	t.isPassedOver(t.call(w.Node), t.submit(1), 1, "it was retired before it joined again")
}

func checkCordon(t *queueTrial) {
	cordoner, ok := t.Queue.(elastic.Cordoner)
	if !ok {
		t.Skip("the queue is no Cordoner")
	}
	task, w := t.submit(1), t.join(t.newNode(2))
	t.gets(w, task)
	t.must("Cordon", cordoner.Cordon(t.Context(), w.ID))
	if d := t.demand(); !d.Joined[w.ID].Busy || len(d.Waiting) > 0 {
		t.Fatalf("while the only task runs on %s, which is cordoned, Demand is %+v", w.ID, d)
	}
	t.refusesToRetire(w)
	t.isPassedOver(w, t.submit(1), 1, "it was cordoned")
	t.finish(w, task)
	t.isPassedOver(w, t.submit(1), 1, "it was cordoned")
	t.must("Retire of a cordoned node that is idle", t.retire(w.ID))
}

func checkRecurrence(t *queueTrial) {
	if t.Forget == nil {
		t.Skip("the subject has no Forget")
	}
	w := t.join(t.newNode(1))
	t.must("Retire of an idle node", t.retire(w.ID))
	t.kill(w)
	t.must("Forget", t.Forget(w.ID))
	t.gets(t.join(w.Node), t.submit(1))
}
