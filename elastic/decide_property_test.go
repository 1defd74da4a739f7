package elastic

import (
	"flag"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func drawRequest(t *rapid.T) Request {
	return Request{
		CPU: rapid.IntRange(0, 4).Draw(t, "cpu"), MaxCPU: rapid.SampledFrom([]int{0, 0, 6}).Draw(t, "most"),
		Memory: Bytes(rapid.IntRange(0, 2).Draw(t, "memory")), GPU: rapid.SampledFrom([]int{0, 0, 0, 1, 2}).Draw(t, "gpu"),
		Exclusive: rapid.IntRange(0, 9).Draw(t, "exclusive") == 9,
		Labels:    rapid.SampledFrom([]map[string]string{nil, nil, {"rack": "a"}, {"rack": "b"}}).Draw(t, "labels"),
		Hosts:     rapid.SampledFrom([][]string{nil, nil, nil, {"h"}, {"h", "x"}}).Draw(t, "hosts"),
	}
}

func drawMember(t *rapid.T) member {
	rarely := func(label string) bool { return rapid.IntRange(0, 7).Draw(t, label) == 7 }
	ago := func(label string) time.Time {
		return noon.Add(-time.Duration(rapid.IntRange(0, 3).Draw(t, label)) * time.Minute)
	}
	cpu := rapid.IntRange(1, 8).Draw(t, "cpu")
	return member{
		Node: Node{
			Host: "h", State: rapid.SampledFrom([]State{Running, Running, Running, Running, Starting, Stopping, Unknown}).Draw(t, "state"),
			Resources: Resources{CPU: cpu, Memory: 2}, Draining: rarely("draining"), Outdated: rarely("outdated"), Expiry: 2 * time.Minute,
		},
		joined: !rarely("absent"), load: Load{Busy: rapid.Bool().Draw(t, "busy"), Free: Resources{CPU: rapid.IntRange(0, cpu-1).Draw(t, "free")}},
		absentSince: ago("absent"), idleSince: ago("idle"), busyAt: ago("busy"), lostAt: ago("lost"), inCall: rarely("call"),
	}
}

func drawSituation(t *rapid.T) situation {
	policy := Policy{
		MaxNodes: rapid.IntRange(0, 10).Draw(t, "max"), MaxStarting: rapid.IntRange(0, 5).Draw(t, "starting"),
		MaxStarts: rapid.IntRange(0, 12).Draw(t, "starts"),
	}
	if rapid.Bool().Draw(t, "sized") {
		policy.NodeSize = drawRequest(t)
	}
	s := situation{
		now: noon, policy: policy.withDefaults(), minNodes: rapid.IntRange(0, 4).Draw(t, "min"), rangeCPU: rapid.IntRange(0, 8).Draw(t, "range"),
		members: rapid.SliceOfN(rapid.Custom(drawMember), 0, 8).Draw(t, "members"),
		waiting: rapid.SliceOfN(rapid.Custom(drawRequest), 0, 12).Draw(t, "waiting"),
	}
	for i := range s.members {
		s.members[i].ID, s.members[i].seq = NodeID(fmt.Sprint(i)), tick(i)
	}
	return s
}

// CheckProperty checks that many cases, the same ones each time unless -rapid.seed or -rapid.checks is given.
func CheckProperty(t *testing.T, cases int, holds func(*rapid.T)) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": fmt.Sprint(cases), "rapid.nofailfile": "true"} {
		if f := flag.Lookup(name); f.Value.String() == f.DefValue {
			require.NoError(t, f.Value.Set(value))
			t.Cleanup(func() { require.NoError(t, f.Value.Set(f.DefValue)) })
		}
	}
	rapid.Check(t, holds)
}

func property(t *testing.T, holds func(t *rapid.T, s situation, p plan)) {
	CheckProperty(t, 2000, func(t *rapid.T) {
		s := drawSituation(t)
		holds(t, s, decide(s))
	})
}

func (s situation) count(is func(*member) bool) (n int) {
	for i := range s.members {
		if is(&s.members[i]) {
			n++
		}
	}
	return n
}

func (s situation) member(id NodeID) *member {
	return &s.members[slices.IndexFunc(s.members, func(m member) bool { return m.ID == id })]
}

func TestNoPlanStartsPastALimit(t *testing.T) {
	property(t, func(t *rapid.T, s situation, p plan) {
		if n := len(p.start); n > 0 {
			require.LessOrEqual(t, n+s.count(func(m *member) bool { return !m.writtenOff(noon) }), s.policy.MaxNodes)
			require.LessOrEqual(t, n+s.count((*member).arriving), s.policy.MaxStarting)
			require.LessOrEqual(t, n, s.policy.MaxStarts)
			require.LessOrEqual(t, n, max(len(s.waiting), s.minNodes))
		}
	})
}

func TestNoPlanStopsANodeThatIsBusyOrUnseen(t *testing.T) {
	property(t, func(t *rapid.T, s situation, p plan) {
		for _, d := range p.stop {
			m := s.member(d.id)
			require.Equal(t, Running, m.State)
			require.False(t, m.inCall || (m.joined && m.load.Busy))
			require.NotContains(t, p.needed, d.id)
			require.NotContains(t, p.lines(), fmt.Sprint("cordon ", d.id))
		}
	})
}

func TestNoPlanStopsAnIdleNodeEarlyOrStartsItsLike(t *testing.T) {
	property(t, func(t *rapid.T, s situation, p plan) {
		for _, d := range p.stop {
			if m := s.member(d.id); d.why == "it is idle" {
				require.GreaterOrEqual(t, noon.Sub(m.idleSince), s.policy.IdleTimeout)
				for _, o := range p.start {
					require.Equal(t, 1, binOf(m).take(o.reason, 1), "%v would fit on %s", o.reason, d.id)
				}
			}
		}
	})
}

func TestAPlanThatIsCarriedOutLeavesNothingToDo(t *testing.T) {
	property(t, func(t *rapid.T, s situation, p plan) {
		s.members, s.starts = slices.Clone(s.members), len(p.start)
		for _, d := range p.stop {
			s.member(d.id).inCall, s.member(d.id).leaving = true, true
		}
		for _, d := range p.cordon {
			s.member(d.id).cordoned = true
		}
		for _, o := range p.start {
			s.members = append(s.members, member{Node: Node{State: Starting, Resources: o.expected}, order: &o, seq: tick(len(s.members)), createdAt: noon})
		}
		if slices.ContainsFunc(p.stop, func(d departure) bool { return !s.member(d.id).joined }) {
			return // Stopping a node that never joined frees a place among the starting.
		}
		require.Empty(t, decide(s).lines())
	})
}

func TestWithNoLimitEveryRequestGetsRoom(t *testing.T) {
	property(t, func(t *rapid.T, s situation, _ plan) {
		s.members, s.policy = nil, Policy{MaxStarting: 100, NodeSize: s.policy.NodeSize}.withDefaults()
		var asked, planned Request
		for _, req := range s.waiting {
			asked.CPU, asked.Memory, asked.GPU = asked.CPU+max(req.CPU, 1), asked.Memory+req.Memory, asked.GPU+req.GPU
		}
		for _, o := range decide(s).start {
			require.NoError(t, o.ask.Validate())
			planned.CPU, planned.Memory, planned.GPU = planned.CPU+o.expected.CPU, planned.Memory+o.ask.Memory, planned.GPU+o.ask.GPU
		}
		require.True(t, planned.CPU >= asked.CPU && planned.Memory >= asked.Memory && planned.GPU >= asked.GPU, "%v for %v", planned, asked)
	})
}

func TestEveryWaitingRequestHasOneReason(t *testing.T) {
	property(t, func(t *rapid.T, s situation, p plan) {
		unexplained := map[shape]int{}
		for _, req := range s.waiting {
			unexplained[shapeOf(req)]++
		}
		for _, wait := range p.waits {
			require.NotEqual(t, WaitNoCapacity, wait.Reason, "no Factory has refused anything")
			unexplained[shapeOf(wait.Request)] -= wait.Count
		}
		for _, n := range unexplained {
			require.Zero(t, n)
		}
	})
}

func TestAPlanChangesNothingAndIgnoresTheOrderOfTheQueue(t *testing.T) {
	property(t, func(t *rapid.T, s situation, p plan) {
		before := fmt.Sprintf("%#v", s)
		decide(s)
		require.Equal(t, before, fmt.Sprintf("%#v", s))
		s.waiting = rapid.Permutation(s.waiting).Draw(t, "order")
		require.Equal(t, p, decide(s))
	})
}
