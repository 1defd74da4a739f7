package elastic_test

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/pool/pool/elastic"
	"github.com/pool/pool/elastic/elastictest"
)

type task struct {
	req    elastic.Request
	length time.Duration
	// node and ends are set while it runs.
	node elastic.NodeID
	ends time.Time
}

// taskQueue is a task master for the nodes of a Lab. Its workers join when their node is
// ready, and its tasks move on whenever it is called.
type taskQueue struct {
	lab *elastictest.Lab

	mu       sync.Mutex
	tasks    []*task
	done     int
	joined   []elastic.Node
	lastBusy map[elastic.NodeID]time.Time
	closed   map[elastic.NodeID]bool
	retired  []elastic.NodeID
	rejected []elastic.Request
	// The tests set these.
	deaf      bool
	err       error
	onRetire  func()
	anonymous bool
	minNodes  int
}

func (q *taskQueue) with(do func()) {
	q.mu.Lock()
	defer q.mu.Unlock()
	do()
	q.advance()
}

func (q *taskQueue) submit(n int, req elastic.Request, length time.Duration) {
	q.with(func() {
		for range n {
			q.tasks = append(q.tasks, &task{req: req, length: length})
		}
	})
}

func (q *taskQueue) finished() (n int) {
	q.with(func() { n = q.done })
	return n
}

func (q *taskQueue) advance() {
	q.joined = slices.DeleteFunc(q.lab.Nodes(), func(n elastic.Node) bool { return n.State != elastic.Running || q.deaf })
	q.tasks = slices.DeleteFunc(q.tasks, func(t *task) bool {
		if !slices.ContainsFunc(q.joined, func(n elastic.Node) bool { return n.ID == t.node }) {
			t.node = ""
		}
		if t.node == "" || time.Now().Before(t.ends) {
			return false
		}
		q.done, q.lastBusy[t.node] = q.done+1, time.Now()
		return true
	})
	for _, node := range q.joined {
		free := q.load(node).Free
		for _, t := range q.tasks {
			if need := max(t.req.CPU, 1); t.node == "" && !q.closed[node.ID] && need <= free.CPU {
				t.node, t.ends, free.CPU = node.ID, time.Now().Add(t.length), free.CPU-need
			}
		}
	}
}

func (q *taskQueue) load(node elastic.Node) elastic.Load {
	load := elastic.Load{Free: node.Resources, LastBusy: q.lastBusy[node.ID]}
	for _, t := range q.tasks {
		if t.node == node.ID {
			load.Busy, load.Free.CPU = true, load.Free.CPU-max(t.req.CPU, 1)
		}
	}
	return load
}

func (q *taskQueue) Demand(context.Context) (elastic.Demand, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.advance()
	demand := elastic.Demand{Joined: map[elastic.NodeID]elastic.Load{}, MinNodes: q.minNodes, Anonymous: q.anonymous}
	for _, node := range q.joined {
		demand.Joined[node.ID] = q.load(node)
	}
	for _, t := range q.tasks {
		if t.node == "" {
			demand.Waiting = append(demand.Waiting, t.req)
		}
	}
	return demand, q.err
}

func (q *taskQueue) Retire(_ context.Context, id elastic.NodeID) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.onRetire != nil {
		q.onRetire()
	}
	if q.advance(); q.load(elastic.Node{ID: id}).Busy {
		return elastic.ErrBusy
	}
	q.closed[id], q.retired = true, append(q.retired, id)
	return nil
}

func (q *taskQueue) Cordon(_ context.Context, id elastic.NodeID) error {
	q.with(func() { q.closed[id] = true })
	return nil
}

func (q *taskQueue) Reject(_ context.Context, req elastic.Request, _ error) {
	q.with(func() { q.rejected = append(q.rejected, req) })
}

// spy records the calls to a Factory, and can fail its Shutdowns.
type spy struct {
	*elastictest.Factory
	t     *testing.T
	queue *taskQueue

	mu             sync.Mutex
	creates, stops []time.Time
	lists          int
	shutdownErr    error
	// lag is how old a list is when it arrives.
	lag time.Duration
}

func (s *spy) with(do func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	do()
}

func (s *spy) created() (n int) {
	s.with(func() { n = len(s.creates) })
	return n
}

func (s *spy) Create(ctx context.Context, req elastic.Request) (elastic.Node, error) {
	s.with(func() { s.creates = append(s.creates, time.Now()) })
	return s.Factory.Create(ctx, req)
}

func (s *spy) Nodes(ctx context.Context) ([]elastic.Node, error) {
	var lag time.Duration
	s.with(func() { s.lists, lag = s.lists+1, s.lag })
	nodes, err := s.Factory.Nodes(ctx)
	select {
	case <-time.After(lag):
	case <-ctx.Done():
	}
	return nodes, err
}

func (s *spy) Shutdown(ctx context.Context, id elastic.NodeID) (err error) {
	s.queue.with(func() { assert.Contains(s.t, s.queue.retired, id, "a node is retired before it is shut down") })
	if s.with(func() { s.stops, err = append(s.stops, time.Now()), s.shutdownErr }); err != nil {
		return err
	}
	return s.Factory.Shutdown(ctx, id)
}

// world is two hosts of 8 CPUs whose nodes take 5 seconds to start, and a queue.
type world struct {
	*testing.T
	lab   *elastictest.Lab
	queue *taskQueue
	// polled hides that the factory is a Watcher.
	polled bool

	mu  sync.Mutex
	log strings.Builder
}

func newWorld(t *testing.T) *world {
	lab := elastictest.NewLab(elastictest.Host{Name: "a", CPU: 8}, elastictest.Host{Name: "b", CPU: 8})
	lab.SetStartDelay(5 * time.Second)
	return &world{T: t, lab: lab, queue: &taskQueue{lab: lab, lastBusy: map[elastic.NodeID]time.Time{}, closed: map[elastic.NodeID]bool{}}}
}

// inWorlds runs a test on the fake clock, with a Factory that is watched and one that is polled.
func inWorlds(t *testing.T, test func(w *world)) {
	for _, name := range []string{"watched", "polled"} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				w := newWorld(t)
				w.polled = name == "polled"
				test(w)
			})
		})
	}
}

func (w *world) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.log.Write(p)
}

func (w *world) logged(text string) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return strings.Count(w.log.String(), text)
}

// pass moves the fake clock.
func (*world) pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (w *world) hosts() (hosts string) {
	for _, node := range w.lab.Nodes() {
		hosts += node.Host
	}
	return hosts
}

// master is a running Scaler with a Factory of its own.
type master struct {
	*spy
	scaler *elastic.Scaler
	cancel context.CancelFunc
	wait   func() error
}

func (w *world) master(policy elastic.Policy) *master {
	m := &master{spy: &spy{Factory: w.lab.Factory(), t: w.T, queue: w.queue}}
	var f elastic.Factory = m.spy
	if w.polled {
		f = struct {
			elastic.Factory
			elastic.Adopter
		}{m.spy, m.spy}
	}
	policy.Logger = slog.New(slog.NewTextHandler(w, nil))
	ctx, cancel := context.WithCancel(w.Context())
	result := make(chan error, 1)
	m.scaler, m.cancel, m.wait = elastic.NewScaler(f, w.queue, policy), cancel, sync.OnceValue(func() error { return <-result })
	go func() { result <- m.scaler.Run(ctx) }()
	w.Cleanup(func() { _ = m.wait() })
	synctest.Wait()
	return m
}

func (m *master) quit() error {
	m.cancel()
	return m.wait()
}
