package cli

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestANodeIsStartedListedReadAndStopped(t *testing.T) {
	l := newLab(t, `workers: {w: {command: 'echo "$GREETING"; echo oops >&2; exec sleep 600', env: {GREETING: file}, ready: {log: oops}}}`)
	id := l.pool("start", "w", "--env", "GREETING=a, \x1b[1mb", "--tag", "job=7")
	require.Regexp(t, `^[ab]:\d+$`, id)
	assert.Regexp(t, id+` +running +tester +w +\d\.\d/1 .*job=7`, l.pool("ps"))

	logs := l.command("logs", id).begin().exits(0)
	assert.Equal(t, "a, \x1b[1mb\n", logs.stdout.String())
	assert.Equal(t, "oops\n", logs.stderr.String())

	l.pool("stop", id)
	assert.Empty(t, l.pool("ps"))
	assert.Regexp(t, id+` +exited .*stop`, l.pool("ps", "--all"))
}

func TestAStartIsAllOrNone(t *testing.T) {
	l := newLab(t)
	assert.Len(t, strings.Fields(l.pool("start", "-n", "3", "--cpu", "2", "--", "sleep", "600")), 3)
	l.fails(exitNoCapacity, "start", "-n", "2", "--cpu", "2", "--", "sleep", "600")
	l.fails(exitNoCapacity, "start", "--cpu", "5", "--wait", "1h", "--", "sleep", "600")
	assert.Contains(t, l.fails(exitFailed, "start", "--", "no-such-program"), "no-such-program")
	assert.Len(t, l.nodes(), 3)
}

func TestSelectorsPickOnlyYourOwnNodes(t *testing.T) {
	l := newLab(t)
	tagged := l.pool("start", "--name", "w", "--tag", "job=1", "--host", "a", "--", "sleep", "600")
	plain := l.pool("start", "--name", "v", "--host", "b", "--", "sleep", "600")
	others := l.pool("start", "--name", "w", "--owner", "bob", "--host", "b", "--", "sleep", "600")

	assert.ElementsMatch(t, []string{tagged, others}, l.liveIDs("--worker", "w"))
	assert.ElementsMatch(t, []string{plain}, l.liveIDs("--mine", "--host", "b"))
	assert.ElementsMatch(t, []string{others}, l.liveIDs("--owner", "bob"))
	assert.Equal(t, tagged, l.pool("stop", "--tag", "job=1"))
	assert.Empty(t, l.pool("stop", "--worker", "w"))
	assert.Equal(t, plain, l.pool("stop", "--all", "--grace", "0"))
	assert.Equal(t, []string{others}, l.liveIDs())
}

func TestCtrlCDuringAStartLeavesNoNode(t *testing.T) {
	for _, command := range []string{"start", "run"} {
		t.Run(command, func(t *testing.T) {
			l := newLab(t)
			start := l.command(command, "--ready", "log:never", "--", "sh", "-c", `touch "$0"; exec sleep 600`, l.path("began")).begin()
			require.Eventually(t, func() bool { _, err := os.Stat(l.path("began")); return err == nil }, deadline, poll)
			start.signal(os.Interrupt)
			assert.Empty(t, start.exits(130).stdout.String())
			assert.Empty(t, l.nodes())
		})
	}
}

func TestWaitCountsTheEarlyFailuresOfTheLatestSweepOnly(t *testing.T) {
	l := newLab(t)
	assert.Contains(t, l.fails(exitFailed, "wait", "--worker", "sweep"), "no node")
	l.pool("wait", "--all")

	script := `[ "$POOL_RANK" != 0 ] || exit 7; until [ -e "$0" ]; do sleep 0.05; done`
	ids := strings.Fields(l.pool("start", "--name", "sweep", "-n", "3", "--cpu", "4", "--queue", "--", "sh", "-c", script, l.path("go")))
	require.Len(t, ids, 3)
	assert.Regexp(t, ids[0]+" +exit 7", l.command("wait", ids[0]).begin().exits(exitFailed).stdout.String())
	wait := l.command("wait", "--worker", "sweep").begin()
	l.write("go", "")
	assert.Contains(t, wait.exits(exitFailed).stderr.String(), "1 of 3 nodes failed")

	id := l.pool("start", "--name", "sweep", "--", "true")
	assert.Equal(t, id+"  exit 0  sweep  rank 0", l.pool("wait", "--worker", "sweep"))
}

func TestWaitDoesNotCountAStartThatWasTriedAgainElsewhere(t *testing.T) {
	l := newLab(t)
	for _, count := range []string{"1", "2"} {
		l.pool("start", "--name", "w"+count, "-n", count, "--setup", `[ "$POOL_HOST" = a ]`, "--", "true")
		assert.NotContains(t, l.pool("wait", "--worker", "w"+count), "b:")
	}
	assert.Regexp(t, `(?m)^b:.* start`, l.pool("ps", "--all"))
}

func TestLogsFollowUntilTheNodeEnds(t *testing.T) {
	l := newLab(t)
	id := l.pool("start", "--", "sh", "-c", `echo one; until [ -e "$0" ]; do sleep 0.05; done; echo two`, l.path("go"))
	left, stayed := l.command("logs", "-f", id).begin(), l.command("logs", "-f", id).begin()
	left.await(&left.stdout, "one")
	left.signal(os.Interrupt)
	left.exits(0)
	l.write("go", "")
	assert.Equal(t, "one\ntwo\n", stayed.exits(0).stdout.String())
}

func TestResultsCanBeCopiedUntilTheyAreCleaned(t *testing.T) {
	l := newLab(t)
	id := l.pool("start", "--command", "mkdir out; echo 42 > out/a:b")
	l.pool("wait", id)
	assert.NotEmpty(t, l.pool("clean", "--dry-run"))
	l.pool("cp", id+":out/a:b", "answer")
	l.pool("cp", id+":.", "all")
	assert.Equal(t, "42\n", l.read("answer"))
	assert.Equal(t, "42\n", l.read("all/out/a:b"))

	assert.NotEmpty(t, l.pool("clean"))
	l.fails(exitFailed, "cp", id+":out", "again")
}
