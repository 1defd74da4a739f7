package elastic_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/pool/pool/elastic"
	"github.com/pool/pool/elastic/elastictest"
)

func TestARequestWithNoRoomAtNodeSizeStartsAtItsOwn(t *testing.T) {
	onHosts(t, []elastictest.Host{{Name: "a", CPU: 5}}, func(w *world) {
		w.queue.submit(3, oneCPU, time.Hour)
		w.master(elastic.Policy{NodeSize: elastic.Request{CPU: 3}})
		w.pass(10 * time.Second)
		w.queue.submit(2, oneCPU, time.Hour)
		w.pass(2 * time.Second)
		assert.Equal(w, []int{3, 1, 1}, w.sizes(), "the second does not wait for a node that has shrunk")
	})
}

func TestNeitherTheFloorNorTheHostsOfNodeSizeAreGivenUpForLackOfRoom(t *testing.T) {
	inWorlds(t, func(w *world) {
		w.master(elastic.Policy{MinNodes: 3, NodeSize: elastic.Request{CPU: 3, Hosts: []string{"a"}}})
		w.pass(time.Minute)
		assert.Equal(w, []int{3, 3}, w.sizes())
		w.queue.submit(9, oneCPU, time.Hour)
		w.pass(time.Minute)
		assert.Equal(w, "aaaa", w.hosts())
	})
}

func TestScarcePlacesAreNotSpentOnNodesOfOneTask(t *testing.T) {
	onHosts(t, []elastictest.Host{{Name: "a", CPU: 4, Memory: 64}, {Name: "b", CPU: 48, Memory: 64}}, func(w *world) {
		w.master(elastic.Policy{MaxNodes: 4, NodeSize: elastic.Request{CPU: 16, Memory: 16}})
		w.silence("b")
		w.queue.submit(100, elastic.Request{CPU: 1, Memory: 1}, time.Hour)
		w.pass(20 * time.Second)
		assert.Equal(w, []int{4}, w.sizes())
		w.restore("b")
		w.pass(30 * time.Second)
		assert.Equal(w, []int{4, 16, 16, 16}, w.sizes())
	})
}

func TestASmallNodeGivesItsPlaceToOneOfFullSize(t *testing.T) {
	onHosts(t, []elastictest.Host{{Name: "b", CPU: 16}, {Name: "a", CPU: 1}}, func(w *world) {
		m := w.master(elastic.Policy{MaxNodes: 1, NodeSize: elastic.Request{CPU: 8}})
		w.silence("b")
		w.queue.submit(200, oneCPU, 30*time.Second)
		w.pass(20 * time.Second)
		w.restore("b")
		w.pass(4 * time.Minute)
		assert.Equal(w, []int{1}, w.sizes())
		w.pass(2 * time.Minute)
		assert.Equal(w, []int{8}, w.sizes())
		w.pass(10 * time.Minute)
		m.with(func() { assert.Len(w, m.stops, 1) })
	})
}

func TestASmallNodeKeepsAPlaceThatNothingWaitsFor(t *testing.T) {
	onHosts(t, []elastictest.Host{{Name: "b", CPU: 16}, {Name: "a", CPU: 1}}, func(w *world) {
		w.master(elastic.Policy{MaxNodes: 1, NodeSize: elastic.Request{CPU: 8}})
		w.silence("b")
		w.queue.submit(1, oneCPU, time.Hour)
		w.pass(10 * time.Minute)
		assert.Equal(w, []int{1}, w.sizes())
		w.queue.with(func() { assert.Empty(w, w.queue.closed) })
	})
}

func TestASmallNodeOfSeveralTasksIsNotCordonedBehindALongOne(t *testing.T) {
	onHosts(t, []elastictest.Host{{Name: "b", CPU: 16}, {Name: "a", CPU: 4}}, func(w *world) {
		w.master(elastic.Policy{MaxNodes: 1, NodeSize: elastic.Request{CPU: 16}})
		w.silence("b")
		w.queue.submit(1, oneCPU, 8*time.Hour)
		w.queue.submit(42, oneCPU, 30*time.Second)
		w.pass(8 * time.Minute)
		assert.Equal(w, 42, w.queue.finished())
	})
}
