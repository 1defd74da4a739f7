//go:build linux

package integration

import (
	"fmt"
	"io"
	"net"
	"os"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pool/pool/deploy"
	"github.com/pool/pool/elastic"
	"github.com/pool/pool/internal/sshdlab"
)

func noForwarding() sshdlab.Options {
	return sshdlab.Options{Config: []string{"AllowTcpForwarding no"}}
}

// caller waits for a worker's call, and returns what it says.
func (l *lab) caller(master net.Listener) (conn net.Conn, address, id string) {
	l.t.Helper()
	require.NoError(l.t, master.(*net.TCPListener).SetDeadline(time.Now().Add(patience)))
	conn, err := master.Accept()
	require.NoError(l.t, err)
	l.t.Cleanup(func() { _ = conn.Close() })
	_, err = fmt.Fscanln(conn, &address, &id)
	require.NoError(l.t, err)
	return conn, address, id
}

func (l *lab) listen() net.Listener {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(l.t, err)
	l.t.Cleanup(func() { _ = listener.Close() })
	return listener
}

func TestATunnelOutlastsACutAndItsMaster(t *testing.T) {
	l := parallelLab(t)
	l.add("a", keys{"cpu": 1}, noForwarding())
	proxy, master, first, w := l.proxy("a"), l.listen(), l.open(), helper("call")
	w.Master, w.Tunnel, w.Ready.Log = master.Addr().String(), true, "welcome"
	created := make(chan error)
	go func() {
		_, err := first.Factory(w).Create(l.ctx(), elastic.Request{})
		created <- err
	}()
	conn, address, id := l.caller(master)
	fmt.Fprintln(conn, "welcome")
	require.NoError(t, <-created, "the tunnel serves a node that is not ready yet")
	assert.NotEqual(t, w.Master, address)
	assert.True(t, strings.HasPrefix(address, "127.0.0.1:"))

	proxy.Cut()
	_, err := io.ReadAll(conn)
	require.ErrorIs(t, err, syscall.ECONNRESET, "a call that was cut does not look complete")
	_, again, _ := l.caller(master)
	assert.Equal(t, address, again)

	require.NoError(t, first.Close())
	moved := l.listen()
	w.Master = moved.Addr().String()
	adopted, err := l.open().Factory(w).Adopt(l.ctx())
	require.NoError(t, err)
	assert.False(t, adopted[0].Outdated)
	_, _, who := l.caller(moved)
	assert.Equal(t, id, who)
}

func TestForwardReachesANodesPort(t *testing.T) {
	l := parallelLab(t)
	l.add("a", keys{"cpu": 2}, noForwarding())
	w := helper("echo")
	w.Port, w.Ready.Port = deploy.AutoPort, true
	node := l.startOne(l.open(), w)
	forward := l.command("forward", string(node.ID), "auto:"+strconv.Itoa(node.Port)).begin()
	local := l.forwarded(forward)
	big := noise(6 << 20)
	assert.Equal(t, digest(big), digest(echoed(t, local, big)))
	l.pool("stop", string(node.ID))
	assert.Zero(t, forward.end().code)

	run := l.command("run", "--port", "auto", "--ready", "port", "--forward", "auto:auto", "--env", roleVariable+"=echo", "--", os.Args[0]).begin()
	assert.Equal(t, "jupyter", echoed(t, l.forwarded(run), "jupyter"))
}

func (l *lab) forwarded(c *command) (address string) {
	l.await("it says where it listens", func() bool {
		address = regexp.MustCompile(`(127\.0\.0\.1|localhost):\d+`).FindString(c.stderr.String() + c.stdout.String())
		return address != ""
	})
	return address
}
