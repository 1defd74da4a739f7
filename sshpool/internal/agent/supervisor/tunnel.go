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
// outage waits for the next, for as long as its client does.
func (n *node) openTunnel() error {
	if !n.claim().Tunnel {
		return nil
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return fmt.Errorf("opening the tunnel: %w", err)
	}
	n.spec.Vars["POOL_MASTER"] = listener.Addr().String()
	n.outages.served()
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
	conn := n.nextCall(ctx, peerOf(agent).Pid)
	if conn == nil {
		_ = sendJSON(agent, response{})
		return
	}
	if sendJSON(agent, response{Accepted: true}) != nil {
		n.tunnel <- conn
		return
	}
	_ = agent.SetDeadline(time.Time{})
	wire.Splice(conn, agent)
}

// nextCall returns nil if no call comes in time. It drops the calls that were given up during an
// outage: their clients have reported them as failed, and have probably made them again.
func (n *node) nextCall(ctx context.Context, agent int32) net.Conn {
	outageEnded := n.outages.asked(agent)
	defer n.outages.served()
	for {
		select {
		case <-ctx.Done():
			return nil
		case conn := <-n.tunnel:
			if !givenUp(conn, outageEnded) {
				return conn
			}
			_ = conn.Close()
		}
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
