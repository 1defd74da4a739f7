//go:build linux

package attach_test

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pool/pool/deploy"
	"github.com/pool/pool/elastic"
	"github.com/pool/pool/sshpool/internal/agent/wire"
	"github.com/pool/pool/sshpool/internal/attach"
	"github.com/pool/pool/sshpool/internal/fakehost"
	"github.com/pool/pool/sshpool/internal/fleet"
	"github.com/pool/pool/sshpool/internal/fleettest"
	"github.com/pool/pool/sshpool/internal/launch"
)

// run runs a worker in the foreground. What the caller leaves out does nothing.
func run(ctx context.Context, m *fleettest.Master, w deploy.Worker, shape launch.Shape, stdout io.Writer, caller attach.Caller) ([]fleet.Node, error) {
	caller.Output = func(elastic.Node) (io.Writer, io.Writer) { return stdout, nil }
	caller.Resize = func(context.Context) (wire.Terminal, bool) { return wire.Terminal{}, false }
	start := func(ctx context.Context, foreground *launch.Foreground) ([]fleet.Node, error) {
		request := m.Request(w, shape)
		request.Foreground = foreground
		return m.Launcher.Start(ctx, request)
	}
	return attach.Run(ctx, m.Fleet, start, caller)
}

// counter prints 0 to 4, one a second.
func counter(lab *fleettest.Lab) deploy.Worker {
	lab.Programs["count"] = func(p *fakehost.Process) int {
		for i := 0; i < 5 && p.Sleep(time.Second); i++ {
			fmt.Fprintln(p.Stdout, i)
		}
		return 0
	}
	return fleettest.Worker("count")
}

func TestLostRepliesLoseAndDoubleNoInputOrOutput(t *testing.T) {
	fleettest.Run(t, []int{1}, func(t *testing.T, lab *fleettest.Lab) {
		m, input := lab.NewMaster(), strings.Repeat("0123456789", 200_000)
		m.LoseReply(lab.Hosts[0], "input")
		m.LoseReply(lab.Hosts[0], "read")
		var output strings.Builder
		nodes, err := run(t.Context(), m, fleettest.Worker("cat"), launch.Single{}, &output, attach.Caller{Console: attach.Console{Stdin: strings.NewReader(input)}})
		require.NoError(t, err)
		assert.False(t, nodes[0].Failed())
		assert.Equal(t, sha256.Sum256([]byte(input)), sha256.Sum256([]byte(output.String())))
		assert.Greater(t, m.Link.Logins(lab.Hosts[0]), 1)
	})
}

func TestAMemberThatFailsStopsTheRestAndComesFirst(t *testing.T) {
	fleettest.Run(t, []int{3}, func(t *testing.T, lab *fleettest.Lab) {
		lab.Programs["trial"] = func(p *fakehost.Process) int {
			if p.Getenv("POOL_RANK") == "2" {
				p.Sleep(2 * time.Second)
				return 7
			}
			p.Sleep(time.Hour)
			return 0
		}
		began := time.Now()
		nodes, err := run(t.Context(), lab.NewMaster(), fleettest.Worker("trial"), launch.Gang{Nodes: 3}, nil, attach.Caller{})
		require.NoError(t, err)
		assert.Equal(t, 7, nodes[0].End.ExitCode)
		assert.Equal(t, string(nodes[0].ID())+" of its gang failed", nodes[1].End.Reason)
		assert.Less(t, time.Since(began), 3*time.Second)
	})
}

func TestACancelledRunStopsItsNodesBeforeItReturns(t *testing.T) {
	fleettest.Run(t, []int{2}, func(t *testing.T, lab *fleettest.Lab) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		nodes, err := run(ctx, lab.NewMaster(), fleettest.Sleeper(), launch.Gang{Nodes: 2}, nil, attach.Caller{})
		require.ErrorIs(t, err, context.DeadlineExceeded)
		assert.Equal(t, "its run was called off", nodes[0].End.Reason)
		assert.Zero(t, lab.Workers())
	})
}

func TestASignalReachesTheWorker(t *testing.T) {
	fleettest.Run(t, []int{1}, func(t *testing.T, lab *fleettest.Lab) {
		signals := make(chan os.Signal, 1)
		time.AfterFunc(time.Minute, func() { signals <- syscall.SIGTERM })
		nodes, err := run(t.Context(), lab.NewMaster(), fleettest.Worker("sleep", "600"), launch.Single{}, nil, attach.Caller{Console: attach.Console{Signals: signals}})
		require.NoError(t, err)
		assert.Equal(t, 128+int(syscall.SIGTERM), nodes[0].End.ExitCode)
	})
}

func TestARunGivesUpOnASilentHostOnlyOnceItsNodeHasExpired(t *testing.T) {
	fleettest.Run(t, []int{1}, func(t *testing.T, lab *fleettest.Lab) {
		m, w := lab.NewMaster(), fleettest.Sleeper()
		w.Lease = time.Minute
		time.AfterFunc(time.Second, func() { m.Link.Silence(lab.Hosts[0]) })
		_, err := run(t.Context(), m, w, launch.Single{}, nil, attach.Caller{})
		require.ErrorContains(t, err, "no answer")
		assert.Zero(t, lab.Workers())
	})
}

func TestALogIsFollowedThroughAnOutageAndCanBeReadFromItsTail(t *testing.T) {
	fleettest.Run(t, []int{1}, func(t *testing.T, lab *fleettest.Lab) {
		m, a := lab.NewMaster(), lab.Hosts[0]
		node := m.Start(counter(lab), launch.Single{})[0].Handle()
		time.AfterFunc(2500*time.Millisecond, func() { m.Link.Silence(a) })
		time.AfterFunc(time.Minute, func() { m.Link.Mend(a) })
		read := func(options attach.LogOptions) string {
			var output strings.Builder
			require.NoError(t, attach.Log(t.Context(), m.Fleet, node, attach.Streams{Stdout: &output}, options))
			return output.String()
		}
		assert.Empty(t, read(attach.LogOptions{}))
		assert.Equal(t, "0\n1\n2\n3\n4\n", read(attach.LogOptions{Follow: true}))
		assert.Equal(t, "3\n4\n", read(attach.LogOptions{Tail: new(2)}))
	})
}

func TestATunnelOutlastsErrorsUntilItsNodeHasEnded(t *testing.T) {
	fleettest.Run(t, []int{1}, func(t *testing.T, lab *fleettest.Lab) {
		// The node has no tunnel, so its host fails every call for a connection.
		m := lab.NewMaster()
		node := m.Start(counter(lab), launch.Single{})[0]
		time.AfterFunc(time.Second, func() { m.Link.Cut(lab.Hosts[0]) })
		attach.Tunnel(t.Context(), m.Tasks, m.Log, node, "")
		assert.Zero(t, lab.Workers())
	})
}
