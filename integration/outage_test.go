//go:build linux

package integration

import (
	"context"
	"encoding/json"
	"errors"
	"math/rand/v2"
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

func short(cfg *sshpool.Config) { cfg.SSH.Timeout = 2 * time.Second }

// counted is a worker that notes each of its starts.
func (l *lab) counted() (w deploy.Worker, starts func() int) {
	path := l.path("starts")
	return script("echo >>" + path + "; exec sleep 600"), func() int {
		content, _ := os.ReadFile(path)
		return len(content)
	}
}

func TestAStartWhoseReplyIsLostYieldsOneNode(t *testing.T) {
	l := parallelLab(t, 4, 4)
	proxy := l.proxy("a")
	pool := l.open()
	l.status(pool)
	w, starts := l.counted()
	// Replies are held back until the worker has run, and the connection is then cut.
	proxy.Delay(sshdlab.ToClient, time.Hour)
	before := proxy.Passed(sshdlab.ToClient)
	var cutting sync.WaitGroup
	cutting.Go(func() {
		l.await("the worker runs", func() bool { return starts() == 1 })
		// Bytes that come once the delay is lifted then wait behind these.
		l.await("some bytes are held", func() bool { return proxy.Passed(sshdlab.ToClient) > before })
		proxy.Delay(sshdlab.ToClient, 0)
		proxy.Cut()
	})
	node := l.startOne(pool, w)
	cutting.Wait()
	assert.Equal(t, 2, proxy.Accepted())
	assert.Equal(t, 1, starts())
	nodes := l.live(pool)
	require.Len(t, nodes, 1)
	assert.Equal(t, node.ID, nodes[0].ID)
}

func TestAStartCutAtAnyByteYieldsOneNode(t *testing.T) {
	l := parallelLab(t, 64)
	proxy := l.proxy("a")
	pool := l.open()
	l.status(pool)
	w, starts := l.counted()
	want := 0
	for _, direction := range []sshdlab.Direction{sshdlab.ToServer, sshdlab.ToClient} {
		for after := 0; after < 3000; after += 450 {
			proxy.CutAfter(direction, after)
			l.startOne(pool, w)
			want++
			require.Len(t, l.live(pool), want)
		}
	}
	l.await("all have run", func() bool { return starts() >= want })
	assert.Equal(t, want, starts())
}

func TestAHostLostDuringAStartIsNotPassedOver(t *testing.T) {
	l := parallelLab(t, 4, 4)
	proxy := l.proxy("a")
	pool := l.open(short)
	l.status(pool)
	w, starts := l.counted()
	proxy.Delay(sshdlab.ToClient, time.Hour)
	_, err := pool.Start(l.ctx(), w, sshpool.StartOptions{})
	require.ErrorIs(t, err, elastic.ErrOutcomeUnknown)
	assert.Equal(t, 1, starts())
	assert.Equal(t, "a", hostsOf(l.live(l.direct())), "any other master sees the node")

	proxy.Delay(sshdlab.ToClient, 0)
	proxy.Cut()
	other := l.direct()
	l.await("the start is undone once the host is back", func() bool { return len(l.live(other)) == 0 })
}

func TestAMasterKilledAtAnyMomentForgetsNothing(t *testing.T) {
	l := parallelLab(t, 64)
	l.pool("status")
	random := rand.New(rand.NewPCG(1, 2))
	began := time.Now()
	l.start("--", "true")
	span := time.Since(began)
	for range 20 {
		master := l.command("start", "--", "sh", "-c", `echo "$POOL_NODE_ID" >>`+l.path("ran")+"; exec sleep 600").begin()
		select {
		case <-time.After(span/2 + time.Duration(random.Int64N(int64(span)))):
		case <-master.done:
		}
		master.kill()
	}
	pool := l.open()
	l.await("the ledger and the workers agree", func() bool {
		var listed []string
		for _, node := range l.live(pool) {
			listed = append(listed, string(node.ID))
		}
		ran, _ := os.ReadFile(l.path("ran"))
		return slices.Equal(slices.Sorted(slices.Values(listed)), slices.Sorted(strings.FieldsSeq(string(ran)))) &&
			l.status(pool)["a"].Free.CPU == 64-len(listed)
	})
}

func TestALeaseEndsTheNodeOfASilentMasterOnly(t *testing.T) {
	l := parallelLab(t, 4)
	w := sleeper()
	w.Lease = 3 * time.Second
	staying, leaving := l.open(), l.open()
	kept := l.startOne(staying, w)
	forever := l.start("--", "sleep", "600")
	dropped := l.startOne(leaving, w)
	require.NoError(t, leaving.Close())

	// All this listing renews nothing.
	l.await("the lease has run out", func() bool { return len(l.live(staying)) == 2 })
	assert.Equal(t, "lease", l.ended(staying, dropped.ID).Cause)
	assert.Equal(t, elastic.Running, l.record(string(kept.ID)).State, "it is older than the one that ended")
	assert.Equal(t, elastic.Running, l.record(forever).State)
}

func TestNodesOnASilentHostAreUnknownNotDead(t *testing.T) {
	l := parallelLab(t, 1, 1)
	proxy := l.proxy("a")
	pool := l.open(short)
	first, second := l.startOne(pool, sleeper()), l.startOne(pool, sleeper())
	proxy.Silence()

	nodes, err := pool.Nodes(l.ctx(), sshpool.Filter{})
	partial, ok := errors.AsType[*elastic.PartialError](err)
	require.True(t, ok, err)
	assert.Equal(t, []string{"a"}, partial.Hosts)
	states := map[string]elastic.State{}
	for _, node := range nodes {
		states[node.Host] = node.State
	}
	assert.Equal(t, map[string]elastic.State{"a": elastic.Unknown, "b": elastic.Running}, states)

	l.set(l.ssh, "timeout", "2s")
	got := l.try("ps", "--json")
	var listing struct{ Unreachable []string }
	require.NoError(t, json.Unmarshal([]byte(got.stdout), &listing))
	assert.Equal(t, []string{"a"}, listing.Unreachable, "a new master says that its list is partial")

	proxy.Resume()
	proxy.Cut()
	require.NoError(t, pool.Stop(l.ctx(), sshpool.StopOptions{}, first.ID, second.ID))
}

func TestAHostThatAcceptsAndStaysSilentHangsNothing(t *testing.T) {
	l := parallelLab(t, 4, 4)
	l.host("a").keys["port"] = l.Silent().Port
	// No deadline helps here: the start must not wait for the silent host at all.
	l.set(l.ssh, "timeout", "1h")
	assert.Equal(t, "b", l.start("--", "sleep", "600")[:1])
	assert.Equal(t, "bb", hostsOf(l.mustStart(l.open(), sleeper(), sshpool.StartOptions{Count: 2})))

	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	_, err := l.open().Status(ctx)
	require.ErrorIs(t, err, context.DeadlineExceeded)

	l.set(l.ssh, "timeout", "2s")
	assert.Regexp(t, `(?s)a +unreachable.*b +up`, l.pool("status"))
}

func (l *lab) mustStart(pool *sshpool.Pool, w deploy.Worker, options sshpool.StartOptions) []elastic.Node {
	l.t.Helper()
	nodes, err := pool.Start(l.ctx(), w, options)
	require.NoError(l.t, err)
	return nodes
}

func TestAHostThatSendsGarbageCostsOnlyItself(t *testing.T) {
	for name, command := range map[string]string{
		"endless noise":     "yes",
		"noise as an agent": `printf '\npool-agent-ready\n'; exec cat /dev/urandom`,
		"zeros as an agent": `printf '\npool-agent-ready\n'; exec cat /dev/zero`,
		"a mute agent":      `printf '\npool-agent-ready\n'; exec cat >/dev/null`,
		"nothing":           "exec cat >/dev/null",
		"no shell":          "echo This account is not available.; exit 1",
	} {
		t.Run(name, func(t *testing.T) {
			l := parallelLab(t)
			l.add("a", keys{"cpu": 1}, sshdlab.Options{Config: []string{"ForceCommand " + command}})
			l.add("b", keys{"cpu": 1}, sshdlab.Options{})
			pool := l.open(short)
			assert.Equal(t, "b", l.startOne(pool, sleeper()).Host)
			assert.Equal(t, sshpool.HostUnreachable, l.status(pool)["a"].State)
		})
	}
}

func TestAChangedHostKeyRunsNothing(t *testing.T) {
	for _, transport := range []string{"builtin", "openssh"} {
		t.Run(transport, func(t *testing.T) {
			l := parallelLab(t, 1)
			l.set(l.ssh, "transport", transport)
			l.host("a").Reinstall()
			got := l.try("start", "--", "touch", l.path("ran"))
			assert.Equal(t, 1, got.code)
			assert.Regexp(t, `host key changed.*pool trust --replace a`, got.stderr)
			assert.NoFileExists(t, l.path("ran"))
			assert.NoDirExists(t, l.host("a").ledger())
			assert.NotContains(t, l.host("a").Log(), "Accepted")

			l.pool("trust", "--replace", "--yes", "a")
			l.start("--", "true")
		})
	}
}

func TestACancelledStartLeavesNoNode(t *testing.T) {
	l := parallelLab(t, 1)
	master := l.command("start", "--ready", "log:never", "--", "sh", "-c", "echo $$ >"+l.path("pid")+"; exec sleep 600").begin()
	worker := l.processIn(l.path("pid"))
	require.NoError(t, master.Process.Signal(os.Interrupt))
	assert.NotZero(t, master.end().code)
	assertGone(t, worker)
	assert.Empty(t, l.ps())
}
