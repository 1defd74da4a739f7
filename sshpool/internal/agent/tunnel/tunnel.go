//go:build linux

// Package tunnel takes a worker's calls to its master, and hands them to the master's agent. The
// supervisor owns the port, so the address outlasts any one connection to the master, and a call
// made during an outage waits for the next, for as long as its client does.
package tunnel

import (
	"context"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/pool/pool/sshpool/internal/agent/control"
	"github.com/pool/pool/sshpool/internal/agent/system"
	"github.com/pool/pool/sshpool/internal/agent/wire"
)

// Tunnel is one node's.
type Tunnel struct {
	sys     *system.System
	calls   chan net.Conn
	outages outages

	mu sync.Mutex
	// carriers are the agents' ends of the calls, with the time at which each agent started.
	carriers map[net.Conn]uint64
}

// New takes no call until it is opened.
func New(sys *system.System) *Tunnel {
	return &Tunnel{sys: sys, calls: make(chan net.Conn), carriers: map[net.Conn]uint64{}}
}

// Open listens on loopback until the context ends, and returns the address.
func (t *Tunnel) Open(ctx context.Context) (string, error) {
	listener, err := t.sys.Network.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", fmt.Errorf("opening the tunnel: %w", err)
	}
	t.outages.served()
	go system.AcceptAll(ctx, listener, func(call net.Conn) { t.calls <- call })
	return listener.Addr().String(), nil
}

// HandOver gives the worker's next call to an agent, unless the context ends first.
func (t *Tunnel) HandOver(ctx context.Context, agent net.Conn) {
	pid, _ := t.sys.Network.Peer(agent)
	defer t.relieveOlderAgents(agent, pid)()
	call := t.nextCall(ctx, pid)
	err := control.Respond(agent, control.Response{Accepted: call != nil})
	switch {
	case call == nil:
	case err != nil:
		t.calls <- call
	default:
		_ = agent.SetDeadline(time.Time{})
		wire.Splice(call, agent)
	}
}

// nextCall returns nil if no call comes in time. It drops the calls that were given up during an
// outage: their clients have reported them as failed, and have probably made them again.
func (t *Tunnel) nextCall(ctx context.Context, agent int) net.Conn {
	outageEnded := t.outages.asked(agent)
	defer t.outages.served()
	for {
		select {
		case <-ctx.Done():
			return nil
		case call := <-t.calls:
			if !givenUp(call, outageEnded) {
				return call
			}
			_ = call.Close()
		}
	}
}

// relieveOlderAgents closes the calls that earlier agents still carry. After a connection died
// with no reset its agent lives on, and a worker that only listens would wait on it for hours.
func (t *Tunnel) relieveOlderAgents(agent net.Conn, pid int) (done func()) {
	stat, err := t.sys.Table.Stat(pid)
	if err != nil {
		return func() {}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	for other, started := range t.carriers {
		if started < stat.Start {
			_ = other.Close()
		}
	}
	t.carriers[agent] = stat.Start
	return func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		delete(t.carriers, agent)
	}
}
