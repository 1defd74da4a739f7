//go:build linux

package integration

import (
	"bytes"
	"debug/buildinfo"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pool/pool/elastic"
	"github.com/pool/pool/internal/sshdlab"
	"github.com/pool/pool/sshpool"
)

// The tests' own -race does not reach the agent, which is a program of its own.
func TestTheAgentHasNoDataRace(t *testing.T) {
	l := parallelLab(t)
	h := l.add("a", keys{"cpu": 4}, sshdlab.Options{Env: []string{"GORACE=atexit_sleep_ms=0,log_path=" + l.path("race")}})
	l.pool("status")
	installed, err := filepath.Glob(filepath.Join(h.ledger(), "agents", "*"))
	require.NoError(t, err)
	require.Len(t, installed, 1)
	output, err := exec.Command("go", "build", "-race", "-o", l.path("agent"), "../sshpool/internal/agent/main").CombinedOutput()
	require.NoError(t, err, "%s", output)
	require.NoError(t, os.Rename(l.path("agent"), installed[0]))

	// A lease with a restart and a limit, a tunnel, and a queue run side by side.
	pool, master, w := l.open(), l.listen(), helper("call")
	w.Master, w.Tunnel, w.Lease = master.Addr().String(), true, 10*time.Second
	tunnelled := l.startOne(pool, w)
	conn, _, _ := l.caller(master)
	fmt.Fprintln(conn, "welcome")
	build, err := buildinfo.ReadFile(fmt.Sprintf("/proc/%d/exe", tunnelled.PID))
	require.NoError(t, err)
	require.Contains(t, build.Settings, debug.BuildSetting{Key: "-race", Value: "true"})

	l.write(l.path("input"), "x", 0o644)
	restarts := l.start("--enforce", "--memory", "1G", "--restart", "always", "--ready", "log:up", "--teardown", "echo down", "--", "echo", "up")
	queued := strings.Fields(l.pool("start", "-n", "6", "--queue", "--file", "input", "--setup-once", "true", "--", "sh", "-c", until(l.path("go"))))
	l.deleteClaims(h)
	l.pool("ps")
	l.process(pidOf(queued[3])).signal(syscall.SIGKILL)
	l.write(l.path("go"), "", 0o644)
	l.pool("wait", queued[5])

	var echoed bytes.Buffer
	_, err = pool.Run(l.ctx(), script("cat; echo result >out"), sshpool.RunOptions{
		Stdin:  strings.NewReader(noise(1 << 20)),
		Output: func(elastic.Node) (io.Writer, io.Writer) { return &echoed, nil },
		Fetch:  []sshpool.Fetch{{Path: "out", Dest: l.path("out")}},
	})
	require.NoError(t, err)
	assert.Equal(t, 1<<20, echoed.Len())
	l.pool("run", "-n", "2", "--wait", "1m", "--", "true")
	l.pool("logs", restarts)
	l.pool("stop", "--all")
	sweep := l.submit("--array", "0-11", "--file", "input", "--", "true")
	gang := l.submit("-n", "2", "--after", sweep, "--", "true")
	l.pool("stop", l.submit("--array", "0-5", "--", "sleep", "600"))
	l.pool("wait", gang)
	l.pool("clean")
	require.NoError(t, pool.Close())

	reports, err := filepath.Glob(l.path("race.*"))
	require.NoError(t, err)
	for _, path := range reports {
		t.Error(l.awaitFile(path))
	}
}
