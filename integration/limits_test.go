//go:build linux

package integration

import (
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/pool/pool/deploy"
	"github.com/pool/pool/elastic"
	"github.com/pool/pool/sshpool"
)

func TestEnforcePinsNodesToCPUsOfTheirOwn(t *testing.T) {
	l := parallelLab(t, 4096)
	pool, w := l.open(), sleeper()
	w.Enforce = true
	pinned := map[unix.CPUSet]bool{}
	nodes := l.mustStart(pool, w, sshpool.StartOptions{Count: runtime.NumCPU()})
	for _, node := range nodes {
		var set unix.CPUSet
		require.NoError(t, unix.SchedGetaffinity(node.WorkerPID, &set))
		assert.Equal(t, 1, set.Count())
		pinned[set] = true
	}
	assert.Len(t, pinned, len(nodes))
	_, err := pool.Start(l.ctx(), w, sshpool.StartOptions{})
	assert.ErrorContains(t, err, "0 real CPUs are left to pin")
}

func TestEnforceEndsANodeThatPassesItsReservation(t *testing.T) {
	l := parallelLab(t, 4)
	pool, hog, litterer := l.open(), helper("hog"), script(`head -c 5000000 /dev/urandom >"$POOL_SCRATCH_DIR/x"; exec sleep 600`)
	hog.Request.Memory, litterer.Request.Scratch = 100*elastic.MiB, 2*elastic.MiB
	unbound := l.startOne(pool, hog)
	hog.Enforce, litterer.Enforce = true, true
	for cause, w := range map[string]deploy.Worker{"memory": hog, "scratch": litterer} {
		node := l.ended(pool, l.startOne(pool, w).ID)
		assert.Equal(t, cause, node.Cause)
		assert.Regexp(t, `used \d+ MiB of `+cause+`, over the \d+ MiB`, node.Reason)
	}
	l.await("ps shows the real use beside the claim", func() bool {
		use := l.record(string(unbound.ID)).Usage
		return use != nil && use.Memory >= 200*elastic.MiB
	})
}

func TestADrainStopsTheRestWithNoMasterPresent(t *testing.T) {
	l := parallelLab(t, 2, 2)
	factory := l.open().Factory(sleeper())
	node, err := factory.Create(l.ctx(), elastic.Request{Hosts: []string{"a"}})
	require.NoError(t, err)
	l.pool("drain", "a", "--reason", "reinstall")
	nodes, err := factory.Nodes(l.ctx())
	require.NoError(t, err)
	assert.True(t, nodes[0].Draining)
	assert.Equal(t, "b", l.start("--", "true")[:1])

	supervisor := l.process(node.PID)
	l.pool("drain", "a", "--reason", "reinstall", "--after", "1s")
	l.host("a").Stop()
	l.await("the node has ended", func() bool { return !supervisor.alive() })
	l.host("a").Restart()
	assert.Equal(t, "drain", l.record(string(node.ID)).Cause)
}

func TestPreemptibleNodesYieldAndNoMoreThanNeeded(t *testing.T) {
	l := parallelLab(t, 4, 1)
	var idle []string
	for _, cpu := range []string{"1", "2", "1"} {
		idle = append(idle, l.start("--host", "a", "--preemptible", "--cpu", cpu, "--ready", "log:1", "--", "sh", "-c",
			`trap 'echo saved; exit' TERM; echo $POOL_PREEMPTIBLE; while :; do sleep 0.05; done`))
	}
	assert.Equal(t, "b", l.start("--", "sleep", "600")[:1], "free room goes first")
	assert.Equal(t, 3, l.try("start", "--preemptible", "--", "true").code)
	l.start("--cpu", "2", "--", "sleep", "600")
	assert.Equal(t, "preempt", l.record(idle[1]).Cause)
	assert.Equal(t, "1\nsaved\n", l.pool("logs", idle[1]))
	assert.Len(t, l.ps(), 4)
	assert.Equal(t, 3, l.try("start", "--cpu", "3", "--", "true").code)
	assert.Len(t, l.ps(), 4, "nothing is stopped in vain")
}

func TestAHostIsWokenWhenNothingElseFits(t *testing.T) {
	l := parallelLab(t, 1, 2, 8)
	for _, name := range []string{"b", "c"} {
		l.set(l.host(name).keys, "wake", "echo $POOL_HOST >>"+l.path("woken"))
		l.host(name).Stop()
	}
	assert.Equal(t, "a", l.start("--", "sleep", "600")[:1])
	assert.NoFileExists(t, l.path("woken"))
	master := l.command("start", "--cpu", "4", "--", "sleep", "600").begin()
	assert.Equal(t, "c", l.awaitFile(l.path("woken")))
	l.host("c").Restart()
	assert.Equal(t, "c:", master.end().stdout[:2])

	l.set(l.host("b").keys, "wake", "echo no BMC >&2; exit 1")
	assert.Contains(t, l.try("start", "--host", "b", "--", "true").stderr, "no BMC")
}

func TestATypoPreemptsOnOneHostAtMost(t *testing.T) {
	l := parallelLab(t, 1, 1, 1)
	l.pool("start", "-n", "3", "--preemptible", "--", "sleep", "600")
	assert.Contains(t, l.try("start", "--", "pyhton").stderr, "not found")
	assert.Len(t, l.ps(), 2)
}

func TestMoreCPUsThanCanEverBePinnedAreUnsatisfiable(t *testing.T) {
	l := parallelLab(t, 4096)
	w := sleeper()
	w.Enforce, w.Request.CPU = true, runtime.NumCPU()+1
	_, err := l.open().Start(l.ctx(), w, sshpool.StartOptions{Wait: time.Hour})
	assert.ErrorIs(t, err, elastic.ErrUnsatisfiable)
}
