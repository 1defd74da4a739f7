//go:build linux

package integration

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pool/pool/elastic"
)

// buffer can be read while a process writes to it.
type buffer struct {
	mu   sync.Mutex
	data bytes.Buffer
}

func (b *buffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.data.Write(p)
}

func (b *buffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.data.String()
}

// command is one run of the built pool.
type command struct {
	*exec.Cmd
	stdout, stderr buffer
	lab            *lab
	done           chan struct{}
}

type outcome struct {
	stdout, stderr string
	code           int
}

func (l *lab) command(args ...string) *command {
	c := &command{Cmd: exec.CommandContext(l.ctx(), poolBinary, args...), lab: l, done: make(chan struct{})}
	c.Env = append(os.Environ(), "POOL_CONFIG="+l.config, "POOL_OWNER=", "SSH_AUTH_SOCK=")
	c.Dir, c.Stdout, c.Stderr, c.WaitDelay = l.Dir, &c.stdout, &c.stderr, time.Second
	return c
}

func (c *command) begin() *command {
	require.NoError(c.lab.t, c.Start())
	go func() {
		_ = c.Wait()
		close(c.done)
	}()
	c.lab.t.Cleanup(func() { c.kill() })
	return c
}

func (c *command) end() outcome {
	<-c.done
	return outcome{c.stdout.String(), c.stderr.String(), c.ProcessState.ExitCode()}
}

func (c *command) kill() outcome {
	_ = c.Process.Kill()
	return c.end()
}

func (l *lab) try(args ...string) outcome { return l.command(args...).begin().end() }

// pool runs a command that must succeed, and returns its stdout.
func (l *lab) pool(args ...string) string {
	l.t.Helper()
	got := l.try(args...)
	require.Zero(l.t, got.code, "pool %q\n%s%s", args, got.stdout, got.stderr)
	return got.stdout
}

// start runs pool start, and returns the one id that it prints.
func (l *lab) start(args ...string) string {
	l.t.Helper()
	return strings.TrimSpace(l.pool(slices.Insert(args, 0, "start")...))
}

func (l *lab) ps(args ...string) []elastic.Node {
	l.t.Helper()
	var listing struct{ Nodes []elastic.Node }
	require.NoError(l.t, json.Unmarshal([]byte(l.pool(slices.Insert(args, 0, "ps", "--json")...)), &listing))
	return listing.Nodes
}

// record finds a node, live or ended.
func (l *lab) record(id string) elastic.Node {
	l.t.Helper()
	nodes := l.ps("--all")
	at := slices.IndexFunc(nodes, func(n elastic.Node) bool { return string(n.ID) == id })
	require.GreaterOrEqual(l.t, at, 0, "%s is not listed", id)
	return nodes[at]
}

// process is one that a test's own node started, held so that a reused pid is not taken for it.
type process struct {
	pid   int
	start string
}

func statOf(pid int) []string {
	stat, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	return strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
}

func (l *lab) process(pid int) process {
	l.t.Helper()
	stat := statOf(pid)
	require.NotEmpty(l.t, stat, "pid %d is not running", pid)
	return process{pid, stat[19]}
}

// processIn reads a pid that a worker wrote to a file.
func (l *lab) processIn(path string) process {
	l.t.Helper()
	pid, err := strconv.Atoi(l.awaitFile(path))
	require.NoError(l.t, err)
	return l.process(pid)
}

func (p process) alive() bool {
	stat := statOf(p.pid)
	return len(stat) > 19 && stat[19] == p.start && (stat[0] != "Z" || stat[17] != "1")
}

func (p process) signal(signal syscall.Signal) {
	if p.pid > 1 && p.alive() {
		_ = syscall.Kill(p.pid, signal)
	}
}

func pidOf(id string) int {
	pid, _ := strconv.Atoi(id[strings.LastIndexByte(id, ':')+1:])
	return pid
}

// sumIn adds up fields of a file such as /proc/PID/status.
func sumIn(path string, fields ...string) (sum int64) {
	content, _ := os.ReadFile(path)
	for line := range strings.Lines(string(content)) {
		if words := strings.Fields(line); len(words) > 1 && slices.Contains(fields, words[0]) {
			value, _ := strconv.ParseInt(words[1], 10, 64)
			sum += value
		}
	}
	return sum
}
