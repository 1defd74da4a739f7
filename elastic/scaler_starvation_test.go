package elastic_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pool/pool/elastic"
	"github.com/pool/pool/elastic/elastictest"
	"github.com/pool/pool/internal/bubble"
)

// calm asks the queue rarely, as these tests run for a long time.
const calm = 5 * time.Second

// flood keeps a few such tasks waiting for good, so that no node is ever idle.
func (q *taskQueue) flood(req elastic.Request) { q.with(func() { q.stream = &req }) }

// submitFirst submits a task, which the queue offers to a node before any other.
func (q *taskQueue) submitFirst(req elastic.Request) (began func() bool) {
	t := &task{req: req, length: time.Minute}
	q.with(func() { q.tasks = slices.Insert(q.tasks, 0, t) })
	return func() (began bool) {
		q.with(func() { began = !t.ends.IsZero() })
		return began
	}
}

func (q *taskQueue) cordons() (n int) {
	q.with(func() { n = q.cordoned })
	return n
}

func TestALargeRequestIsNotStarvedByAStreamOfSmallOnes(t *testing.T) {
	two := []elastictest.Host{smallHost, {Name: "b", CPU: 4}}
	for name, c := range map[string]struct {
		hosts  []elastictest.Host
		policy elastic.Policy
		// cordons is the most that it may cost.
		cordons int
	}{
		"they fill the lab":              {hosts: two, cordons: 4},
		"they fill MaxNodes":             {hosts: two, policy: elastic.Policy{MaxNodes: 2}, cordons: 1},
		"they fill both":                 {hosts: two, policy: elastic.Policy{MaxNodes: 8}, cordons: 5},
		"they are the floor":             {hosts: two, policy: elastic.Policy{MinNodes: 8}, cordons: 4},
		"they share nodes that could do": {hosts: two, policy: elastic.Policy{NodeSize: fourCPUs}, cordons: 1},
		"they share the only node":       {hosts: two, policy: elastic.Policy{NodeSize: fourCPUs, MaxNodes: 1}, cordons: 1},
		"they hold part of a large host": {hosts: []elastictest.Host{{Name: "a", CPU: 12}}, cordons: 4},
	} {
		t.Run(name, func(t *testing.T) {
			onHosts(t, c.hosts, func(w *world) {
				c.policy.Interval = calm
				w.queue.flood(oneCPU)
				w.master(c.policy)
				w.pass(time.Minute)
				began := w.queue.submitFirst(fourCPUs)
				w.pass(4*time.Minute + 50*time.Second)
				require.False(w, began())
				require.Zero(w, w.queue.cordons())
				w.pass(90 * time.Second)
				require.True(w, began(), w.transcript())
				w.pass(6 * time.Minute)
				assert.LessOrEqual(w, w.queue.cordons(), c.cordons)
			})
		})
	}
}

func TestSmallTasksThatNeverHaveToWaitAreSeenToPassALargeOne(t *testing.T) {
	onSmallHost(t, func(w *world) {
		w.queue.submit(1, oneCPU, 20*time.Second)
		w.master(elastic.Policy{NodeSize: fourCPUs, CordonAfter: time.Minute})
		w.pass(10 * time.Second)
		began := w.queue.submitFirst(fourCPUs)
		for range 20 {
			w.queue.submit(1, oneCPU, 7*time.Second)
			w.pass(5 * time.Second)
		}
		assert.True(w, began())
	})
}

func TestOtherHostsWorkOnWhileOneIsEmptied(t *testing.T) {
	onHosts(t, []elastictest.Host{smallHost, {Name: "b", CPU: 3}}, func(w *world) {
		w.queue.submit(1, oneCPU, 105*time.Second)
		m := w.master(elastic.Policy{CordonAfter: time.Minute})
		w.pass(7 * time.Second)
		w.queue.flood(oneCPU)
		w.pass(8 * time.Second)
		began := w.queue.submitFirst(fourCPUs)
		w.pass(80 * time.Second)
		assert.Equal(w, 1, m.reasons()[elastic.WaitMakingWay])
		for _, node := range m.scaler.Status().Nodes {
			switch node.Node.Host {
			case "a":
				assert.Equal(w, elastic.PhaseCordoned, node.Phase)
				assert.Equal(w, "it is in the way of a request for 4 CPUs", node.Reason)
			case "b":
				assert.Equal(w, elastic.PhaseBusy, node.Phase)
			}
		}
		assert.Equal(w, "aaaabbb", w.hosts(), "the empty nodes hold the room")
		w.pass(25 * time.Second)
		assert.True(w, began())
	})
}

func TestATaskThatNeverEndsNeitherBlocksTheLargeRequestNorIdlesItsHost(t *testing.T) {
	onHosts(t, []elastictest.Host{smallHost, {Name: "b", CPU: 4}}, func(w *world) {
		w.queue.submit(1, oneCPU, 1000*time.Hour)
		w.master(elastic.Policy{CordonAfter: time.Minute, Interval: calm})
		w.pass(7 * time.Second)
		w.queue.flood(oneCPU)
		w.pass(20 * time.Second)
		began := w.queue.submitFirst(fourCPUs)
		w.pass(6 * time.Minute)
		require.False(w, began())
		w.queue.with(func() {
			for _, node := range w.lab.Nodes() {
				assert.True(w, w.queue.load(node).Busy, node.ID)
			}
		})
		assert.Len(w, w.lab.Nodes(), 8)
		w.pass(4 * time.Minute)
		assert.True(w, began())
	})
}

func TestTasksLongerThanCordonAfterAreOutwaited(t *testing.T) {
	onSmallHost(t, func(w *world) {
		w.queue.streamLength = 3 * time.Minute
		w.queue.flood(oneCPU)
		w.master(elastic.Policy{CordonAfter: 30 * time.Second, Interval: calm})
		w.pass(20 * time.Second)
		began := w.queue.submitFirst(fourCPUs)
		w.pass(8 * time.Minute)
		assert.True(w, began(), w.transcript())
	})
}

func TestNothingIsCordonedInVain(t *testing.T) {
	for name, c := range map[string]struct {
		policy elastic.Policy
		work   func(q *taskQueue)
	}{
		"a backlog of one kind": {work: func(q *taskQueue) { q.submit(9, oneCPU, time.Hour) }},
		"a stream of one kind":  {policy: elastic.Policy{MaxNodes: 2}, work: func(q *taskQueue) { q.flood(oneCPU) }},
		"no host could hold it": {work: func(q *taskQueue) { q.flood(oneCPU); q.submitFirst(elastic.Request{CPU: 5}) }},
		"the policy forbids it": {policy: elastic.Policy{CordonAfter: -1}, work: func(q *taskQueue) { q.flood(oneCPU); q.submitFirst(fourCPUs) }},
		"no start is left":      {policy: elastic.Policy{MaxStarts: 4}, work: func(q *taskQueue) { q.flood(oneCPU); q.submitFirst(fourCPUs) }},
		"nothing passes it":     {work: func(q *taskQueue) { q.submitFirst(fourCPUs) }},
	} {
		t.Run(name, func(t *testing.T) {
			onSmallHost(t, func(w *world) {
				c.policy.Interval = calm
				w.queue.submit(1, oneCPU, time.Hour)
				w.master(c.policy)
				w.pass(10 * time.Second)
				c.work(w.queue)
				w.pass(12 * time.Minute)
				assert.Zero(w, w.queue.cordons())
			})
		})
	}
}

func TestAQueueThatCannotCordonKeepsItsNodesAtWork(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		w := worldOf(t, smallHost)
		w.queue.flood(oneCPU)
		scaler := elastic.NewScaler(w.lab.Factory(), struct{ elastic.Queue }{w.queue}, elastic.Policy{CordonAfter: time.Minute})
		go func() { _ = scaler.Run(t.Context()) }()
		w.pass(10 * time.Second)
		w.queue.submitFirst(fourCPUs)
		w.pass(90 * time.Second)
		assert.NotEqual(t, elastic.WaitMakingWay, scaler.Status().Waiting[0].Reason)
		assert.Equal(t, elastic.NodeID("a:4"), w.lab.Nodes()[3].ID)
	})
}

func TestNodesThatWereEmptiedForARequestGoBackToWorkWhenItIsWithdrawn(t *testing.T) {
	onSmallHost(t, func(w *world) {
		w.queue.submit(1, oneCPU, time.Hour)
		w.queue.flood(oneCPU)
		m := w.master(elastic.Policy{CordonAfter: time.Minute})
		w.pass(10 * time.Second)
		w.queue.submitFirst(fourCPUs)
		w.pass(80 * time.Second)
		require.Equal(w, 4, w.queue.cordons())
		w.queue.with(func() {
			w.queue.tasks = slices.DeleteFunc(w.queue.tasks, func(t *task) bool { return t.req.Equal(fourCPUs) })
		})
		w.pass(15 * time.Second)
		assert.Equal(w, []elastic.Phase{"cordoned", "busy", "busy", "busy"}, m.phases()[:4])
	})
}
