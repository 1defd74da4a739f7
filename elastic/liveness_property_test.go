package elastic_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/pool/pool/elastic"
	"github.com/pool/pool/elastic/elastictest"
)

// livenessBound is the longest that no task may begin while one could. It leaves room for the
// longest back-off (10 s), a node in the way that is still starting (5 s), and the task's own
// start (5 s). It is far below the idle time and the lease, so neither can be what ends a wait.
const livenessBound = 30 * time.Second

// story is a lab, a policy, and what happens to them.
type story struct {
	hosts         []elastictest.Host
	policy        elastic.Policy
	polled, terse bool
	turns         []turn
}

// turn is a pause, and then a task or a change in one host's silence.
type turn struct {
	pause  time.Duration
	toggle string
	req    elastic.Request
	length time.Duration
}

func drawStory(t *rapid.T) story {
	var s story
	for i := range rapid.IntRange(1, 3).Draw(t, "hosts") {
		s.hosts = append(s.hosts, elastictest.Host{
			Name:   string(rune('a' + i)),
			CPU:    rapid.IntRange(1, 6).Draw(t, "cpu"),
			Memory: elastic.Bytes(rapid.IntRange(0, 4).Draw(t, "memory")),
			GPU:    rapid.IntRange(0, 2).Draw(t, "gpu"),
		})
	}
	s.policy = elastic.Policy{
		MinNodes:    rapid.IntRange(0, 4).Draw(t, "floor"),
		MaxStarting: rapid.IntRange(0, 2).Draw(t, "starting"),
		IdleTimeout: time.Hour,
	}
	if rapid.Bool().Draw(t, "capped") {
		s.policy.MaxNodes = max(s.policy.MinNodes, 1) + rapid.IntRange(0, 2).Draw(t, "above the floor")
	}
	if rapid.Bool().Draw(t, "sized") {
		s.policy.NodeSize = drawAmounts(t)
	}
	s.polled = rapid.Bool().Draw(t, "polled")
	s.terse = rapid.Bool().Draw(t, "terse")
	s.turns = rapid.SliceOfN(rapid.Custom(func(t *rapid.T) turn { return drawTurn(t, s.hosts) }), 1, 10).Draw(t, "turns")
	return s
}

func drawTurn(t *rapid.T, hosts []elastictest.Host) turn {
	pause := rapid.SampledFrom([]time.Duration{0, 7 * time.Second, time.Second, 20 * time.Second}).Draw(t, "pause")
	if rapid.IntRange(0, 3).Draw(t, "kind") == 3 {
		return turn{pause: pause, toggle: rapid.SampledFrom(hosts).Draw(t, "host").Name}
	}
	length := rapid.SampledFrom([]time.Duration{time.Second, 15 * time.Second, time.Hour}).Draw(t, "length")
	return turn{pause: pause, req: drawAmounts(t), length: length}
}

func drawAmounts(t *rapid.T) elastic.Request {
	return elastic.Request{
		CPU:    rapid.IntRange(0, 4).Draw(t, "cpu"),
		Memory: rapid.SampledFrom([]elastic.Bytes{0, 0, 1, 3}).Draw(t, "memory"),
		GPU:    rapid.SampledFrom([]int{0, 0, 0, 1, 2}).Draw(t, "gpu"),
	}
}

func (s story) String() string {
	var text strings.Builder
	for _, h := range s.hosts {
		fmt.Fprintf(&text, "host %s: %d CPUs, %v, %d GPUs\n", h.Name, h.CPU, h.Memory, h.GPU)
	}
	p := s.policy
	fmt.Fprintf(&text, "MinNodes %d, MaxNodes %d, MaxStarting %d, NodeSize %v\n", p.MinNodes, p.MaxNodes, p.MaxStarting, p.NodeSize)
	fmt.Fprintf(&text, "polled %t, terse %t\n", s.polled, s.terse)
	for _, turn := range s.turns {
		if turn.toggle != "" {
			fmt.Fprintf(&text, "after %v: %s falls silent, or answers again\n", turn.pause, turn.toggle)
		} else {
			fmt.Fprintf(&text, "after %v: a task of %v for %v\n", turn.pause, turn.req, turn.length)
		}
	}
	return text.String()
}

// owed lists the waiting tasks that a host which answers could hold if the idle nodes were gone.
// It goes by the lab and the queue alone, never by what the Scaler believes.
func (s story) owed(q *taskQueue) (owed []*task) {
	free := map[string]elastic.Resources{}
	for _, h := range s.hosts {
		if !q.cutOff[h.Name] {
			free[h.Name] = elastic.Resources{CPU: h.CPU, Memory: h.Memory, GPUs: make([]string, h.GPU)}
		}
	}
	places := 0
	for _, node := range q.lab.Nodes() {
		if q.cutOff[node.Host] {
			places++
		} else if q.load(node).Busy {
			places++
			held := node.Resources
			free[node.Host] = without(free[node.Host], elastic.Request{CPU: held.CPU, Memory: held.Memory, GPU: len(held.GPUs)})
		}
	}
	if s.policy.MaxNodes > 0 && places >= s.policy.MaxNodes {
		return nil
	}
	for _, t := range q.tasks {
		if t.node == "" && slices.ContainsFunc(s.hosts, func(h elastictest.Host) bool { return holds(free[h.Name], t.req) }) {
			owed = append(owed, t)
		}
	}
	return owed
}

// referee follows a story second by second.
type referee struct {
	story
	*world
	t *rapid.T
	// owedSince is when each task was last not owed a node, or any task last began.
	owedSince map[*task]time.Time
	begun     int
}

func (r *referee) watch(d time.Duration) {
	for range d / time.Second {
		r.pass(time.Second)
		var owed []*task
		var begun int
		// The queue hands out tasks after each access, so the second sees what the first has handed out.
		r.queue.with(func() {})
		r.queue.with(func() { owed, begun = r.owed(r.queue), r.queue.begun })
		since := map[*task]time.Time{}
		for _, t := range owed {
			since[t] = time.Now()
			if earlier, ok := r.owedSince[t]; ok && begun == r.begun {
				since[t] = earlier
			}
			if time.Since(since[t]) > livenessBound {
				r.t.Logf("the Scaler's log:\n%s", r.transcript())
				r.t.Fatalf("a task of %v could have had a node for %v\n%v", t.req, livenessBound, r.story)
			}
		}
		r.owedSince, r.begun = since, begun
		if most := r.policy.MaxNodes; most > 0 && len(r.lab.Nodes()) > most {
			r.t.Fatalf("there are more nodes than the policy allows\n%v", r.story)
		}
	}
}

// starvationBound allows for four emptyings: a place, and each of three hosts, as a terse Factory
// rules none out. Each takes CordonAfter, the longest task (13 s), a back-off and a start.
const starvationBound = 4 * (time.Minute + 30*time.Second)

func TestEveryRequestThatAHostCouldHoldGetsANodeInTimeBesideAStreamOfOthers(t *testing.T) {
	elastic.CheckProperty(t, 100, func(t *rapid.T) {
		s := drawStory(t)
		s.policy.CordonAfter, s.policy.Interval = time.Minute, calm
		stream, req := drawAmounts(t), drawAmounts(t)
		if !slices.ContainsFunc(s.hosts, func(h elastictest.Host) bool {
			return holds(elastic.Resources{CPU: h.CPU, Memory: h.Memory, GPUs: make([]string, h.GPU)}, req)
		}) {
			t.Skip("no host could hold it")
		}
		rapid.SyncTest(t, func(t *rapid.T) {
			w := worldOf(t, s.hosts...)
			w.polled, w.terse = s.polled, s.terse
			w.queue.flood(stream)
			w.master(s.policy)
			w.pass(30 * time.Second)
			began := w.queue.submitFirst(req)
			for submitted := time.Now(); !began(); w.pass(calm) {
				if time.Since(submitted) > starvationBound {
					t.Logf("the Scaler's log:\n%s", w.transcript())
					t.Fatalf("a task of %v is starved by those of %v\n%v", req, stream, s)
				}
				if most := s.policy.MaxNodes; most > 0 && len(w.lab.Nodes()) > most {
					t.Fatalf("there are more nodes than the policy allows\n%v", s)
				}
			}
		})
	})
}

// Tasks that compete take their turns, so the clock starts again whenever one begins.
func TestEveryRequestThatAHostCouldHoldWithoutTheIdleNodesGetsANodeInTime(t *testing.T) {
	elastic.CheckProperty(t, 300, func(t *rapid.T) {
		s := drawStory(t)
		rapid.SyncTest(t, func(t *rapid.T) {
			w := worldOf(t, s.hosts...)
			w.polled, w.terse = s.polled, s.terse
			w.master(s.policy)
			r := &referee{story: s, world: w, t: t}
			for _, turn := range s.turns {
				r.watch(turn.pause)
				switch {
				case turn.toggle == "":
					w.queue.submit(1, turn.req, turn.length)
				case w.queue.cutOff[turn.toggle]:
					w.restore(turn.toggle)
				default:
					w.silence(turn.toggle)
				}
			}
			r.watch(livenessBound)
			for len(r.owedSince) > 0 {
				r.watch(time.Second)
			}
		})
	})
}
