//go:build linux

package integration

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pool/pool/deploy"
	"github.com/pool/pool/elastic"
	"github.com/pool/pool/internal/sshdlab"
	"github.com/pool/pool/sshpool"
)

// backlog is a queue whose requests wait for good, so that each keeps the node that it gets.
type backlog struct {
	mu       sync.Mutex
	waiting  []elastic.Request
	rejected []error
}

func (b *backlog) add(req elastic.Request) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.waiting = append(b.waiting, req)
}

func (b *backlog) Demand(context.Context) (elastic.Demand, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return elastic.Demand{Waiting: slices.Clone(b.waiting), Anonymous: true}, nil
}

func (*backlog) Retire(context.Context, elastic.NodeID) error { return nil }

func (b *backlog) Reject(_ context.Context, _ elastic.Request, cause error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.rejected = append(b.rejected, cause)
}

func (b *backlog) rejections() []error {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.rejected)
}

// scaling is a running Scaler, with the results of its Creates.
type scaling struct {
	*sshpool.Factory
	*backlog
	wait func() error

	mu      sync.Mutex
	results []error
}

func (s *scaling) Create(ctx context.Context, req elastic.Request) (elastic.Node, error) {
	node, err := s.Factory.Create(ctx, req)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.results = append(s.results, err)
	return node, err
}

// creates counts those that ended with that kind of error, or with none.
func (s *scaling) creates(kind error) (n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, err := range s.results {
		if errors.Is(err, kind) {
			n++
		}
	}
	return n
}

// runScaler has an idle time that no test outlasts, and tries again soon.
func (l *lab) runScaler(f *sshpool.Factory, policy elastic.Policy, waiting ...elastic.Request) *scaling {
	policy.IdleTimeout, policy.Interval, policy.Backoff = time.Hour, 50*time.Millisecond, 20*time.Millisecond
	ctx, cancel := context.WithCancel(l.ctx())
	result := make(chan error, 1)
	s := &scaling{Factory: f, backlog: &backlog{waiting: waiting}, wait: sync.OnceValue(func() error { return <-result })}
	go func() { result <- elastic.NewScaler(s, s, policy).Run(ctx) }()
	l.t.Cleanup(func() {
		cancel()
		_ = s.wait()
	})
	return s
}

func (l *lab) awaitCreates(s *scaling, kind error, n int) {
	l.t.Helper()
	l.await("the Scaler's Creates have returned", func() bool { return s.creates(kind) >= n })
}

func cpusOf(nodes []elastic.Node) (cpus []int) {
	for _, node := range nodes {
		cpus = append(cpus, node.Resources.CPU)
	}
	slices.Sort(cpus)
	return cpus
}

func TestTheIdleFloorMakesWayButOnlyOnceThatWouldHelp(t *testing.T) {
	l := parallelLab(t, 4)
	pool, other := l.open(), sleeper()
	other.Name = "other"
	stranger := l.startOne(pool, other)
	s := l.runScaler(pool.Factory(sleeper()), elastic.Policy{MinNodes: 1})
	l.awaitCreates(s, nil, 1)
	before := l.live(pool)

	s.add(elastic.Request{CPU: 4})
	l.awaitCreates(s, elastic.ErrNoCapacity, 5)
	assert.Equal(t, before, l.live(pool), "the stranger's node is in the way too")

	require.NoError(t, pool.Stop(l.ctx(), sshpool.StopOptions{}, stranger.ID))
	l.awaitCreates(s, nil, 2)
	assert.Equal(t, []int{4}, cpusOf(l.live(pool)))
}

func TestANewTaskDoesNotWaitForAnIdleNodeOnASilentHost(t *testing.T) {
	l := parallelLab(t, 1, 1)
	proxies := map[string]*sshdlab.Proxy{"a": l.proxy("a"), "b": l.proxy("b")}
	onlooker := l.direct()
	// The agents are installed first, which the short timeout is not meant to cover.
	require.Empty(t, l.live(onlooker))
	s := l.runScaler(l.open(short).Factory(sleeper()), elastic.Policy{MinNodes: 1})
	l.awaitCreates(s, nil, 1)

	proxies[hostsOf(l.live(onlooker))].Silence()
	s.add(elastic.Request{})
	l.awaitCreates(s, nil, 2)
	assert.Equal(t, "ab", hostsOf(l.live(onlooker)))
}

func TestATaskStartsAtItsOwnSizeWhenNodeSizeFindsNoRoom(t *testing.T) {
	l := parallelLab(t, 4)
	pool := l.open()
	one := elastic.Request{CPU: 1}
	s := l.runScaler(pool.Factory(sleeper()), elastic.Policy{NodeSize: elastic.Request{CPU: 3}}, one, one, one, one)
	l.awaitCreates(s, nil, 2)
	assert.Equal(t, []int{1, 3}, cpusOf(l.live(pool)))
}

func TestAFaultyWorkerEndsRun(t *testing.T) {
	l := parallelLab(t, 1)
	pool := l.open()
	for want, spoil := range map[string]func(*deploy.Worker){
		"there is nothing to run": func(w *deploy.Worker) { w.Command = nil },
		"cannot read":             func(w *deploy.Worker) { w.Files = []deploy.File{{Path: l.path("missing")}} },
		"NO_SUCH_TOKEN":           func(w *deploy.Worker) { w.Secrets = []deploy.Secret{{Name: "token", Env: "NO_SUCH_TOKEN"}} },
		"negative amount":         func(w *deploy.Worker) { w.Request.CPU = -1 },
		`no host "gone"`: func(w *deploy.Worker) {
			w.Leader = &deploy.Worker{Name: "head", Command: w.Command, Request: elastic.Request{Hosts: []string{"gone"}}}
		},
	} {
		w := sleeper()
		spoil(&w)
		err := l.runScaler(pool.Factory(w), elastic.Policy{MinNodes: 1}).wait()
		assert.ErrorIs(t, err, elastic.ErrUnusable)
		assert.ErrorAs(t, err, new(*sshpool.ConfigError))
		assert.ErrorContains(t, err, want)
	}
}

func TestAFileThatIsBeingRebuiltDoesNotEndRun(t *testing.T) {
	l := parallelLab(t, 2)
	w, program := sleeper(), l.write(l.path("program"), "1", 0o644)
	w.Files = []deploy.File{{Path: program}}
	s := l.runScaler(l.open().Factory(w), elastic.Policy{}, elastic.Request{})
	l.awaitCreates(s, nil, 1)
	require.NoError(t, os.Remove(program))
	s.add(elastic.Request{})
	l.awaitCreates(s, elastic.ErrUnusable, 3)
	l.write(program, "2", 0o644)
	l.awaitCreates(s, nil, 2)
}

func TestAClosedPoolEndsRun(t *testing.T) {
	l := parallelLab(t, 1)
	pool := l.open()
	s := l.runScaler(pool.Factory(sleeper()), elastic.Policy{MinNodes: 1})
	l.awaitCreates(s, nil, 1)
	require.NoError(t, pool.Close())
	assert.ErrorIs(t, s.wait(), elastic.ErrUnusable)
	assert.ErrorIs(t, l.runScaler(pool.Factory(sleeper()), elastic.Policy{}).wait(), elastic.ErrUnusable, "nor does one begin")
}

func TestRequestsThatCanNeverRunAreRejectedAndTheRestAreServed(t *testing.T) {
	l := parallelLab(t, 1, 1)
	pool := l.open()
	s := l.runScaler(pool.Factory(sleeper()), elastic.Policy{},
		elastic.Request{CPU: -1}, elastic.Request{GPUShare: 2, Memory: elastic.MiB}, elastic.Request{Hosts: []string{"gone"}},
		elastic.Request{Hosts: []string{"gone", "b"}})
	for _, want := range []string{"negative amount", "at least one GPU", `no host "gone"`} {
		l.await("a request is rejected for "+want, func() bool {
			return slices.ContainsFunc(s.rejections(), func(err error) bool {
				return errors.Is(err, elastic.ErrUnsatisfiable) && strings.Contains(err.Error(), want)
			})
		})
	}
	l.awaitCreates(s, nil, 1)
	assert.Equal(t, "b", hostsOf(l.live(pool)))
}

func TestAFactoryLeavesOutHostsThatHaveLeftTheInventory(t *testing.T) {
	l := parallelLab(t, 2, 2)
	pool, w := l.open(), sleeper()
	w.Request.Hosts = []string{"gone", "b"}
	w.Leader = &deploy.Worker{Name: "head", Command: w.Command, NoLoginShell: true, Request: w.Request}
	_, err := pool.Factory(w).Create(l.ctx(), elastic.Request{})
	require.NoError(t, err)
	assert.Equal(t, "bb", hostsOf(l.live(pool)))
	assert.Equal(t, 2, l.try("start", "--host", "gone", "--host", "a", "--", "true").code, "a name that is typed is still checked")
}

func TestTasksWaitForHostsThatAreDisabledInTheConfig(t *testing.T) {
	l := parallelLab(t, 4, 1)
	l.set(l.host("a").keys, "enabled", false)
	s := l.runScaler(l.open().Factory(sleeper()), elastic.Policy{}, elastic.Request{CPU: 4})
	l.awaitCreates(s, elastic.ErrNoCapacity, 3)
	assert.Empty(t, s.rejections())

	s.add(elastic.Request{CPU: 5})
	l.await("what no host could hold is rejected", func() bool { return len(s.rejections()) > 0 })
	for _, flags := range [][]string{{"--cpu", "4"}, {"--host", "a"}, {"--cpu", "4", "--wait", "1h"}} {
		got := l.try(slices.Concat([]string{"start"}, flags, []string{"--", "true"})...)
		assert.Equal(t, 3, got.code, flags)
		assert.Contains(t, got.stderr, "disabled in the config")
	}
}

func TestAnAdoptedNodeIsOutdatedByItsRestartPolicyAndNotByAnEmptyEnv(t *testing.T) {
	l := parallelLab(t, 1)
	pool := l.open()
	l.startOne(pool, sleeper())
	outdated := func(w deploy.Worker) bool {
		nodes, err := pool.Factory(w).Adopt(l.ctx())
		require.NoError(t, err)
		require.Len(t, nodes, 1)
		return nodes[0].Outdated
	}
	w := sleeper()
	w.Env = map[string]string{}
	assert.False(t, outdated(w))
	w.Restart = deploy.RestartAlways
	assert.True(t, outdated(w))
}
