//go:build linux

package sshpool_test

import (
	"bytes"
	"context"
	"fmt"
	"runtime"
	"runtime/pprof"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pool/pool/deploy"
	"github.com/pool/pool/elastic"
	"github.com/pool/pool/sshpool"
	"github.com/pool/pool/sshpool/internal/fakehost"
)

// goroutinesIn counts those that have a function of an internal package on their stack. No test
// that calls it runs in parallel.
func goroutinesIn(t *testing.T, pkg string) (count int) {
	t.Helper()
	synctest.Wait()
	var profile bytes.Buffer
	require.NoError(t, pprof.Lookup("goroutine").WriteTo(&profile, 1))
	_, stacks, _ := strings.Cut(profile.String(), "\n")
	for stack := range strings.SplitSeq(stacks, "\n\n") {
		if strings.Contains(stack, "sshpool/internal/"+pkg+".") {
			digits, _, _ := strings.Cut(stack, " ")
			alike, err := strconv.Atoi(digits)
			require.NoError(t, err)
			count += alike
		}
	}
	return count
}

// later lets time pass in the bubble, where that takes none.
func later(d time.Duration) { time.Sleep(d) }

func leasedSleeper(name string) deploy.Worker {
	w := longSleeper()
	w.Name, w.Lease = name, 30*time.Second
	return w
}

func tunnelledSleeper(name string) deploy.Worker {
	w := leasedSleeper(name)
	w.Master, w.Tunnel = "127.0.0.1:1", true
	return w
}

func liveNodes(t *testing.T, pool *sshpool.Pool) []elastic.Node {
	t.Helper()
	nodes, err := pool.Nodes(t.Context(), sshpool.Filter{})
	require.NoError(t, err)
	return nodes
}

func TestDroppedFactoriesWithNoNodeLeaveNoGoroutineAndNoMemory(t *testing.T) {
	fakehost.Run(t, func(t *testing.T, lab *fakehost.Lab) {
		lab.Add("a")
		lab.Add("b")
		pool := poolThrough(t, lab.NewLink(), "ann", "a", "b")
		var collected []func() bool
		for i := range 300 {
			factory := pool.Factory(leasedSleeper(fmt.Sprint("w", i)))
			_, err := factory.Adopt(t.Context())
			require.NoError(t, err)
			if i%100 == 0 {
				_, err = factory.Create(t.Context(), elastic.Request{})
				require.NoError(t, err)
				require.NoError(t, elastic.ShutdownAll(t.Context(), factory))
			}
			holder := weak.Make(factory.Holder())
			collected = append(collected, func() bool { return holder.Value() == nil })
		}
		later(time.Second)
		assert.Zero(t, goroutinesIn(t, "lease"))
		runtime.GC()
		for _, isCollected := range collected {
			require.True(t, isCollected())
		}
	})
}

func TestCallsWhoseNodesHaveEndedLeaveNoGoroutineEvenBesideADeadHost(t *testing.T) {
	fakehost.Run(t, func(t *testing.T, lab *fakehost.Lab) {
		lab.Add("a")
		b := lab.Add("b")
		pool := poolThrough(t, lab.NewLink(), "ann", "a", "b")
		lost := tunnelledSleeper("lost")
		lost.Request.Hosts = []string{"b"}
		_, err := pool.Start(t.Context(), lost, sshpool.StartOptions{})
		require.NoError(t, err)
		b.PowerOff()
		later(2 * followTimeout)

		_, err = pool.Start(t.Context(), tunnelledSleeper("started"), sshpool.StartOptions{})
		require.NoError(t, err)
		_, _ = pool.Scale(t.Context(), leasedSleeper("scaled"), sshpool.Target{Nodes: 1, Force: true})
		_, err = pool.Run(t.Context(), deploy.Worker{Command: []string{"sleep", "1"}, NoLoginShell: true}, sshpool.RunOptions{})
		require.NoError(t, err)
		keeping, stop := context.WithTimeout(t.Context(), time.Minute)
		defer stop()
		require.ErrorIs(t, pool.Keep(keeping, leasedSleeper("kept"), sshpool.Target{Nodes: 1, Force: true}), context.DeadlineExceeded)
		later(2 * time.Minute)
		require.NotZero(t, goroutinesIn(t, "lease"))

		stopped, _ := pool.StopAll(t.Context(), sshpool.StopOptions{}, sshpool.Filter{})
		assert.Len(t, stopped, 3, "all were renewed after their calls had returned")
		later(time.Minute)
		assert.Zero(t, goroutinesIn(t, "lease"))
	})
}

func TestAnIdleFactoryStillLearnsThatItIsSuperseded(t *testing.T) {
	fakehost.Run(t, func(t *testing.T, lab *fakehost.Lab) {
		lab.Add("a")
		adopter := func() *sshpool.Factory {
			factory := poolThrough(t, lab.NewLink(), "ann", "a").Factory(leasedSleeper("w"))
			_, err := factory.Adopt(t.Context())
			require.NoError(t, err)
			later(time.Minute)
			return factory
		}
		lists, creates, watches := adopter(), adopter(), adopter()
		adopter()
		_, err := lists.Nodes(t.Context())
		assert.ErrorIs(t, err, elastic.ErrSuperseded)
		_, err = creates.Create(t.Context(), elastic.Request{})
		assert.ErrorIs(t, err, elastic.ErrSuperseded)
		assert.ErrorIs(t, watches.Watch(t.Context(), func(elastic.Event) {}), elastic.ErrSuperseded)
	})
}

func TestAClosedFactoryLeavesItsNodesToTheirLeaseAndOtherFactoriesAlone(t *testing.T) {
	fakehost.Run(t, func(t *testing.T, lab *fakehost.Lab) {
		lab.Add("a")
		pool := poolThrough(t, lab.NewLink(), "ann", "a")
		led := tunnelledSleeper("closed")
		led.Master, led.Tunnel, led.Leader = "", false, new(tunnelledSleeper("leader"))
		closed, open := pool.Factory(led), pool.Factory(leasedSleeper("open"))
		_, err := closed.Create(t.Context(), elastic.Request{})
		require.NoError(t, err)
		require.NotZero(t, goroutinesIn(t, "attach"))

		require.NoError(t, closed.Close())
		require.NoError(t, closed.Close())
		assert.Zero(t, goroutinesIn(t, "lease"))
		assert.Len(t, liveNodes(t, pool), 2)
		_, err = open.Create(t.Context(), elastic.Request{})
		require.NoError(t, err)
		later(2 * time.Minute)
		left := liveNodes(t, pool)
		require.Len(t, left, 1)
		assert.Equal(t, "open", left[0].Worker)
	})
}

func TestClosingAFactoryEndsItsCallsAndTakesBackAStartUnderWay(t *testing.T) {
	fakehost.Run(t, func(t *testing.T, lab *fakehost.Lab) {
		lab.Add("a")
		pool := poolThrough(t, lab.NewLink(), "ann", "a")
		slow := leasedSleeper("w")
		slow.Ready.Log = "never"
		factory := pool.Factory(slow)
		errs := make(chan error)
		go func() { errs <- second(factory.Create(t.Context(), elastic.Request{})) }()
		go func() { errs <- factory.Watch(t.Context(), func(elastic.Event) {}) }()
		later(time.Second)
		require.Len(t, liveNodes(t, pool), 1)
		require.NoError(t, factory.Close())
		for range 2 {
			err := <-errs
			assert.ErrorIs(t, err, sshpool.ErrClosed)
			assert.EqualError(t, err, "the factory is closed")
		}
		assert.Empty(t, liveNodes(t, pool))
	})
}

func second[T any](_ T, err error) error { return err }

func third[T, U any](_ T, _ U, err error) error { return err }

func TestEveryCallAfterACloseIsErrClosed(t *testing.T) {
	fakehost.Run(t, func(t *testing.T, lab *fakehost.Lab) {
		lab.Add("a")
		ctx, w, how, all := t.Context(), longSleeper(), sshpool.StopOptions{}, sshpool.Filter{}
		pool := poolThrough(t, lab.NewLink(), "ann", "a")
		job, err := pool.Submit(ctx, w, sshpool.SubmitOptions{})
		require.NoError(t, err)
		refuses := func(f *sshpool.Factory) {
			for i, err := range []error{
				second(f.Create(ctx, elastic.Request{})),
				second(f.Nodes(ctx)),
				second(f.Adopt(ctx)),
				f.Shutdown(ctx, "a:1"),
				f.Watch(ctx, nil),
			} {
				assert.ErrorIs(t, err, sshpool.ErrClosed, i)
				assert.ErrorIs(t, err, elastic.ErrUnusable, i)
			}
		}
		factory := pool.Factory(w)
		require.NoError(t, factory.Close())
		refuses(factory)

		require.NoError(t, pool.Close())
		refuses(pool.Factory(w))
		for i, err := range []error{
			second(pool.Start(ctx, w, sshpool.StartOptions{})),
			second(pool.Run(ctx, w, sshpool.RunOptions{})),
			second(pool.Scale(ctx, w, sshpool.Target{Nodes: 1})),
			pool.Keep(ctx, w, sshpool.Target{Nodes: 1}),
			second(pool.Submit(ctx, w, sshpool.SubmitOptions{})),
			second(pool.Nodes(ctx, all)),
			second(pool.Status(ctx)),
			second(pool.Usage(ctx, sshpool.UsageOptions{})),
			second(pool.Sweeps(ctx)),
			second(pool.Jobs(ctx, job)),
			second(pool.WaitJobs(ctx, nil, job)),
			second(pool.Wait(ctx)),
			second(pool.WaitAll(ctx, all)),
			second(pool.Clean(ctx, sshpool.CleanOptions{})),
			second(pool.Doctor(ctx)),
			second(pool.HostKey(ctx, "a")),
			second(pool.Exec(ctx, "a:1", w.Command, sshpool.ExecOptions{})),
			second(pool.StopAll(ctx, how, all)),
			third(pool.StopAllWithJobs(ctx, how, all)),
			pool.Stop(ctx, how, "a:1"),
			pool.StopJobs(ctx, how, job),
			pool.Balance(ctx, nil),
			pool.Follow(ctx, time.Second, nil),
			pool.Logs(ctx, "a:1", sshpool.LogOptions{}),
			pool.Disable(ctx, "fan", "a"),
		} {
			assert.ErrorIs(t, err, sshpool.ErrClosed, i)
		}
	})
}
