package elastic_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/pool/pool/elastic"
	"github.com/pool/pool/elastic/elastictest"
)

// fourCPUs makes two nodes fill a host.
var fourCPUs = elastic.Request{CPU: 4}

// inherit leaves n nodes of a master that has ended.
func (w *world) inherit(n int) {
	m := w.master(elastic.Policy{MinNodes: n, NodeSize: fourCPUs})
	w.pass(time.Minute)
	_ = m.quit()
}

func TestTheOlderOfTwoScalersIsSupersededAndTheNewerStartsNoDuplicate(t *testing.T) {
	inWorlds(t, func(w *world) {
		older := w.master(elastic.Policy{MinNodes: 3})
		w.pass(time.Minute)
		before := w.lab.Nodes()
		newer := w.master(elastic.Policy{MinNodes: 3})
		assert.ErrorIs(w, older.wait(), elastic.ErrSuperseded)
		w.pass(time.Hour)
		assert.Equal(w, before, w.lab.Nodes())
		assert.Zero(w, newer.created())
	})
}

func TestOutdatedNodesFinishTheirWorkAndAreReplaced(t *testing.T) {
	inWorlds(t, func(w *world) {
		w.inherit(2)
		w.queue.submit(1, fourCPUs, 10*time.Minute)
		w.lab.Upgrade()
		m := w.master(elastic.Policy{MinNodes: 2, MaxNodes: 2})
		w.pass(9 * time.Minute)
		assert.Equal(w, 1, m.created())
		w.pass(2 * time.Minute)
		assert.Equal(w, 2, m.created())
		assert.Equal(w, 1, w.queue.finished())
		assert.Equal(w, 3, w.logged("runs an older worker"), "one is cordoned, and both are stopped")
	})
}

func TestAPartitionShorterThanTheLeaseCostsNothing(t *testing.T) {
	inWorlds(t, func(w *world) {
		m := w.master(elastic.Policy{MinNodes: 2})
		w.pass(time.Minute)
		before := w.lab.Nodes()
		w.lab.Down("a")
		w.queue.with(func() { w.queue.deaf = true })
		w.pass(elastictest.Expiry - time.Second)
		w.lab.Up("a")
		w.pass(time.Minute)
		w.queue.with(func() { w.queue.deaf = false })
		w.pass(time.Hour)
		assert.Equal(w, before, w.lab.Nodes())
		assert.Equal(w, 2, m.created())
	})
}

func TestUnknownNodesAreReplacedOnceTheyMustHaveEnded(t *testing.T) {
	inWorlds(t, func(w *world) {
		w.master(elastic.Policy{MinNodes: 2, MaxNodes: 2})
		w.pass(time.Minute)
		w.lab.Down("a")
		w.pass(elastictest.Expiry - time.Millisecond)
		assert.Equal(w, "aa", w.hosts())
		w.pass(5 * time.Second)
		assert.Equal(w, "bb", w.hosts())
	})
}

func TestAStartWhoseOutcomeIsUnknownIsNotRepeated(t *testing.T) {
	inWorlds(t, func(w *world) {
		m := w.master(elastic.Policy{MinNodes: 1})
		w.lab.Down("a")
		w.pass(2 * time.Minute)
		w.lab.Down("b") // So no list is ever whole.
		w.lab.Up("a")
		w.pass(time.Minute)
		assert.Equal(w, 1, m.created())
		w.queue.with(func() { w.queue.minNodes = 2 })
		w.pass(10 * time.Second)
		assert.Equal(w, "aa", w.hosts(), "the lost start and its node count once")
	})
}

func TestARestartWaitsForASilentHostThatMayHoldNodes(t *testing.T) {
	inWorlds(t, func(w *world) {
		w.inherit(3)
		w.lab.Down("a")
		w.queue.with(func() { w.queue.deaf = true })
		m := w.master(elastic.Policy{MinNodes: 3, JoinTimeout: time.Hour})
		w.pass(elastictest.Expiry - time.Second)
		assert.Zero(w, m.created())
		assert.Equal(w, 1, w.logged("no answer from a"))
		w.pass(10 * time.Second)
		assert.Equal(w, "bbb", w.hosts())
	})
}

func TestTheWaitForASilentHostEndsWhenItAnswers(t *testing.T) {
	inWorlds(t, func(w *world) {
		w.inherit(3)
		w.lab.Down("a")
		m := w.master(elastic.Policy{MinNodes: 4})
		w.pass(time.Minute)
		w.lab.Up("a")
		w.pass(3 * time.Second)
		assert.Equal(w, 1, m.created())
	})
}

func TestAHostThatWasAlwaysDownDelaysAFirstMasterBriefly(t *testing.T) {
	inWorlds(t, func(w *world) {
		w.lab.Down("a")
		m := w.master(elastic.Policy{MinNodes: 1})
		w.pass(29 * time.Second)
		assert.Zero(w, m.created())
		w.pass(3 * time.Second)
		assert.Equal(w, "b", w.hosts())
	})
}

func TestNodesThatOnlyTheQueueCanSeeAreNotDuplicated(t *testing.T) {
	inWorlds(t, func(w *world) {
		w.inherit(2)
		w.lab.Down("a")
		m := w.master(elastic.Policy{MinNodes: 3, AdoptTimeout: -1})
		w.pass(time.Minute)
		assert.Equal(w, 1, m.created())
	})
}

func TestAStartThatWasAdoptedOutlivesItsMaster(t *testing.T) {
	inWorlds(t, func(w *world) {
		older := w.master(elastic.Policy{MinNodes: 1})
		newer := w.master(elastic.Policy{MinNodes: 1})
		assert.ErrorIs(w, older.wait(), elastic.ErrSuperseded)
		w.pass(time.Minute)
		assert.Equal(w, "a", w.hosts())
		assert.Zero(w, newer.created())
	})
}
