package elastic_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pool/pool/elastic"
	"github.com/pool/pool/internal/bubble"
)

var (
	oneCPU    = elastic.Request{CPU: 1}
	errBroken = errors.New("broken")
)

func TestItGrowsWithTheQueueAndReturnsToZero(t *testing.T) {
	inWorlds(t, func(w *world) {
		m := w.master(elastic.Policy{NodeSize: elastic.Request{CPU: 4}})
		w.queue.submit(10, oneCPU, time.Minute)
		w.pass(time.Minute)
		assert.Equal(w, "aab", w.hosts())
		w.pass(time.Minute)
		assert.Equal(w, 10, w.queue.finished())
		assert.Equal(w, "aab", w.hosts(), "the idle time is not up")
		w.pass(10 * time.Second)
		assert.Empty(w, w.hosts())
		assert.Equal(w, 3, m.created())
	})
}

func TestStartsRunInParallelUpToTheBound(t *testing.T) {
	inWorlds(t, func(w *world) {
		w.queue.submit(9, oneCPU, time.Hour)
		m := w.master(elastic.Policy{MaxStarting: 3, MaxNodes: 7})
		for _, want := range []int{3, 6, 7, 7} {
			w.pass(time.Second)
			assert.Equal(w, want, m.created())
			w.pass(4 * time.Second)
		}
	})
}

func TestAStartAndItsListedNodeCountOnce(t *testing.T) {
	inWorlds(t, func(w *world) {
		w.lab.SetStartDelay(time.Minute)
		m := w.master(elastic.Policy{})
		for tasks := 1; tasks <= 3; tasks++ {
			w.queue.submit(1, oneCPU, time.Hour)
			w.pass(5 * time.Second)
			assert.Equal(w, tasks, m.created())
		}
	})
}

func TestWakeSparesTheWaitForTheInterval(t *testing.T) {
	inWorlds(t, func(w *world) {
		m := w.master(elastic.Policy{Interval: time.Hour})
		w.queue.submit(1, oneCPU, time.Hour)
		w.pass(time.Minute)
		assert.Zero(w, m.created())
		m.scaler.Wake()
		w.pass(time.Second)
		assert.Equal(w, 1, m.created())
	})
}

func TestATaskHandedOutAsItsNodeIsRetiredIsNotLost(t *testing.T) {
	inWorlds(t, func(w *world) {
		w.queue.onRetire = func() {
			w.queue.tasks, w.queue.onRetire = append(w.queue.tasks, &task{length: 5 * time.Minute}), nil
		}
		w.queue.submit(1, oneCPU, time.Second)
		m := w.master(elastic.Policy{})
		w.pass(10 * time.Minute)
		assert.Equal(w, 2, w.queue.finished())
		assert.Equal(w, 1, m.created())
		assert.Empty(w, w.hosts())
	})
}

func TestTasksTooShortToBeSeenKeepTheirNode(t *testing.T) {
	inWorlds(t, func(w *world) {
		w.queue.submit(1, oneCPU, 0)
		m := w.master(elastic.Policy{})
		for range 20 {
			w.pass(30 * time.Second)
			w.queue.submit(1, oneCPU, 0)
		}
		assert.Equal(w, 1, m.created())
	})
}

func TestAnImpossibleRequestIsReportedAndBlocksNoOther(t *testing.T) {
	inWorlds(t, func(w *world) {
		huge := elastic.Request{CPU: 99}
		w.queue.submit(5, huge, time.Second)
		w.queue.submit(3, oneCPU, time.Second)
		w.master(elastic.Policy{MaxNodes: 2, MaxStarts: 2})
		w.pass(30 * time.Second)
		assert.Equal(w, 3, w.queue.finished())
		w.queue.with(func() { assert.Equal(w, []elastic.Request{huge}, w.queue.rejected) })
		assert.Equal(w, 1, w.logged("no host could ever hold"))
	})
}

func TestRoomThatOthersFreeIsTakenUp(t *testing.T) {
	inWorlds(t, func(w *world) {
		w.lab.Drain("b")
		w.lab.Down("a")
		w.queue.submit(4, oneCPU, time.Hour)
		m := w.master(elastic.Policy{AdoptTimeout: -1})
		w.pass(10 * time.Minute)
		assert.Less(w, m.created(), 70, "one probe in ten seconds")
		assert.Equal(w, 1, w.logged("waiting for room"))
		w.lab.Up("a")
		w.pass(25 * time.Second)
		assert.Equal(w, "aaaa", w.hosts())
	})
}

func TestFailedStartsBackOffAndRecover(t *testing.T) {
	inWorlds(t, func(w *world) {
		w.lab.SetStartDelay(0)
		w.lab.FailStarts(errBroken)
		w.queue.submit(3, oneCPU, time.Hour)
		m := w.master(elastic.Policy{Interval: 100 * time.Millisecond})
		w.pass(200 * time.Second)
		var gaps []int
		m.with(func() {
			for i := 1; i < len(m.creates); i++ {
				gaps = append(gaps, int(m.creates[i].Sub(m.creates[i-1]).Seconds()))
			}
		})
		assert.Equal(w, []int{0, 0, 1, 2, 4, 8, 16, 32, 60, 60}, gaps)
		w.lab.FailStarts(nil)
		w.pass(time.Minute)
		assert.Equal(w, "aaa", w.hosts())
	})
}

func TestAWorkerThatDiesAtOnceIsRestartedEverMoreSlowly(t *testing.T) {
	inWorlds(t, func(w *world) {
		w.lab.SetStartDelay(0)
		m := w.master(elastic.Policy{MinNodes: 1})
		for range 600 {
			w.pass(time.Second)
			for _, node := range w.lab.Nodes() {
				w.lab.Kill(node.ID)
			}
		}
		assert.InDelta(w, 15, m.created(), 3)
	})
}

func TestANodeThatDiesAtWorkIsReplacedAtOnce(t *testing.T) {
	inWorlds(t, func(w *world) {
		w.queue.submit(1, oneCPU, time.Hour)
		m := w.master(elastic.Policy{})
		for deaths := range 10 {
			w.pass(8 * time.Second)
			require.Equal(w, deaths+1, m.created())
			w.lab.Kill(w.lab.Nodes()[0].ID)
		}
	})
}

func TestNodesThatNeverJoinAreStoppedUntilTheStartsRunOut(t *testing.T) {
	inWorlds(t, func(w *world) {
		w.queue.deaf = true
		w.queue.submit(1, oneCPU, time.Second)
		began := time.Now()
		m := w.master(elastic.Policy{MaxStarts: 3, JoinTimeout: time.Minute})
		assert.ErrorIs(w, m.wait(), elastic.ErrMaxStarts)
		assert.Equal(w, 3, m.created())
		assert.Equal(w, 3, w.logged("has not joined the queue in 1m0s"))
		assert.Greater(w, time.Since(began), 3*time.Minute)
		assert.Empty(w, w.hosts())
	})
}

func TestACountIsFollowedUpAtOnceAndDownAfterTheIdleTime(t *testing.T) {
	inWorlds(t, func(w *world) {
		w.queue.deaf, w.queue.anonymous = true, true
		m := w.master(elastic.Policy{MaxNodes: 5})
		hold := func(count int, d time.Duration) string {
			w.queue.with(func() { w.queue.minNodes = count })
			w.pass(d)
			return w.hosts()
		}
		assert.Equal(w, "aaaaa", hold(9, 10*time.Minute))
		assert.Equal(w, "aaaaa", hold(2, 55*time.Second))
		assert.Equal(w, "aaaaa", hold(5, 5*time.Second))
		assert.Equal(w, "aaaaa", hold(2, 55*time.Second))
		assert.Equal(w, "aa", hold(2, 10*time.Second))
		assert.Equal(w, 5, m.created())
	})
}

func TestAQueueThatFailsCostsNoNode(t *testing.T) {
	inWorlds(t, func(w *world) {
		w.queue.submit(2, oneCPU, time.Second)
		w.master(elastic.Policy{})
		w.pass(10 * time.Second)
		w.queue.with(func() { w.queue.err = errBroken })
		w.pass(time.Hour)
		w.queue.with(func() { w.queue.err = nil })
		w.pass(50 * time.Second)
		assert.Equal(w, "aa", w.hosts())
		assert.Equal(w, 1, w.logged(`msg="cannot read the queue" error=broken`))
	})
}

func TestAFailedShutdownIsRepeatedWithoutASecondRetire(t *testing.T) {
	inWorlds(t, func(w *world) {
		w.queue.submit(1, oneCPU, time.Second)
		m := w.master(elastic.Policy{})
		m.with(func() { m.shutdownErr = errBroken })
		w.pass(2 * time.Minute)
		assert.Equal(w, "a", w.hosts())
		m.with(func() { m.shutdownErr = nil })
		w.pass(10 * time.Second)
		assert.Empty(w, w.hosts())
		w.queue.with(func() { assert.Len(w, w.queue.retired, 1) })
	})
}

func TestADrainingHostIsEmptiedUnderLoadWithNoTaskLost(t *testing.T) {
	inWorlds(t, func(w *world) {
		w.queue.submit(40, oneCPU, time.Minute)
		m := w.master(elastic.Policy{MaxNodes: 2})
		w.pass(10 * time.Second)
		w.lab.Drain("a")
		w.pass(50 * time.Second)
		assert.Equal(w, "aa", w.hosts(), "their tasks are not done")
		w.pass(15 * time.Second)
		assert.Equal(w, "bb", w.hosts())
		assert.Equal(w, 2, w.queue.finished())
		assert.Equal(w, 4, m.created())
	})
}

func TestASlowListHoldsUpNothingAndUndoesNoNewerNews(t *testing.T) {
	inWorlds(t, func(w *world) {
		m := w.master(elastic.Policy{MaxNodes: 1})
		m.with(func() { m.lag = 45 * time.Second })
		for round := 1; round <= 10; round++ {
			w.queue.submit(1, oneCPU, time.Minute)
			w.pass(2 * time.Second)
			require.Equal(w, round, m.created(), "a node that has ended is not brought back")
			w.pass(time.Duration(130+round) * time.Second)
			require.Equal(w, round, w.queue.finished())
			require.Empty(w, w.hosts())
		}
		assert.Zero(w, w.logged("has ended"), "a list from before a node began does not end it")
	})
}

func TestAWatcherIsRarelyListed(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		w := newWorld(t)
		m := w.master(elastic.Policy{MinNodes: 1})
		w.pass(101 * time.Second)
		w.lab.Kill(w.lab.Nodes()[0].ID)
		w.pass(100 * time.Millisecond)
		assert.Equal(t, 2, m.created())
		m.with(func() { assert.LessOrEqual(t, m.lists, 10) })
	})
}

func TestEndingRunCancelsStartsAndLeavesRunningNodes(t *testing.T) {
	inWorlds(t, func(w *world) {
		w.queue.submit(2, oneCPU, time.Hour)
		m := w.master(elastic.Policy{MaxStarting: 1})
		w.pass(7 * time.Second)
		assert.Equal(w, "aa", w.hosts())
		assert.ErrorContains(w, m.scaler.Run(w.Context()), "running already")
		assert.ErrorIs(w, m.quit(), context.Canceled)
		assert.Equal(w, "a", w.hosts())
		assert.NoError(w, elastic.ShutdownAll(w.Context(), m.Factory))
		assert.Empty(w, w.hosts())
	})
}

func TestRunRefusesAMeaninglessPolicy(t *testing.T) {
	for want, policy := range map[string]elastic.Policy{
		"negative number": {MaxStarting: -1},
		"negative time":   {IdleTimeout: -1},
		"minimum of 3 nodes is above the maximum of 2": {MinNodes: 3, MaxNodes: 2},
		"runs backwards": {NodeSize: elastic.Request{CPU: 2, MaxCPU: 1}},
	} {
		assert.ErrorContains(t, elastic.NewScaler(nil, nil, policy).Run(t.Context()), want)
	}
}
