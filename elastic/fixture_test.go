package elastic_test

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pool/pool/elastic"
	"github.com/pool/pool/elastic/elastictest"
	"github.com/pool/pool/internal/bubble"
)

type task struct {
	req      elastic.Request
	length   time.Duration
	streamed bool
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
	begun    int
	done     int
	joined   []elastic.Node
	lastBusy map[elastic.NodeID]time.Time
	closed   map[elastic.NodeID]bool
	retired  []elastic.NodeID
	rejected []elastic.Request
	cordoned int
	// The tests set these.
	deaf bool
	// cutOff holds the hosts whose workers cannot reach the queue.
	cutOff    map[string]bool
	err       error
	onRetire  func()
	anonymous bool
	minNodes  int
	// stream, unless nil, is a request of which some always wait. Its tasks take streamLength and 7 to 13 seconds.
	stream       *elastic.Request
	streamLength time.Duration
	streamed     int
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
	q.joined = slices.DeleteFunc(q.lab.Nodes(), func(n elastic.Node) bool { return n.State != elastic.Running || q.deaf || q.cutOff[n.Host] })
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
			if t.node == "" && !q.closed[node.ID] && holds(free, t.req) {
				t.node, t.ends = node.ID, time.Now().Add(t.length)
				free = without(free, t.req)
				q.begun++
			}
		}
	}
	q.topUp()
}

func (q *taskQueue) topUp() {
	if q.stream == nil {
		return
	}
	lacking := 12
	for _, t := range q.tasks {
		if t.streamed && t.node == "" {
			lacking--
		}
	}
	for range lacking {
		q.streamed++
		length := q.streamLength + time.Duration(7+q.streamed*5%7)*time.Second
		q.tasks = append(q.tasks, &task{req: *q.stream, length: length, streamed: true})
	}
}

func holds(free elastic.Resources, req elastic.Request) bool {
	return req.Validate() == nil && max(req.CPU, 1) <= free.CPU && req.Memory <= free.Memory && req.GPU <= len(free.GPUs)
}

func without(free elastic.Resources, req elastic.Request) elastic.Resources {
	free.CPU -= max(req.CPU, 1)
	free.Memory -= req.Memory
	free.GPUs = free.GPUs[req.GPU:]
	return free
}

func (q *taskQueue) load(node elastic.Node) elastic.Load {
	load := elastic.Load{Free: node.Resources, LastBusy: q.lastBusy[node.ID]}
	for _, t := range q.tasks {
		if t.node == node.ID {
			load.Busy, load.Free = true, without(load.Free, t.req)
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
	q.advance()
	if slices.ContainsFunc(q.tasks, func(t *task) bool { return t.node == id }) {
		return elastic.ErrBusy
	}
	q.closed[id], q.retired = true, append(q.retired, id)
	return nil
}

func (q *taskQueue) Cordon(_ context.Context, id elastic.NodeID) error {
	q.with(func() { q.closed[id], q.cordoned = true, q.cordoned+1 })
	return nil
}

func (q *taskQueue) Reject(_ context.Context, req elastic.Request, _ error) {
	q.with(func() { q.rejected = append(q.rejected, req) })
}

// spy records the calls to a Factory, and can fail its Shutdowns.
type spy struct {
	*elastictest.Factory
	t     assert.TestingT
	queue *taskQueue
	// terse leaves a refusal with nothing but its kind, as a Factory of a third party may.
	terse bool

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
	node, err := s.Factory.Create(ctx, req)
	if s.terse && errors.Is(err, elastic.ErrNoCapacity) {
		err = elastic.ErrNoCapacity
	}
	return node, err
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

// tester is what a *testing.T and a *rapid.T have in common.
type tester interface {
	require.TestingT
	Context() context.Context
	Cleanup(func())
}

// world is hosts whose nodes take 5 seconds to start, and a queue.
type world struct {
	tester
	lab   *elastictest.Lab
	queue *taskQueue
	// polled hides that the factory is a Watcher.
	polled bool
	// terse is that of each master's spy.
	terse bool

	mu  sync.Mutex
	log strings.Builder
}

// newWorld has two hosts of 8 CPUs.
func newWorld(t tester) *world {
	return worldOf(t, elastictest.Host{Name: "a", CPU: 8}, elastictest.Host{Name: "b", CPU: 8})
}

func worldOf(t tester, hosts ...elastictest.Host) *world {
	lab := elastictest.NewLab(hosts...)
	lab.SetStartDelay(5 * time.Second)
	queue := &taskQueue{
		lab:      lab,
		lastBusy: map[elastic.NodeID]time.Time{},
		closed:   map[elastic.NodeID]bool{},
		cutOff:   map[string]bool{},
	}
	return &world{tester: t, lab: lab, queue: queue}
}

// silence cuts a host off from the masters, and its workers from the queue.
func (w *world) silence(host string) {
	w.lab.Down(host)
	w.queue.with(func() { w.queue.cutOff[host] = true })
}

func (w *world) restore(host string) {
	w.lab.Up(host)
	w.queue.with(func() { delete(w.queue.cutOff, host) })
}

// inWorlds runs a test on the fake clock, with a Factory that is watched and one that is polled.
func inWorlds(t *testing.T, test func(w *world)) {
	for _, name := range []string{"watched", "polled"} {
		t.Run(name, func(t *testing.T) {
			bubble.Test(t, func(t *testing.T) {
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

func (w *world) transcript() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.log.String()
}

func (w *world) logged(text string) int { return strings.Count(w.transcript(), text) }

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
	m := &master{spy: &spy{Factory: w.lab.Factory(), t: w.tester, queue: w.queue, terse: w.terse}}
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
	w.Cleanup(func() { _ = m.quit() })
	synctest.Wait()
	return m
}

func (m *master) quit() error {
	m.cancel()
	return m.wait()
}
