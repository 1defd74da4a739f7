//go:build engines && linux

package main

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/gomodule/redigo/redis"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pool/pool/elastic"
	"github.com/pool/pool/elastic/elastictest"
)

// startRedis returns a queue on a server of its own, whose sessions outlast any test.
func startRedis(t *testing.T) *queue {
	server, err := filepath.Abs("../../.tools/redis/bin/redis-server")
	require.NoError(t, err)
	cmd := exec.CommandContext(t.Context(), server, "--port", "0", "--unixsocket", "s", "--save", "")
	cmd.Dir, cmd.SysProcAttr = shortTempDir(t), &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	require.NoError(t, cmd.Start(), "make test-engines installs it")
	q := newQueue("unix", filepath.Join(cmd.Dir, "s"), "", time.Hour)
	t.Cleanup(func() { _, _ = q.Close(), cmd.Wait() })
	require.Eventually(t, func() bool {
		_, err := q.Demand(t.Context())
		return err == nil
	}, time.Minute, 5*time.Millisecond)
	return q
}

// shortTempDir fits in the address of a socket, as one that is named for a test may not.
func shortTempDir(t *testing.T) string {
	dir, err := os.MkdirTemp("", "redis-") //nolint:usetesting // See above.
	require.NoError(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

func (q *queue) do(command string, args ...any) (any, error) {
	conn := q.Get()
	defer conn.Close()
	return conn.Do(command, args...)
}

// fallSilent renews the session for a last millisecond.
func (s session) fallSilent() error {
	_, err := s.queue.run(context.Background(), renewScript, s.node, s.token, 1)
	return err
}

// puppet is a worker whose commands are the numbers of the suite's tasks.
type puppet struct {
	session
	t    *testing.T
	busy bool
}

func (p *puppet) Take() (int, error) {
	command, found, err := p.take(p.t.Context())
	if !found || p.busy {
		return 0, err
	}
	p.busy = true
	return strconv.Atoi(command)
}

func (p *puppet) Finish(task int) error {
	p.busy = false
	return p.finish(p.t.Context(), result{Command: strconv.Itoa(task)})
}

func (p *puppet) Die() { assert.NoError(p.t, p.fallSilent()) }

func TestTheQueueConforms(t *testing.T) {
	elastictest.RunQueue(t, func(t *testing.T) elastictest.QueueSubject {
		q := startRedis(t)
		return elastictest.QueueSubject{
			Queue: q,
			Submit: func(task int, _ elastic.Request) error {
				_, err := q.do("RPUSH", "todo", task)
				return err
			},
			Join: func(node elastic.Node) (elastictest.QueueWorker, error) {
				s, err := q.join(t.Context(), node.ID)
				return &puppet{session: s, t: t}, err
			},
			Forget: func(id elastic.NodeID) error { return q.reopen(t.Context(), id) },
		}
	})
}

func (q *queue) list(t *testing.T, key string) []string {
	items, err := redis.Strings(q.do("LRANGE", key, 0, -1))
	require.NoError(t, err)
	return items
}

func TestATaskHasOneResultHoweverOftenItIsBegunOrReported(t *testing.T) {
	q, ctx := startRedis(t), t.Context()
	_, err := q.do("RPUSH", "todo", "first", "second")
	require.NoError(t, err)
	var sessions []session
	for range 2 {
		s, err := q.join(ctx, "a:1")
		require.NoError(t, err)
		for range 2 {
			command, _, err := s.take(ctx)
			require.NoError(t, err)
			require.Equal(t, "first", command)
		}
		sessions = append(sessions, s)
	}
	require.ErrorIs(t, sessions[0].finish(ctx, result{Output: "late"}), errDropped)
	require.NoError(t, sessions[0].leave(ctx))
	for range 2 {
		require.NoError(t, sessions[1].finish(ctx, result{Command: "first"}))
	}
	assert.Equal(t, []string{`{"command":"first","node":"","output":""}`}, q.list(t, "done"))
	assert.Equal(t, []string{"second"}, q.list(t, "todo"))
	demand, err := q.Demand(ctx)
	require.NoError(t, err)
	assert.WithinDuration(t, time.Now(), demand.Joined["a:1"].LastBusy, time.Minute)
}

func TestAWorkerThatIsStoppedGivesItsTaskBackAtOnce(t *testing.T) {
	q := startRedis(t)
	_, err := q.do("RPUSH", "todo", "sleep 600")
	require.NoError(t, err)
	s, err := q.join(t.Context(), "a:1")
	require.NoError(t, err)
	ctx, stop := context.WithCancel(t.Context())
	var serving sync.WaitGroup
	serving.Go(func() { assert.ErrorIs(t, s.serve(ctx), context.Canceled) })
	assert.Eventually(t, func() bool { return len(q.list(t, "todo")) == 0 }, time.Minute, 5*time.Millisecond)
	stop()
	serving.Wait()
	assert.Equal(t, []string{"sleep 600"}, q.list(t, "todo"))
	assert.Empty(t, q.list(t, "done"))
}
