package elastic

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestARequestFitsWhereEveryAmountIsFree(t *testing.T) {
	free := Resources{CPU: 2, Memory: 2, Scratch: 2, GPUs: []string{"0", "1"}}
	assert.True(t, Request{CPU: 2, MaxCPU: 9, Memory: 2, Scratch: 2, GPU: 2}.Fits(free))
	for _, req := range []Request{{CPU: 3}, {Memory: 3}, {Scratch: 3}, {GPU: 3}, {CPU: -1}, {CPU: 2, MaxCPU: 1}} {
		assert.False(t, req.Fits(free), "%+v", req)
	}
	assert.False(t, Request{Memory: 1}.Fits(Resources{Memory: 1}), "every task needs a CPU")
}

func TestWhatIsLeftAfterARequest(t *testing.T) {
	free := Resources{CPU: 4, Memory: 4, Scratch: 4, GPUs: []string{"2", "5"}}
	assert.Equal(t, Resources{CPU: 3, Memory: 2, Scratch: 1, GPUs: []string{"5"}}, free.Without(Request{Memory: 2, Scratch: 3, GPU: 1}))
	assert.Equal(t, 1, free.Without(Request{CPU: 1, MaxCPU: 3}).CPU)
	assert.Equal(t, Resources{GPUs: []string{}}, free.Without(Request{CPU: 9, Memory: 9, Scratch: 9, GPU: 9}))
	assert.Equal(t, free.GPUs, free.Without(Request{GPU: -1}).GPUs)
	assert.Zero(t, free.Without(Request{Exclusive: true}))
}

func TestARequestFitsOnlyOnANodeOfItsKind(t *testing.T) {
	node := Node{
		Host:      "a",
		Labels:    map[string]string{"rack": "1"},
		Request:   NodeRequest{GPUMemory: 8, Exclusive: true},
		Resources: Resources{CPU: 4, GPUs: []string{"0"}},
	}
	assert.True(t, Request{CPU: 4, GPU: 1, GPUMemory: 8, Exclusive: true, Labels: node.Labels, Hosts: []string{"b", "a"}}.FitsOn(node, Load{}))
	busy := Load{Busy: true, Free: Resources{CPU: 2, GPUs: []string{"0"}}}
	assert.True(t, Request{CPU: 2}.FitsOn(node, busy))
	for _, req := range []Request{
		{CPU: 3}, {GPU: 1, GPUMemory: 9}, {Exclusive: true}, {Labels: map[string]string{"rack": "2"}}, {Hosts: []string{"b"}},
	} {
		assert.False(t, req.FitsOn(node, busy), "%+v", req)
	}
	assert.False(t, Request{Exclusive: true}.FitsOn(Node{Resources: node.Resources}, Load{}))
}

func TestRequestsAreEqualIfNoFactoryCouldTellThemApart(t *testing.T) {
	assert.True(t, Request{}.Equal(Request{Labels: map[string]string{}, Hosts: []string{}}))
	distinct := []Request{
		{}, {CPU: 1}, {MaxCPU: 1}, {Memory: 1}, {Scratch: 1}, {GPU: 1}, {GPUMemory: 1}, {GPUShare: 1}, {Exclusive: true},
		{Labels: map[string]string{"a": "b"}}, {Labels: map[string]string{"a": "c"}}, {Hosts: []string{"a"}}, {Hosts: []string{"a", "b"}},
	}
	for i, a := range distinct {
		for j, b := range distinct {
			assert.Equal(t, i == j, a.Equal(b), "%+v and %+v", a, b)
		}
	}
}

func TestAQueueThatUsesTheArithmeticPacksANodeAsTheScalerDoes(t *testing.T) {
	CheckProperty(t, 500, func(t *rapid.T) {
		m, req := drawMember(t), drawRequest(t)
		m.State, m.joined, m.Labels = Running, true, map[string]string{"rack": "a"}
		m.Request.Exclusive = rapid.Bool().Draw(t, "exclusive node")
		handedOut := 0
		for load := m.load; req.FitsOn(m.Node, load); handedOut++ {
			load = Load{Busy: true, Free: load.freeOf(m.Resources).Without(req)}
		}
		p := decide(situation{now: noon, policy: Policy{}.withDefaults(), members: []member{{Node: Node{
			ID: "h:1", Host: m.Host, State: Running, Labels: m.Labels, Request: m.Request, Resources: m.Resources,
		}, joined: true, load: m.load}}, waiting: slices.Repeat([]Request{req}, 10)})
		packed := 0
		if p.waits[0].Reason == WaitQueue {
			packed = p.waits[0].Count
		}
		require.Equal(t, handedOut, packed)
	})
}
