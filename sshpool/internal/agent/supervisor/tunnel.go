//go:build linux

package supervisor

import (
	"context"
	"fmt"
	"net"
	"time"

	"github.com/pool/pool/sshpool/internal/agent/proc"
	"github.com/pool/pool/sshpool/internal/agent/wire"
)

// openTunnel listens for the worker's calls to its master. The supervisor owns the port,
// so the address outlasts any one connection to the master, and a call made during an
// outage waits for the next.
func (n *node) openTunnel() error {
	if !n.claim().Tunnel {
		return nil
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return fmt.Errorf("opening the tunnel: %w", err)
	}
	n.spec.Vars["POOL_MASTER"] = listener.Addr().String()
	go acceptAll(listener, func(conn net.Conn) { n.tunnel <- conn })
	return nil
}

// acceptAll outlasts a shortage of descriptors.
func acceptAll(listener net.Listener, take func(net.Conn)) {
	for {
		if conn, err := listener.Accept(); err == nil {
			take(conn)
		} else {
			time.Sleep(100 * time.Millisecond)
		}
	}
}

// handOver gives the worker's next call to an agent.
func (n *node) handOver(ctx context.Context, agent net.Conn) {
	defer n.relieveOlderAgents(agent)()
	select {
	case <-ctx.Done():
		_ = sendJSON(agent, response{})
	case conn := <-n.tunnel:
		if sendJSON(agent, response{Accepted: true}) != nil {
			n.tunnel <- conn
			return
		}
		_ = agent.SetDeadline(time.Time{})
		wire.Splice(conn, agent)
	}
}

// relieveOlderAgents closes the calls that earlier agents still carry. After a connection died
// with no reset its agent lives on, and a worker that only listens would wait on it for hours.
func (n *node) relieveOlderAgents(agent net.Conn) (done func()) {
	stat, err := proc.Read(int(peerOf(agent).Pid))
	if err != nil {
		return func() {}
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	for other, started := range n.carriers {
		if started < stat.Start {
			_ = other.Close()
		}
	}
	n.carriers[agent] = stat.Start
	return func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		delete(n.carriers, agent)
	}
}
