//go:build linux

package integration

import (
	"fmt"
	"io"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pool/pool/elastic"
)

// tunnelCall stands in for a worker, as the host's loopback is the test's.
func (l *lab) tunnelCall(tunnel, text string) *net.TCPConn {
	l.t.Helper()
	conn, err := net.Dial("tcp", tunnel)
	require.NoError(l.t, err)
	l.t.Cleanup(func() { _ = conn.Close() })
	require.NoError(l.t, conn.SetDeadline(time.Now().Add(patience)))
	_, err = fmt.Fprintln(conn, text)
	require.NoError(l.t, err)
	return conn.(*net.TCPConn)
}

// answerCall takes the master's next call, and returns its line.
func (l *lab) answerCall(master net.Listener) (text string) {
	l.t.Helper()
	require.NoError(l.t, master.(*net.TCPListener).SetDeadline(time.Now().Add(patience)))
	conn, err := master.Accept()
	require.NoError(l.t, err)
	defer conn.Close()
	_, err = fmt.Fscanln(conn, &text)
	require.NoError(l.t, err)
	fmt.Fprint(conn, "got ", text)
	return text
}

func TestACallThatWasGivenUpDuringAnOutageIsDropped(t *testing.T) {
	l := parallelLab(t, 1)
	master, first := l.listen(), l.open()
	w := script("echo $POOL_MASTER >" + l.path("tunnel") + "; exec sleep 600")
	w.Master, w.Tunnel = master.Addr().String(), true
	_, err := first.Factory(w).Create(l.ctx(), elastic.Request{})
	require.NoError(t, err)
	tunnel := l.awaitFile(l.path("tunnel"))

	for range 20 {
		require.NoError(t, l.tunnelCall(tunnel, "unanswered").Close())
	}
	for range 20 {
		assert.Equal(t, "unanswered", l.answerCall(master), "with no outage, a client need not wait for a reply")
	}

	require.NoError(t, first.Close())
	for range 20 {
		require.NoError(t, l.tunnelCall(tunnel, "closed").Close())
		reset := l.tunnelCall(tunnel, "reset")
		require.NoError(t, reset.SetLinger(0))
		require.NoError(t, reset.Close())
	}
	waiting, halfClosed := l.tunnelCall(tunnel, "waiting"), l.tunnelCall(tunnel, "half-closed")
	require.NoError(t, halfClosed.CloseWrite())

	l.adoptWith(l.open().Factory(w))
	assert.ElementsMatch(t, []string{"waiting", "half-closed"}, []string{l.answerCall(master), l.answerCall(master)})
	for want, conn := range map[string]net.Conn{"got waiting": waiting, "got half-closed": halfClosed} {
		reply, err := io.ReadAll(conn)
		require.NoError(t, err)
		assert.Equal(t, want, string(reply))
	}
	require.NoError(t, l.tunnelCall(tunnel, "later").Close())
	assert.Equal(t, "later", l.answerCall(master))
}
