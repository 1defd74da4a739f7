//go:build linux

package integration

import (
	"bytes"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pool/pool/elastic"
	"github.com/pool/pool/internal/sshdlab"
	"github.com/pool/pool/sshpool"
)

// reload saves the config, and gives it to a master.
func (l *lab) reload(pool *sshpool.Pool) {
	l.t.Helper()
	l.save()
	cfg, err := sshpool.LoadConfig(l.config)
	require.NoError(l.t, err)
	require.NoError(l.t, pool.Reload(cfg))
}

func (l *lab) unlist(name string) {
	l.hosts = slices.DeleteFunc(l.hosts, func(h *host) bool { return h.name == name })
}

func TestOneTunnelledCallStaysOpenWhileHostsAreAddedResizedAndRemoved(t *testing.T) {
	l := parallelLab(t, 1)
	a := l.host("a")
	l.set(l.ssh, "timeout", "4s")
	master, pool, w := l.listen(), l.open(), helper("call")
	w.Master, w.Tunnel = master.Addr().String(), true
	factory := pool.Factory(w)
	caller, err := factory.Create(l.ctx(), elastic.Request{})
	require.NoError(t, err)
	conn, _, _ := l.caller(master)
	// The worker prints what it is sent, and a write to a call that was dropped would never arrive.
	carries := func(word string) {
		require.NoError(t, conn.SetDeadline(time.Now().Add(patience)))
		_, err := fmt.Fprintln(conn, word)
		require.NoError(t, err)
		l.await("the call has carried "+word, func() bool {
			var log bytes.Buffer
			require.NoError(t, pool.Logs(l.ctx(), caller.ID, sshpool.LogOptions{Stdout: &log}))
			return strings.Contains(log.String(), word)
		})
	}

	l.add("b", keys{"cpu": 2}, sshdlab.Options{})
	l.reload(pool)
	assert.Equal(t, "b", l.startOne(pool, sleeper()).Host)
	carries("added")

	a.keys["cpu"], a.keys["data_dir"] = 4, filepath.Join(a.Dir, "data")
	l.reload(pool)
	large := sleeper()
	large.Request.CPU = 2
	grown := l.startOne(pool, large)
	assert.Equal(t, "a", grown.Host)
	assert.Contains(t, grown.Workdir, a.keys["data_dir"])
	carries("resized")

	l.unlist("a")
	l.reload(pool)
	assert.Equal(t, sshpool.HostDisabled, l.status(pool)["a"].State)
	assert.Equal(t, "b", l.startOne(pool, sleeper()).Host)
	_, err = pool.Start(l.ctx(), sleeper(), sshpool.StartOptions{})
	require.ErrorIs(t, err, elastic.ErrNoCapacity)
	assert.ErrorContains(t, err, "it has left the config")
	require.NoError(t, pool.Stop(l.ctx(), sshpool.StopOptions{}, grown.ID))
	carries("removed")

	require.NoError(t, factory.Shutdown(l.ctx(), caller.ID))
	l.await("a has left", func() bool { return len(l.status(pool)) == 1 })
	assert.Equal(t, elastic.Exited, l.ended(pool, caller.ID).State)
}

func TestAHostIsFollowedToANewPortAndLaterToAnotherMachine(t *testing.T) {
	l := parallelLab(t, 2)
	proxy, pool := l.proxy("a"), l.open()
	node := l.startOne(pool, sleeper())

	a := l.host("a")
	a.keys["port"] = a.Port
	l.reload(pool)
	l.await("the new port has proved to be the same machine", func() bool { return l.status(pool)["a"].State == sshpool.HostUp })
	proxy.Silence()
	proxy.Cut()
	l.await("it is reached at the new port", func() bool { return l.status(pool)["a"].State == sshpool.HostUp })
	require.Len(t, l.live(pool), 1)

	l.unlist("a")
	other := l.add("a", keys{"cpu": 3}, sshdlab.Options{})
	l.reload(pool)
	assert.Equal(t, sshpool.HostDisabled, l.status(pool)["a"].State)
	require.NoError(t, pool.Stop(l.ctx(), sshpool.StopOptions{}, node.ID))
	l.await("the other machine has the name", func() bool { return l.status(pool)["a"].Total.CPU == 3 })
	assert.Contains(t, l.startOne(pool, sleeper()).Workdir, other.Dir)
}

func TestASweepTakesTheRoomOfAHostThatIsEnlargedUnderIt(t *testing.T) {
	l := parallelLab(t, 1)
	id := l.submit("--array", "0-2", "--", "sh", "-c", "echo $POOL_INDEX >>"+l.path("began")+"; "+until(l.path("go")))
	l.await("the first job runs", func() bool { return len(l.lines("began")) == 1 })

	l.host("a").keys["cpu"] = 3
	l.save()
	ctx, stop := context.WithCancel(l.ctx())
	defer stop()
	pool, balanced := l.open(), make(chan error, 1)
	go func() { balanced <- pool.Balance(ctx, nil) }()
	l.await("all three run at once", func() bool { return len(l.lines("began")) == 3 })

	l.write(l.path("go"), "", 0o644)
	require.NoError(t, <-balanced)
	assert.Equal(t, 3, l.jobs(id).Sweeps[0].Counts[sshpool.JobDone])
}
