package elastic_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/pool/pool/elastic"
	"github.com/pool/pool/elastic/elastictest"
)

func TestAnUnknownNodeTakesNoNewDemand(t *testing.T) {
	inWorlds(t, func(w *world) {
		w.master(elastic.Policy{MinNodes: 1})
		w.pass(10 * time.Second)
		w.silence("a")
		w.queue.submit(1, oneCPU, time.Second)
		w.pass(10 * time.Second)
		assert.Equal(w, 1, w.queue.finished())
	})
}

func TestATaskDoesNotWaitForAStartWhoseOutcomeIsUnknown(t *testing.T) {
	inWorlds(t, func(w *world) {
		w.queue.submit(1, oneCPU, time.Second)
		w.master(elastic.Policy{})
		w.silence("a")
		w.pass(15 * time.Second)
		assert.Equal(w, 1, w.queue.finished())
	})
}

func TestARiseInACountIsNotLeftToAnUnknownNode(t *testing.T) {
	inWorlds(t, func(w *world) {
		w.queue.deaf, w.queue.anonymous = true, true
		w.master(elastic.Policy{MinNodes: 1})
		w.pass(10 * time.Second)
		w.silence("a")
		w.queue.with(func() { w.queue.minNodes = 1 })
		w.pass(10 * time.Second)
		assert.Equal(w, "ab", w.hosts())
	})
}

func TestAnUnknownNodeThatWasCountedStillCounts(t *testing.T) {
	inWorlds(t, func(w *world) {
		w.queue.deaf, w.queue.anonymous, w.queue.minNodes = true, true, 1
		w.master(elastic.Policy{})
		w.pass(10 * time.Second)
		w.silence("a")
		w.pass(elastictest.Expiry - time.Second)
		assert.Equal(w, "a", w.hosts())
	})
}

func TestAnUnknownNodeHoldsTheLastPlaceUntilItsExpiry(t *testing.T) {
	inWorlds(t, func(w *world) {
		w.master(elastic.Policy{MinNodes: 1, MaxNodes: 1})
		w.pass(10 * time.Second)
		w.silence("a")
		w.queue.submit(1, oneCPU, time.Hour)
		w.pass(elastictest.Expiry - time.Second)
		assert.Equal(w, "a", w.hosts())
		w.pass(5 * time.Second)
		assert.Equal(w, "b", w.hosts())
	})
}
