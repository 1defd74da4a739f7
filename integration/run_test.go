//go:build linux

package integration

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/creack/pty"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pool/pool/elastic"
	"github.com/pool/pool/internal/sshdlab"
	"github.com/pool/pool/sshpool"
)

func TestRunIsByteForByteAcrossDroppedConnections(t *testing.T) {
	l := parallelLab(t, 1)
	proxy := l.proxy("a")
	l.pool("status")
	// More than a log keeps, so that the worker must be held up for its reader.
	input := noise(24 << 20)
	run := l.command("run", "--", "sh", "-c", `tee copy; printf 'err\0\r\n' >&2; head -c 100000 copy >&2; exit 42`)
	run.Stdin = strings.NewReader(input)
	proxy.CutAfter(sshdlab.ToServer, 3<<20)
	run.begin()
	l.await("the first cut has come", func() bool { return proxy.Accepted() > 2 })
	proxy.CutAfter(sshdlab.ToClient, 3<<20)
	got := run.end()
	assert.Equal(t, 42, got.code)
	assert.Equal(t, digest(input), digest(got.stdout), "stdout has %d bytes of %d", len(got.stdout), len(input))
	assert.True(t, strings.HasSuffix(got.stderr, "err\x00\r\n"+input[:100000]))
	assert.Equal(t, 4, proxy.Accepted())
}

func TestASlowReaderLosesNothing(t *testing.T) {
	l := parallelLab(t, 1)
	pool := l.open()
	from, to := io.Pipe()
	ran := make(chan error)
	go func() {
		_, err := pool.Run(l.ctx(), script("head -c 40000000 /dev/zero"), sshpool.RunOptions{Output: func(elastic.Node) (io.Writer, io.Writer) { return to, nil }})
		ran <- errors.Join(err, to.Close())
	}()
	l.await("the log is full", func() bool {
		segments, _ := filepath.Glob(filepath.Join(l.host("a").ledger(), "logs", "*", "*"))
		return len(segments) == 4
	})
	n, err := io.Copy(io.Discard, from)
	require.NoError(t, errors.Join(err, <-ran))
	assert.EqualValues(t, 40000000, n)
}

func TestRunForwardsCtrlCAndReportsSignals(t *testing.T) {
	l := parallelLab(t, 1)
	run := l.command("run", "--", "sh", "-c", `trap 'echo caught; exit 3' INT; read line; echo "$line"; while :; do sleep 0.05; done`)
	// Input is passed on only once the node is ready, as signals are.
	run.Stdin = strings.NewReader("up\n")
	run.begin()
	l.await("it is up", func() bool { return run.stdout.String() == "up\n" })
	require.NoError(t, run.Process.Signal(os.Interrupt))
	got := run.end()
	assert.Equal(t, "up\ncaught\n", got.stdout)
	assert.Equal(t, 3, got.code)
	assert.Equal(t, 128+9, l.try("run", "--", "sh", "-c", "kill -9 $$").code)
	assert.Equal(t, 125, l.try("run", "--cpu", "2", "--", "true").code)
}

func TestRunGivesATerminal(t *testing.T) {
	l := parallelLab(t, 1)
	run := l.command("run", "-t", "--", "sh", "-c", `stty size; read a; until [ "$(stty size)" = "40 120" ]; do sleep 0.02; done; echo "got $a"; exec sleep 600`)
	run.Stdout, run.Stderr = nil, nil
	terminal, err := pty.StartWithSize(run.Cmd, &pty.Winsize{Rows: 30, Cols: 100})
	require.NoError(t, err)
	var reading sync.WaitGroup
	defer reading.Wait()
	defer terminal.Close()
	reading.Go(func() { _, _ = io.Copy(&run.stdout, terminal) })
	shows := func(text string) {
		l.await("it shows "+text, func() bool { return strings.Contains(run.stdout.String(), text) })
	}
	shows("30 100")
	require.NoError(t, pty.Setsize(terminal, &pty.Winsize{Rows: 40, Cols: 120}))
	fmt.Fprint(terminal, "typed\r")
	shows("got typed")
	fmt.Fprint(terminal, "\x03")
	_ = run.Wait()
	assert.Equal(t, 130, run.ProcessState.ExitCode())
}

func TestTheLeaseEndsTheNodeOfAKilledRun(t *testing.T) {
	l := parallelLab(t, 1)
	run := l.command("run", "--name", "w", "--lease", "2s", "--", "sh", "-c", "echo $POOL_NODE_ID; exec sleep 600").begin()
	l.await("it is up", func() bool { return strings.HasSuffix(run.stdout.String(), "\n") })
	pool := l.open()
	adopted, err := pool.Factory(sleeper()).Adopt(l.ctx())
	require.NoError(t, err)
	assert.Empty(t, adopted, "nodes of a run are never adopted")
	assert.Equal(t, "lease", l.ended(pool, elastic.NodeID(strings.TrimSpace(run.kill().stdout))).Cause)
}

func TestUnderRunOneMembersFailureStopsTheRest(t *testing.T) {
	l := parallelLab(t, 2, 1)
	got := l.try("run", "-n", "3", "--", "sh", "-c", `echo "rank $POOL_RANK"; echo >>`+l.path("up")+`; [ $POOL_RANK = 1 ] || exec sleep 600; until [ $(wc -l <`+l.path("up")+`) = 3 ]; do sleep 0.02; done; exit 6`)
	assert.Equal(t, 6, got.code)
	assert.Len(t, regexp.MustCompile(`(?m)^.?[ab]:\d+\W+rank \d$`).FindAllString(got.stdout, -1), 3, got.stdout)
	assert.Empty(t, l.ps())
}

type blockedWriter struct{ entered, release chan struct{} }

func (w blockedWriter) Write([]byte) (int, error) {
	close(w.entered)
	<-w.release
	return 0, io.ErrClosedPipe
}

func TestRunObeysItsContextWhileItsOutputIsBlocked(t *testing.T) {
	l := parallelLab(t, 1)
	pool, out := l.open(), blockedWriter{make(chan struct{}), make(chan struct{})}
	defer close(out.release)
	ctx, cancel := context.WithCancel(l.ctx())
	go func() {
		<-out.entered
		cancel()
	}()
	_, err := pool.Run(ctx, script("exec yes"), sshpool.RunOptions{Output: func(elastic.Node) (io.Writer, io.Writer) { return out, nil }})
	require.ErrorIs(t, err, context.Canceled)
	assert.Empty(t, l.live(pool))
}

func TestARunInTheBackgroundOfAShellIsNotSuspended(t *testing.T) {
	l := parallelLab(t, 1)
	shell := l.command()
	shell.Path, shell.Args = "/bin/bash", []string{"bash", "-mc", `"$0" run -- sh -c 'sleep 0.5; exit 7' & wait $!`, poolBinary}
	shell.Stdout, shell.Stderr = nil, nil
	terminal, err := pty.Start(shell.Cmd)
	require.NoError(t, err)
	defer terminal.Close()
	_ = shell.Wait()
	assert.Equal(t, 7, shell.ProcessState.ExitCode())
}
