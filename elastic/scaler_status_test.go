package elastic_test

import (
	"context"
	"encoding/json"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pool/pool/elastic"
	"github.com/pool/pool/elastic/elastictest"
	"github.com/pool/pool/internal/bubble"
)

func (m *master) phases() (phases []elastic.Phase) {
	for _, node := range m.scaler.Status().Nodes {
		phases = append(phases, node.Phase)
	}
	return phases
}

func (m *master) reasons() map[elastic.WaitReason]int {
	reasons := map[elastic.WaitReason]int{}
	for _, wait := range m.scaler.Status().Waiting {
		reasons[wait.Reason] += wait.Count
	}
	return reasons
}

func TestStatusFollowsANodeThroughItsPhases(t *testing.T) {
	inWorlds(t, func(w *world) {
		w.queue.deaf = true
		w.queue.submit(1, oneCPU, time.Minute)
		m := w.master(elastic.Policy{MaxNodes: 1})
		for _, step := range []struct {
			do   func()
			want elastic.Phase
		}{
			{func() {}, elastic.PhaseStarting},
			{func() { w.pass(10 * time.Second) }, elastic.PhaseJoining},
			{func() { w.queue.with(func() { w.queue.deaf = false }) }, elastic.PhaseBusy},
			{func() { w.pass(time.Minute) }, elastic.PhaseIdle},
			{func() { w.lab.Down("a") }, elastic.PhaseUnknown},
			{func() { w.lab.Up("a"); w.queue.submit(1, oneCPU, time.Minute) }, elastic.PhaseBusy},
			{func() { w.lab.Drain("a"); w.pass(10 * time.Second) }, elastic.PhaseCordoned},
			{func() { m.with(func() { m.shutdownErr = errBroken }); w.pass(time.Minute) }, elastic.PhaseStopping},
		} {
			step.do()
			w.pass(3 * time.Second)
			require.Equal(w, []elastic.Phase{step.want}, m.phases())
		}
		status := m.scaler.Status()
		assert.Equal(w, "its host is draining", status.Nodes[0].Reason)
		require.Len(w, status.Failing, 1)
		assert.Equal(w, elastic.FailedStop, status.Failing[0].Kind)
		assert.Equal(w, status.Nodes[0].Node.ID, status.Failing[0].Node)
	})
}

func TestStatusSaysWhyEachRequestWaits(t *testing.T) {
	type reasons = map[elastic.WaitReason]int
	eight := elastic.Request{CPU: 8}
	for name, c := range map[string]struct {
		policy  elastic.Policy
		prepare func(w *world)
		req     elastic.Request
		after   time.Duration
		want    reasons
		err     error
	}{
		"nodes are starting": {req: oneCPU, want: reasons{elastic.WaitStarting: 3}},
		"MaxStarting":        {policy: elastic.Policy{MaxStarting: 1}, req: oneCPU, want: reasons{elastic.WaitStarting: 1, elastic.WaitMaxStarting: 2}},
		"MaxNodes":           {policy: elastic.Policy{MaxNodes: 1}, req: oneCPU, after: 9 * time.Second, want: reasons{elastic.WaitMaxNodes: 2}},
		"MaxStarts":          {policy: elastic.Policy{MaxStarts: 2}, req: oneCPU, after: 9 * time.Second, want: reasons{elastic.WaitMaxStarts: 1}},
		"the lab is full":    {req: eight, after: 9 * time.Second, want: reasons{elastic.WaitNoCapacity: 1}, err: elastic.ErrNoCapacity},
		"it is too large":    {req: elastic.Request{CPU: 9}, want: reasons{elastic.WaitUnsatisfiable: 3}, err: elastic.ErrUnsatisfiable},
		"it is invalid":      {req: elastic.Request{GPU: -1}, want: reasons{elastic.WaitUnsatisfiable: 3}, err: elastic.ErrUnsatisfiable},
		"a silent host":      {prepare: func(w *world) { w.lab.Down("b") }, req: oneCPU, want: reasons{elastic.WaitAdoption: 3}},
		"starts fail": {
			policy:  elastic.Policy{Backoff: time.Minute},
			prepare: func(w *world) { w.lab.FailStarts(errBroken) },
			req:     oneCPU, after: 9 * time.Second, want: reasons{elastic.WaitFailed: 3}, err: errBroken,
		},
		"the queue hands nothing out": {
			policy:  elastic.Policy{NodeSize: eight},
			prepare: func(w *world) { w.queue.closed["a:1"] = true },
			req:     oneCPU, after: 9 * time.Second, want: reasons{elastic.WaitQueue: 3},
		},
	} {
		t.Run(name, func(t *testing.T) {
			inWorlds(t, func(w *world) {
				if c.prepare != nil {
					c.prepare(w)
				}
				w.queue.submit(3, c.req, time.Hour)
				m := w.master(c.policy)
				w.pass(c.after + time.Second/2)
				require.Equal(w, c.want, m.reasons())
				wait := m.scaler.Status().Waiting[0]
				assert.Equal(w, c.req, wait.Request)
				assert.ErrorIs(w, wait.Err, c.err)
			})
		})
	}
}

func TestStatusSaysThatIdleNodesAreMakingWay(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		w := worldOf(t, smallHost)
		scaler := elastic.NewScaler(slowToStop{w.lab.Factory(), make(chan struct{}, 1)}, w.queue, elastic.Policy{MinNodes: 4})
		go func() { _ = scaler.Run(t.Context()) }()
		w.pass(10 * time.Second)
		w.queue.submit(1, fourCPUs, time.Hour)
		w.pass(2 * time.Second)
		assert.Equal(t, elastic.WaitMakingWay, scaler.Status().Waiting[0].Reason)
		w.pass(time.Minute)
	})
}

func TestStatusSaysUntilWhenARequestBacksOff(t *testing.T) {
	inWorlds(t, func(w *world) {
		w.lab.FailStarts(errBroken)
		m := w.master(elastic.Policy{MinNodes: 1, Backoff: time.Minute})
		failed := time.Now().Add(5 * time.Second)
		w.pass(10 * time.Second)
		backoffs := m.scaler.Status().Backoffs
		require.Len(w, backoffs, 1)
		assert.Equal(w, failed.Add(time.Minute), backoffs[0].Until)
		assert.ErrorIs(w, backoffs[0].Err, errBroken)

		w.lab.FailStarts(nil)
		w.pass(2 * time.Minute)
		assert.Empty(w, m.scaler.Status().Backoffs)
	})
}

func TestStatusIsEmptyBeforeRunAndKeepsTheNodesAfterIt(t *testing.T) {
	inWorlds(t, func(w *world) {
		before, err := json.Marshal(elastic.NewScaler(w.lab.Factory(), w.queue, elastic.Policy{}).Status())
		require.NoError(w, err)
		assert.JSONEq(w, `{"running": false, "nodes": [], "waiting": [], "backoffs": [], "failing": []}`, string(before))

		m := w.master(elastic.Policy{MinNodes: 1})
		w.pass(10 * time.Second)
		w.queue.submit(1, fourCPUs, time.Hour)
		w.pass(2 * time.Second)
		assert.True(w, m.scaler.Status().Running)
		m.scaler.Status().Nodes[0].Phase = "changed by a caller"
		assert.Equal(w, []elastic.Phase{elastic.PhaseIdle, elastic.PhaseStarting}, m.phases())

		_ = m.quit()
		assert.False(w, m.scaler.Status().Running)
		assert.Equal(w, []elastic.Phase{elastic.PhaseIdle}, m.phases())
		assert.Empty(w, m.reasons())
	})
}

func TestStatusIsWrittenWithItsErrorsAsText(t *testing.T) {
	at, req := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC), elastic.Request{GPU: 1, Hosts: []string{"a"}}
	text, err := json.Marshal(elastic.Status{
		At:       at,
		Waiting:  []elastic.Wait{{Request: req, Count: 2, Reason: elastic.WaitMaxNodes}},
		Backoffs: []elastic.Backoff{{Request: req, Until: at, Err: errBroken}},
		Failing:  []elastic.Failure{{Kind: elastic.FailedDemand, At: at, Err: errBroken}},
	})
	require.NoError(t, err)
	request := `{"cpu": 0, "max_cpu": 0, "memory": 0, "scratch": 0, "gpu": 1, "gpu_memory": 0, "gpu_share": 0,
		"exclusive": false, "labels": {}, "hosts": ["a"]}`
	assert.JSONEq(t, `{"running": false, "at": "2026-01-01T00:00:00Z", "nodes": [],
		"waiting": [{"request": `+request+`, "count": 2, "reason": "max_nodes", "error": ""}],
		"backoffs": [{"request": `+request+`, "until": "2026-01-01T00:00:00Z", "error": "broken"}],
		"failing": [{"kind": "demand", "at": "2026-01-01T00:00:00Z", "node": "", "request": null, "error": "broken"}]}`, string(text))
}

func TestTheHookHearsOfEachKindOfFailure(t *testing.T) {
	for kind, cause := range map[elastic.FailureKind]func(w *world, m *master){
		elastic.FailedStart:  func(w *world, _ *master) { w.lab.FailStarts(errBroken); w.queue.submit(1, fourCPUs, time.Hour) },
		elastic.FailedJoin:   func(w *world, _ *master) { w.queue.with(func() { w.queue.deaf = true }) },
		elastic.FailedEarly:  func(w *world, _ *master) { w.lab.Kill("a:1") },
		elastic.FailedNode:   func(w *world, _ *master) { w.pass(time.Minute); w.lab.Kill("a:1") },
		elastic.FailedHost:   func(w *world, _ *master) { w.lab.Down("a") },
		elastic.FailedDemand: func(w *world, _ *master) { w.queue.with(func() { w.queue.err = errBroken }) },
		elastic.FailedStop:   func(w *world, m *master) { m.with(func() { m.shutdownErr = errBroken }); w.lab.Drain("a") },
	} {
		t.Run(string(kind), func(t *testing.T) {
			inWorlds(t, func(w *world) {
				var heard []elastic.Failure
				m := w.master(elastic.Policy{MinNodes: 1, OnFailure: func(f elastic.Failure) { heard = append(heard, f) }})
				w.pass(7 * time.Second)
				cause(w, m)
				w.pass(3 * time.Minute)
				_ = m.quit()
				require.NotEmpty(w, heard)
				for _, failure := range heard {
					assert.Equal(w, kind, failure.Kind)
					assert.Error(w, failure.Err)
					assert.Equal(w, kind == elastic.FailedStart || kind == elastic.FailedDemand, failure.Node == "")
					assert.Equal(w, slices.Contains([]elastic.FailureKind{"start", "join", "early"}, kind), failure.Request != nil)
				}
			})
		})
	}
}

// brokenCalls is a Factory that can only adopt, and a Queue that can only tell of one busy node and one idle.
type brokenCalls struct{ *elastictest.Factory }

func (brokenCalls) Nodes(context.Context) ([]elastic.Node, error)    { return nil, errBroken }
func (brokenCalls) Watch(context.Context, func(elastic.Event)) error { return errBroken }
func (brokenCalls) Retire(context.Context, elastic.NodeID) error     { return errBroken }
func (brokenCalls) Cordon(context.Context, elastic.NodeID) error     { return errBroken }

func (brokenCalls) Demand(context.Context) (elastic.Demand, error) {
	return elastic.Demand{Joined: map[elastic.NodeID]elastic.Load{"a:1": {Busy: true}, "a:2": {}}}, nil
}

func TestTheHookFindsItsFailureInTheStatus(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		lab := elastictest.NewLab(smallHost)
		for range 2 {
			_, err := lab.Factory().Create(t.Context(), oneCPU)
			require.NoError(t, err)
		}
		lab.Drain("a")
		var scaler *elastic.Scaler
		heard, broken := map[elastic.FailureKind]int{}, brokenCalls{lab.Factory()}
		scaler = elastic.NewScaler(broken, broken, elastic.Policy{OnFailure: func(f elastic.Failure) {
			heard[f.Kind]++
			assert.Contains(t, scaler.Status().Failing, f)
			assert.Equal(t, errBroken, f.Err)
		}})
		ctx, cancel := context.WithTimeout(t.Context(), 8500*time.Millisecond)
		defer cancel()
		var readers sync.WaitGroup
		readers.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(time.Second) {
				assert.LessOrEqual(t, len(scaler.Status().Nodes), 2)
			}
		})
		_ = scaler.Run(ctx)
		readers.Wait()
		assert.Equal(t, map[elastic.FailureKind]int{"watch": 1, "list": 8, "cordon": 2, "retire": 2}, heard)
	})
}

func TestAFullLabIsNoFailure(t *testing.T) {
	onSmallHost(t, func(w *world) {
		w.queue.submit(2, fourCPUs, time.Minute)
		w.master(elastic.Policy{OnFailure: func(f elastic.Failure) { w.Errorf("the hook heard of %v", f) }})
		w.pass(10 * time.Minute)
		assert.Equal(w, 2, w.queue.finished())
	})
}
