package elastic

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

var noon = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

// idleNode has been idle for an hour.
func idleNode(id NodeID, cpu int, edits ...func(*member)) member {
	m := member{Node: Node{ID: id, Host: "h", State: Running, Resources: Resources{CPU: cpu}}, joined: true, idleSince: noon.Add(-time.Hour)}
	for _, edit := range edits {
		edit(&m)
	}
	return m
}

func busyWith(free int) func(*member) {
	return func(m *member) { m.load = Load{Busy: true, Free: Resources{CPU: free}} }
}

func inState(state State) func(*member) {
	return func(m *member) { m.State, m.joined, m.absentSince = state, false, noon }
}

func lostFor(d, expiry time.Duration) func(*member) {
	return func(m *member) { m.State, m.joined, m.lostAt, m.Expiry = Unknown, false, noon.Add(-d), expiry }
}

func draining(m *member) { m.Draining = true }
func outdated(m *member) { m.Outdated = true }

func cpus(counts ...int) (requests []Request) {
	for _, n := range counts {
		requests = append(requests, Request{CPU: n})
	}
	return requests
}

func (p plan) lines() (lines []string) {
	for _, o := range p.start {
		lines = append(lines, "start "+o.ask.String())
	}
	for _, d := range p.stop {
		lines = append(lines, fmt.Sprint("stop ", d.id))
	}
	for _, d := range p.cordon {
		lines = append(lines, fmt.Sprint("cordon ", d.id))
	}
	if p.exhausted {
		lines = append(lines, "exhausted")
	}
	return lines
}

func TestDecide(t *testing.T) {
	type nodes = []member
	type want = []string
	gpu, rackA := Request{GPU: 1}, map[string]string{"rack": "a"}
	for name, c := range map[string]struct {
		situation
		want want
	}{
		"small requests share the node of a larger size": {
			situation{policy: Policy{NodeSize: Request{CPU: 4}}, waiting: cpus(1, 1, 3, 3, 6)}, want{"start 6 CPUs", "start 4 CPUs", "start 4 CPUs"}},
		"free and starting nodes are filled before any is created": {
			situation{members: nodes{idleNode("a", 4, busyWith(1)), idleNode("b", 2, inState(Starting))}, waiting: cpus(1, 2, 1)}, want{"start 1 CPU"}},
		"the largest request gets the last place": {
			situation{policy: Policy{MaxNodes: 1}, waiting: append(cpus(1, 8), gpu)}, want{"start 1 GPU"}},
		"a first CPU range is expected to get its most": {
			situation{policy: Policy{NodeSize: Request{CPU: 1, MaxCPU: 8}}, waiting: cpus(1, 1, 1, 1)}, want{"start 1-8 CPUs"}},
		"a later CPU range is expected to get what the last did": {
			situation{policy: Policy{NodeSize: Request{CPU: 1, MaxCPU: 8}}, waiting: cpus(1, 1, 1, 1), rangeCPU: 2}, want{"start 1-8 CPUs", "start 1-8 CPUs"}},
		"a node with the label is used": {
			situation{members: nodes{idleNode("a", 1), idleNode("b", 1, func(m *member) { m.Labels = rackA })}, waiting: []Request{{Labels: rackA}}}, want{"stop a"}},
		"a node on another host, or not exclusive, is no use": {
			situation{members: nodes{idleNode("a", 8)}, waiting: []Request{{Hosts: []string{"x"}}, {Exclusive: true}}},
			want{"start all of its capacity", "start 1 CPU", "stop a"}},
		"a request that waits out a setback blocks no other": {
			situation{policy: Policy{MaxNodes: 1}, waiting: cpus(99, 1), setbacks: map[shape]setback{{cpu: 99}: {until: noon.Add(1)}}}, want{"start 1 CPU"}},
		"after a setback one start probes": {
			situation{waiting: cpus(2, 2, 2), setbacks: map[shape]setback{{cpu: 2}: {until: noon, probing: true}}}, want{"start 2 CPUs"}},
		"nodes that have not joined count as starting": {
			situation{policy: Policy{MaxStarting: 2}, members: nodes{idleNode("a", 1, inState(Running))}, waiting: cpus(1, 1, 1)}, want{"start 1 CPU"}},
		"a node that is stopping holds its place and takes nothing": {
			situation{policy: Policy{MaxNodes: 2}, members: nodes{idleNode("a", 8, inState(Stopping))}, waiting: cpus(1, 1)}, want{"start 1 CPU"}},
		"work goes to a busy node, so that the idle one can go": {
			situation{members: nodes{idleNode("a", 1), idleNode("b", 2, busyWith(1))}, waiting: cpus(1)}, want{"stop a"}},
		"a node is kept until its idle time is up": {
			situation{members: nodes{idleNode("a", 1, func(m *member) { m.idleSince = noon.Add(1 - time.Minute) })}}, nil},
		"busy nodes count toward the minimum": {
			situation{minNodes: 2, members: nodes{idleNode("a", 1), idleNode("b", 1), idleNode("c", 1, busyWith(0))}}, want{"stop b"}},
		"a node that may yet fail does not take over the minimum": {
			situation{minNodes: 1, members: nodes{idleNode("a", 1)}, waiting: []Request{gpu}}, want{"start 1 GPU"}},
		"one idle node of the minimum makes way for a request that none can hold": {
			situation{policy: Policy{MinNodes: 2, MaxNodes: 2}, members: nodes{idleNode("a", 1), idleNode("b", 1)}, waiting: []Request{gpu}}, want{"stop b"}},
		"but not for one that has been refused": {
			situation{policy: Policy{MinNodes: 1, MaxNodes: 1}, members: nodes{idleNode("a", 1)}, waiting: []Request{gpu}, setbacks: map[shape]setback{{gpu: 1}: {}}}, nil},
		"a node that never joins is replaced": {
			situation{minNodes: 1, members: nodes{idleNode("a", 1, func(m *member) { m.joined = false })}}, want{"start 1 CPU", "stop a"}},
		"an unknown node takes no request": {
			situation{members: nodes{idleNode("a", 1, lostFor(0, time.Minute))}, waiting: cpus(1)}, want{"start 1 CPU"}},
		"an unknown node keeps its place until its expiry": {
			situation{policy: Policy{MaxNodes: 1}, members: nodes{idleNode("a", 1, lostFor(time.Minute-1, time.Minute))}, waiting: cpus(1)}, nil},
		"an unknown node is replaced at its expiry": {
			situation{policy: Policy{MaxNodes: 1}, members: nodes{idleNode("a", 1, lostFor(time.Minute, time.Minute))}, waiting: cpus(1)}, want{"start 1 CPU"}},
		"an unknown node with no lease is never replaced": {
			situation{minNodes: 1, members: nodes{idleNode("a", 1, lostFor(1000*time.Hour, 0))}}, nil},
		"draining nodes are replaced, and the busy one only cordoned": {
			situation{minNodes: 2, members: nodes{idleNode("a", 1, draining), idleNode("b", 1, draining, busyWith(0))}},
			want{"start 1 CPU", "start 1 CPU", "stop a", "cordon b"}},
		"only an inherited node goes for being outdated": {
			situation{minNodes: 1, members: nodes{idleNode("a", 1, outdated), idleNode("b", 1, outdated, func(m *member) { m.order = &order{} })}}, want{"stop a"}},
		"nodes beyond the maximum go even under load": {
			situation{policy: Policy{MaxNodes: 1}, members: nodes{idleNode("a", 1, busyWith(0)), idleNode("b", 1, busyWith(0)), idleNode("c", 1)}, waiting: cpus(1)},
			want{"stop c", "cordon b"}},
		"with no word from the queue nothing stops, and the minimum holds": {
			situation{blind: true, policy: Policy{MinNodes: 3}, members: nodes{idleNode("a", 1), idleNode("b", 1, draining)}}, want{"start 1 CPU"}},
		"the last start allowed is made":          {situation{policy: Policy{MaxStarts: 3}, starts: 2, waiting: cpus(1, 1)}, want{"start 1 CPU"}},
		"with no start and no node left, it ends": {situation{policy: Policy{MaxStarts: 3}, starts: 3, waiting: cpus(1)}, want{"exhausted"}},
	} {
		t.Run(name, func(t *testing.T) {
			c.now, c.policy = noon, c.policy.withDefaults()
			c.members = slices.Clone(c.members)
			for i := range c.members {
				c.members[i].seq = tick(i)
			}
			assert.Equal(t, c.want, decide(c.situation).lines())
		})
	}
}

func BenchmarkDecide100000TasksOn1000Nodes(b *testing.B) {
	s := situation{now: noon, policy: Policy{}.withDefaults(), waiting: slices.Repeat(cpus(1, 2, 3, 4), 25_000)}
	for i := range 1000 {
		s.members = append(s.members, idleNode(NodeID(fmt.Sprint(i)), 64, busyWith(i%64)))
	}
	for b.Loop() {
		decide(s)
	}
}
