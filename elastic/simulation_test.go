package elastic_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pool/pool/elastic"
)

// simulate runs half an hour of bursts, with mischief each second, and then until all is quiet.
func (w *world) simulate(policy elastic.Policy, random *rand.Rand, mischief func()) {
	submitted := 0
	for second := 0; second < 1800 || w.queue.finished() < submitted || w.hosts() != ""; second++ {
		require.Less(w, second, 7200, "%d of %d tasks are done, with nodes on %q", w.queue.finished(), submitted, w.hosts())
		if second < 1800 {
			if random.IntN(70) == 0 {
				n := 1 + random.IntN(25)
				w.queue.submit(n, elastic.Request{CPU: 1 + random.IntN(2)}, time.Duration(1+random.IntN(20))*time.Second)
				submitted += n
			}
			mischief()
		}
		w.pass(time.Second)
		require.LessOrEqual(w, len(w.hosts()), policy.MaxNodes)
	}
}

func overSeeds(t *testing.T, test func(w *world, random *rand.Rand)) {
	for seed := range uint64(4) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			inWorlds(t, func(w *world) { test(w, rand.New(rand.NewPCG(seed, 0))) })
		})
	}
}

// Flapping is a node that goes while it is, or lately was, of use; or one that comes for nothing.
func TestBurstsCauseNoFlapping(t *testing.T) {
	overSeeds(t, func(w *world, random *rand.Rand) {
		policy := elastic.Policy{MaxNodes: 6, NodeSize: elastic.Request{CPU: 2}, IdleTimeout: 40 * time.Second}
		retired := 0
		w.queue.onRetire = func() { retired++ }
		m := w.master(policy)
		w.simulate(policy, random, func() {})
		_ = m.quit()

		assert.Positive(w, retired)
		assert.Len(w, m.creates, len(m.stops))
		for i, stopped := range m.stops {
			assert.GreaterOrEqual(w, stopped.Sub(w.queue.lastBusy[w.queue.retired[i]]), policy.IdleTimeout-policy.Interval)
		}
		// A node lives for the idle time at least, so a window that long has no more starts than there are places.
		for i := policy.MaxNodes; i < len(m.creates); i++ {
			assert.Greater(w, m.creates[i].Sub(m.creates[i-policy.MaxNodes]), policy.IdleTimeout)
		}
	})
}

func TestASteadyLoadKeepsTheSameNodes(t *testing.T) {
	overSeeds(t, func(w *world, random *rand.Rand) {
		m := w.master(elastic.Policy{MaxNodes: 8, NodeSize: elastic.Request{CPU: 2}})
		settled := 0
		for second := range 1800 {
			if second%10 == 0 {
				w.queue.submit(6, oneCPU, time.Duration(5+random.IntN(4))*time.Second)
			}
			if w.pass(time.Second); second == 300 {
				settled = m.created()
			}
		}
		assert.Equal(w, settled, m.created())
		assert.Equal(w, "aaa", w.hosts()[:3])
		assert.Len(w, w.hosts(), 3)
	})
}

func TestEveryTaskIsDoneThroughKillsPartitionsAndRestarts(t *testing.T) {
	overSeeds(t, func(w *world, random *rand.Rand) {
		policy := elastic.Policy{MaxNodes: 6, NodeSize: elastic.Request{CPU: 2}, IdleTimeout: 40 * time.Second}
		m, down := w.master(policy), 0
		w.simulate(policy, random, func() {
			switch nodes, luck := w.lab.Nodes(), random.IntN(300); {
			case luck < 10 && len(nodes) > 0:
				w.lab.Kill(nodes[random.IntN(len(nodes))].ID)
			case luck == 10 && down == 0:
				down++
				host := []string{"a", "b"}[random.IntN(2)]
				w.lab.Down(host)
				time.AfterFunc(time.Duration(random.IntN(400))*time.Second, func() { w.lab.Up(host) })
			case luck == 11:
				_ = m.quit()
				m = w.master(policy)
			case luck == 12:
				w.lab.FailStarts(errBroken)
				time.AfterFunc(20*time.Second, func() { w.lab.FailStarts(nil) })
			}
		})
	})
}
