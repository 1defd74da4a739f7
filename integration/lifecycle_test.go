//go:build linux

package integration

import (
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pool/pool/deploy"
	"github.com/pool/pool/elastic"
	"github.com/pool/pool/sshpool"
)

func TestTeardownRunsHoweverTheNodeEnded(t *testing.T) {
	l := parallelLab(t, 8)
	hooks := []string{"--setup", "echo up $POOL_CPU", "--teardown", "echo down $POOL_CPU"}
	start := func(args ...string) string { return l.start(slices.Concat(hooks, args)...) }
	stopped := start("--", "sleep", "600")
	l.pool("stop", stopped)
	for id, cause := range map[string]string{
		stopped: "stop", start("--", "false"): "exit", start("--time", "1s", "--no-login-shell", "--", "sleep", "600"): "time", start("--lease", "2s", "--", "sleep", "600"): "lease",
	} {
		l.try("wait", id)
		assert.Equal(t, cause, l.record(id).Cause)
		assert.Equal(t, "up 1\ndown 1\n", l.try("logs", id).stderr, cause)
	}
	got := l.try("start", "--setup", "echo no disk; exit 3", "--teardown", "echo tidied", "--", "touch", l.path("ran"))
	assert.Regexp(t, `(?s)setup step 1 failed: exit code 3.*no disk.*tidied`, got.stderr)
	assert.NoFileExists(t, l.path("ran"))
}

func TestAOnceStepRunsOncePerHostAndContent(t *testing.T) {
	l := parallelLab(t, 10, 10)
	l.write(l.path("requirements"), "1", 0o644)
	start := func(n string) {
		l.pool("run", "-n", n, "--no-login-shell", "--file", "requirements", "--setup-once", "sleep 0.2; echo $POOL_HOST >>"+l.path("ran"), "--",
			"sh", "-c", `grep -q "$POOL_HOST" `+l.path("ran"))
	}
	start("20")
	start("20")
	assert.ElementsMatch(t, []string{"a", "b"}, strings.Fields(l.awaitFile(l.path("ran"))))
	l.write(l.path("requirements"), "2", 0o644)
	start("1")
	assert.Len(t, strings.Fields(l.awaitFile(l.path("ran"))), 3)
}

// helper is a worker that runs this test binary in one of its roles.
func helper(role string) deploy.Worker {
	return deploy.Worker{Name: "w", Command: []string{os.Args[0]}, Env: map[string]string{roleVariable: role, "GORACE": "atexit_sleep_ms=0"}, NoLoginShell: true}
}

func TestAStartReturnsOnlyWhenTheNodeIsReady(t *testing.T) {
	l := parallelLab(t, 4)
	for name, ready := range map[string]deploy.Ready{
		"port": {Port: true}, "log": {Log: `^listening on \d+$`}, "command": {Command: deploy.Shell(`test -e "listening"`)},
	} {
		w := helper("echo")
		w.Port, w.Ready, w.Env["GATE"] = deploy.AutoPort, ready, l.path(name)
		pool, started := l.open(), make(chan elastic.Node)
		go func() { started <- l.startOne(pool, w) }()
		l.await("it is starting", func() bool {
			return slices.ContainsFunc(l.live(pool), func(n elastic.Node) bool { return n.State == elastic.Starting && n.WorkerPID > 0 })
		})
		l.write(l.path(name), "", 0o644)
		node := <-started
		assert.Equal(t, "hello", echoed(t, net.JoinHostPort(node.Addr, strconv.Itoa(node.Port)), "hello"), name)
	}
}

func TestNeighboursNeverShareAPort(t *testing.T) {
	l := parallelLab(t, 64)
	pool, w := l.open(), sleeper()
	w.Port = deploy.AutoPort
	ports := map[int]bool{}
	for _, node := range l.mustStart(pool, w, sshpool.StartOptions{Count: 30}) {
		ports[node.Port], w.Port = true, node.Port
	}
	assert.Len(t, ports, 30)
	_, err := pool.Start(l.ctx(), w, sshpool.StartOptions{})
	require.ErrorContains(t, err, "is taken")

	outsider, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer outsider.Close()
	w.Port = outsider.Addr().(*net.TCPAddr).Port
	_, err = pool.Start(l.ctx(), w, sshpool.StartOptions{})
	require.ErrorIs(t, err, elastic.ErrNoCapacity)
	assert.ErrorContains(t, err, "cannot be had")
}

func TestAWorkerThatFailsToStartIsTriedOnThreeHosts(t *testing.T) {
	l := parallelLab(t, 1, 1, 1, 1)
	got := l.try("start", "--ready", "log:up", "--", "sh", "-c", "echo $POOL_HOST >>"+l.path("tried")+"; echo ImportError; exit 9")
	assert.Equal(t, 1, got.code)
	assert.Regexp(t, `(?s)exited with code 9 before it was ready.*\| ImportError`, got.stderr)
	assert.Len(t, strings.Fields(l.awaitFile(l.path("tried"))), 3)
	assert.Empty(t, l.ps())

	l.set(l.top, "placement", "ordered")
	id := l.start("--name", "second", "--ready", "log:up", "--ready-timeout", "2s", "--", "sh", "-c", "mkdir "+l.path("first")+" 2>/dev/null || echo up; exec sleep 600")
	all := l.ps("--all", "--worker", "second")
	require.Len(t, all, 2)
	failed := all[slices.IndexFunc(all, func(n elastic.Node) bool { return string(n.ID) != id })]
	assert.Contains(t, failed.Reason, "not ready after 2s")
	assert.NotEqual(t, id[:1], failed.Host)
}

func TestAWorkerRestartsUnderTheSameID(t *testing.T) {
	l := parallelLab(t, 4)
	recovering := l.start("--restart", "on-failure", "--", "sh", "-c", "echo $POOL_NODE_ID; echo >>runs; [ $(wc -l <runs) = 3 ]")
	hopeless := l.start("--restart", "always", "--max-restarts", "2", "--", "echo", "again")
	l.pool("wait", recovering)
	assert.Equal(t, strings.Repeat(recovering+"\n", 3), l.pool("logs", recovering))
	assert.Equal(t, 2, l.record(recovering).Restarts)
	l.try("wait", hopeless)
	assert.Equal(t, "again\nagain\nagain\n", l.pool("logs", hopeless))
	assert.Contains(t, l.pool("ps", "--all"), "gave up after 2 restarts")
}

func TestPsFiltersByTag(t *testing.T) {
	l := parallelLab(t, 4)
	id := l.start("--tag", "project=x", "--tag", "job=1", "--", "sleep", "600")
	l.start("--tag", "project=y", "--", "sleep", "600")
	nodes := l.ps("--tag", "project=x")
	require.Len(t, nodes, 1)
	assert.Equal(t, id, string(nodes[0].ID))
	assert.Equal(t, map[string]string{"project": "x", "job": "1"}, nodes[0].Tags)
}

func TestAStartFailsIfItsSupervisorIsKilledBeforeItIsReady(t *testing.T) {
	l := parallelLab(t, 1)
	master := l.command("start", "--ready", "log:never", "--ready-timeout", "1h", "--", "sh", "-c", "echo $PPID >"+l.path("supervisor")+"; echo $$ >"+l.path("worker")+"; exec sleep 600").begin()
	worker := l.processIn(l.path("worker"))
	l.processIn(l.path("supervisor")).signal(syscall.SIGKILL)
	assert.Contains(t, master.end().stderr, "supervisor was killed")
	assertGone(t, worker)
}

func TestACancelledStartWithASlowTeardownIsNotCalledUnknown(t *testing.T) {
	l := parallelLab(t, 1)
	master := l.command("start", "--setup", "echo >"+l.path("setup")+"; sleep 600", "--teardown", until(l.path("go")), "--", "true").begin()
	l.awaitFile(l.path("setup"))
	require.NoError(t, master.Process.Signal(os.Interrupt))
	assert.NotContains(t, master.end().stderr, "unknown")
	assert.Equal(t, elastic.Stopping, l.ps()[0].State)
}
