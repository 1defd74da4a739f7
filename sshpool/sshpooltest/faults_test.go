package sshpooltest_test

import (
	"bufio"
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pool/pool/deploy"
	"github.com/pool/pool/elastic"
	"github.com/pool/pool/sshpool"
	"github.com/pool/pool/sshpool/internal/transport"
	"github.com/pool/pool/sshpool/sshpooltest"
)

const patience = 2 * time.Minute

func newPool(t *testing.T, lab *sshpooltest.Lab) *sshpool.Pool {
	t.Helper()
	pool, err := sshpool.New(lab.Config())
	require.NoError(t, err)
	t.Cleanup(func() { _ = pool.Close() })
	return pool
}

func awaitLines(t *testing.T, path string, n int) (lines []string) {
	t.Helper()
	require.Eventually(t, func() bool {
		text, _ := os.ReadFile(path)
		lines = strings.Fields(string(text))
		return len(lines) >= n
	}, patience, 5*time.Millisecond)
	return lines
}

func runs(pid string) bool {
	stat, err := os.ReadFile("/proc/" + pid + "/stat")
	return err == nil && !strings.Contains(string(stat), ") Z ")
}

func TestAHostThatHangsSaysNothingAndLosesNothing(t *testing.T) {
	lab := newLab(t, sshpool.Host{Name: "a"}, sshpool.Host{Name: "b"})
	stream, err := open(t, target(lab, 0), "cat")
	require.NoError(t, err)
	require.NoError(t, lab.Hang("a"))
	_, err = io.WriteString(stream, "hello\n")
	require.NoError(t, err)
	echo := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(stream).ReadString('\n')
		echo <- line
	}()

	dialer := transport.NewDialer(transport.Options{})
	defer dialer.Close()
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	_, err = dialer.Open(ctx, target(lab, 0), "true")
	require.Error(t, err)
	require.Error(t, ctx.Err(), "a new connection is neither served nor refused")
	assert.Equal(t, "ok", run(t, target(lab, 1), "echo ok"))
	assert.Empty(t, echo)

	require.NoError(t, lab.Up("a"))
	assert.Equal(t, "hello\n", <-echo)
}

func TestAHostThatHangsCanGoDownAndBeClosed(t *testing.T) {
	lab := newLab(t, sshpool.Host{Name: "a"})
	stream, err := open(t, target(lab, 0), "yes")
	require.NoError(t, err)
	require.NoError(t, lab.Hang("a"))
	require.NoError(t, lab.Down("a"))
	_, _ = io.Copy(io.Discard, stream)
	require.NoError(t, lab.Hang("a"))
	require.NoError(t, lab.Close())
	require.ErrorContains(t, lab.Hang("a"), "closed")
	require.ErrorContains(t, lab.Reboot("a"), "closed")
}

func TestARebootEndsTheNodesOfOneHostAndRunsItsJobsAgain(t *testing.T) {
	lab := newLab(t, sshpool.Host{Name: "a", CPU: 2}, sshpool.Host{Name: "b", CPU: 1})
	pool, dir := newPool(t, lab), t.TempDir()
	// The child has neither its host's environment nor its parent.
	worker := deploy.Worker{
		Name:    "w",
		Command: deploy.Shell(`trap 'touch "$DIR/warned"' TERM; (env -i setsid sleep 600 & echo $! >"$DIR/$POOL_HOST"); sleep 600 & wait`),
		Env:     map[string]string{"DIR": dir},
	}
	factory := pool.Factory(worker)
	node, err := factory.Create(t.Context(), elastic.Request{Hosts: []string{"a"}})
	require.NoError(t, err)
	_, err = factory.Create(t.Context(), elastic.Request{Hosts: []string{"b"}})
	require.NoError(t, err)
	worker.Name, worker.Command = "job", deploy.Shell(`echo $$ >>"$DIR/attempts"; exec sleep 600`)
	worker.Request.Hosts = []string{"a"}
	_, err = pool.Submit(t.Context(), worker, sshpool.SubmitOptions{})
	require.NoError(t, err)
	onA, onB := awaitLines(t, filepath.Join(dir, "a"), 1)[0], awaitLines(t, filepath.Join(dir, "b"), 1)[0]
	attempt := awaitLines(t, filepath.Join(dir, "attempts"), 1)[0]

	require.NoError(t, lab.Reboot("a"))
	assert.False(t, runs(onA))
	assert.False(t, runs(attempt))
	assert.True(t, runs(onB))
	assert.NoFileExists(t, filepath.Join(dir, "warned"))

	var cause string
	require.Eventually(t, func() bool {
		nodes, _ := pool.Nodes(t.Context(), sshpool.Filter{Ended: true})
		for _, n := range nodes {
			if n.ID == node.ID {
				cause = n.Cause
			}
		}
		return cause != ""
	}, patience, 10*time.Millisecond)
	assert.Equal(t, elastic.CauseReboot, cause)
	awaitLines(t, filepath.Join(dir, "attempts"), 2)
	_, err = pool.Factory(deploy.Worker{Command: []string{"sleep", "600"}}).Create(t.Context(), elastic.Request{Hosts: []string{"a"}})
	require.NoError(t, err, "the node's room is free")
}

func TestARunningPoolReachesAnAddedHostOnceItIsReloaded(t *testing.T) {
	lab := newLab(t, sshpool.Host{Name: "a", CPU: 1})
	pool := newPool(t, lab)
	factory := pool.Factory(deploy.Worker{Command: []string{"sleep", "600"}})
	_, err := factory.Create(t.Context(), elastic.Request{})
	require.NoError(t, err)

	require.NoError(t, lab.AddHost(sshpool.Host{Name: "b", CPU: 1}))
	require.NoError(t, pool.Reload(lab.Config()))
	node, err := factory.Create(t.Context(), elastic.Request{})
	require.NoError(t, err)
	assert.Equal(t, "b", node.Host)
}

func TestAnAddedHostIsLikeTheOthers(t *testing.T) {
	lab := newLab(t, sshpool.Host{Name: "a"})
	before := lab.Config()
	require.NoError(t, lab.AddHost(sshpool.Host{Name: "b", CPU: 3}))
	assert.Len(t, before.Hosts, 1)
	assert.Equal(t, 3, lab.Config().Hosts[1].CPU)
	assert.NotEqual(t, run(t, target(lab, 0), "pwd"), run(t, target(lab, 1), "pwd"))
	require.NoError(t, lab.Down("b"))

	require.ErrorContains(t, lab.AddHost(sshpool.Host{Name: "a"}), "a name of its own")
	require.NoError(t, lab.Close())
	require.ErrorContains(t, lab.AddHost(sshpool.Host{Name: "c"}), "closed")
}
