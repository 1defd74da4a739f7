//go:build linux

package integration

import (
	"encoding/json"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pool/pool/elastic"
)

// obliging exits with 0 when it is told to end, and says when it is ready to.
const obliging = "trap 'exit 0' TERM; echo $POOL_NODE_ID; while :; do sleep 0.05; done"

type waited struct {
	Nodes []struct {
		ID, State, Worker string
		Rank              *int
		Failed            bool
	}
	Unreachable []string
	Earlier     struct{ Nodes, Failed int }
}

func (l *lab) wait(code int, args ...string) (result waited) {
	l.t.Helper()
	got := l.try(append([]string{"wait", "--json"}, args...)...)
	require.Equal(l.t, code, got.code, got.stderr)
	require.NoError(l.t, json.Unmarshal([]byte(got.stdout), &result))
	return result
}

func TestAWorkerThatALimitCutsShortHasFailedEverywhere(t *testing.T) {
	t.Parallel()
	for _, cause := range []string{"time", "lease"} {
		t.Run(cause, func(t *testing.T) {
			l := parallelLab(t, 1)
			run := l.command("run", "--no-login-shell", "--"+cause, "3s", "--command", obliging).begin()
			run.shows("\n")
			id := strings.TrimSpace(run.stdout.String())
			if cause == "lease" {
				require.NoError(t, run.Process.Signal(syscall.SIGSTOP))
			}
			node := l.ended(l.open(), elastic.NodeID(id))
			_ = run.Process.Signal(syscall.SIGCONT) // One that was not suspended may have ended.

			assert.Equal(t, []any{cause, 0, true}, []any{node.Cause, *node.ExitCode, node.Failed()})
			assert.Equal(t, 124, run.end().code)
			assert.True(t, l.wait(1, id).Nodes[0].Failed)
			assert.Len(t, l.ps("--failed"), 1)
		})
	}
}

func TestAWorkerThatIsStoppedAndExitsWellHasNotFailedButTheRestOfItsGangHas(t *testing.T) {
	l := parallelLab(t, 2)
	run := l.command("run", "-n", "2", "--command", `[ $POOL_RANK = 0 ] || exec sleep 600; read line; `+obliging)
	run.Stdin = strings.NewReader("ready\n")
	run.begin().shows("\n")
	id := strings.Fields(run.stdout.String())[1]
	l.pool("stop", id)
	assert.Equal(t, 143, run.end().code)
	assert.False(t, l.wait(0, id).Nodes[0].Failed)
	assert.Len(t, l.ps("--failed"), 1)
}

func TestAWaitAfterALoopOfStartsSaysWhatItLeftOut(t *testing.T) {
	l := parallelLab(t, 2)
	began := time.Now().Format(time.RFC3339)
	for _, code := range []string{"7", "0", "0"} {
		l.try("wait", l.start("--name", "trial", "--command", "exit "+code))
	}
	got := l.try("wait", "--worker", "trial")
	assert.Zero(t, got.code)
	assert.Contains(t, got.stderr, "left out 2 earlier nodes, of which 1 failed")
	assert.Equal(t, struct{ Nodes, Failed int }{2, 1}, l.wait(0, "--worker", "trial").Earlier)

	for _, since := range []string{"1h", began} {
		all := l.wait(1, "--worker", "trial", "--since", since)
		assert.Len(t, all.Nodes, 3)
		assert.Zero(t, all.Earlier)
	}
	assert.Empty(t, l.wait(1, "--since", "2999-01-01").Nodes)
}

func TestAWaitThatTimesOutShowsTheNodesAsTheyAre(t *testing.T) {
	l := parallelLab(t, 2, 1)
	ids := strings.Fields(l.pool("start", "--name", "w", "--host", "a", "-n", "2", "--command", "[ $POOL_RANK = 0 ] || exec sleep 600"))
	l.pool("wait", ids[0])
	assert.Len(t, l.wait(0, "--timeout", "1ms", ids[0]).Nodes, 1, "one that has ended needs no time")
	got := l.try("wait", "--worker", "w", "--timeout", "200ms")
	assert.Equal(t, 124, got.code)
	assert.Regexp(t, ids[0]+` +exit 0 +w#0 +rank 0\n`+ids[1]+` +still running +w#1 +rank 1\n`, got.stdout)
	assert.Equal(t, 1, l.try("wait", "--timeout", "1ms", "a:2").code)

	l.host("b").Stop()
	assert.Equal(t, []string{"b"}, l.wait(1, ids[0], "b:2", "b:3").Unreachable)
}

func TestAQueuedNodeShowsItsRequestAndNoTimeRunning(t *testing.T) {
	l := parallelLab(t, 2)
	first := l.start("--cpu", "2", "--", "sleep", "600")
	ids := strings.Fields(l.pool("start", "--queue", "-n", "2", "--cpu", "2", "--memory", "1G", "--", "sleep", "600"))
	waiting := l.record(ids[1])
	assert.Equal(t, elastic.NodeRequest{CPU: 2, Memory: elastic.GiB}, waiting.Request)
	assert.Equal(t, new(1), waiting.Rank)
	assert.Nil(t, waiting.RunningSince)

	l.pool("stop", ids[1])
	assert.Nil(t, l.record(ids[1]).RunningSince, "it never ran")
	l.pool("stop", first)
	l.await("the next runs", func() bool { return l.record(ids[0]).State == elastic.Running })
	require.NotNil(t, l.record(ids[0]).RunningSince)
	assert.False(t, l.record(ids[0]).RunningSince.Before(*l.record(first).Ended))
}

func TestTeardownIsToldHowTheNodeEnded(t *testing.T) {
	l := parallelLab(t, 1)
	told := func(flags ...string) string {
		stderr := l.try(append([]string{"run", "--no-login-shell", "--teardown", `echo "told $POOL_CAUSE/$POOL_EXIT_CODE"`}, flags...)...).stderr
		line, _, _ := strings.Cut(stderr, "\n")
		return line
	}
	assert.Equal(t, "told exit/3", told("--command", "exit 3"))
	assert.Equal(t, "told time/143", told("--time", "2s", "--", "sleep", "600"))
	assert.Equal(t, "told start/", told("--setup", "false", "--", "true"))
}

func TestAWorkerThatDeletesItsFolderIsRestartedAndTornDown(t *testing.T) {
	l := parallelLab(t, 1)
	got := l.try("run", "--teardown", "echo torn", "--restart", "on-failure", "--command", `rm -r "$PWD"; echo ran; ! mkdir `+l.path("once")+" 2>/dev/null")
	assert.Equal(t, outcome{"ran\nran\n", "pool: the worker ended (code 1); restarting in 500ms\ntorn\n", 0}, got)

	require.NoError(t, os.Mkdir(l.path("own"), 0o755))
	got = l.try("run", "--workdir", l.path("own"), "--teardown", `[ "$PWD" = "$POOL_WORK_DIR" ] && echo torn`, "--command", `rm -r "$PWD"`)
	assert.Equal(t, outcome{"", "torn\n", 0}, got)
}

func TestCleanTakesOnlyWhatItsSelectorsPick(t *testing.T) {
	l := parallelLab(t, 4, 1)
	l.write(l.path("input"), "shipped", 0o644)
	for _, flags := range []string{"--name x --host a --tag k=1", "--name x --host a --tag k=2", "--name y --host a", "--name y --host b"} {
		l.pool("wait", l.start(append(strings.Fields(flags), "--file", "input", "--", "true")...))
	}
	left := func(flags ...string) (names string) {
		assert.NotContains(t, l.pool(append([]string{"clean"}, flags...)...), "cache")
		for _, node := range l.ps("--all") {
			names += node.Host + node.Worker + node.Tags["k"] + " "
		}
		return names
	}
	assert.Equal(t, "ax1 ax2 ay by ", left("--older-than", "1h"))
	assert.Equal(t, "ax2 ay by ", left("--tag", "k=1"))
	assert.Equal(t, "ax2 ay ", left("--worker", "y", "--host", "b"))
	assert.Equal(t, 2, l.try("clean", "--all", "--worker", "x").code)
	assert.Empty(t, left("--older-than", "1ms"))
}
