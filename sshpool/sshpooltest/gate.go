package sshpooltest

import (
	"net"
	"sync"
)

// gate holds up a host's traffic while the host hangs. The zero value is open.
type gate struct {
	mu sync.Mutex
	// opened is nil while the gate is open.
	opened chan struct{}
}

func (g *gate) shut() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.opened == nil {
		g.opened = make(chan struct{})
	}
}

func (g *gate) open() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.opened != nil {
		close(g.opened)
		g.opened = nil
	}
}

// pass waits until the gate is open, or the connection has been dropped.
func (g *gate) pass(dropped <-chan struct{}) error {
	g.mu.Lock()
	opened := g.opened
	g.mu.Unlock()
	if opened == nil {
		return nil
	}
	select {
	case <-opened:
		return nil
	case <-dropped:
		return net.ErrClosed
	}
}

// gatedConn lets nothing through a shut gate, not even the news that the client has left.
type gatedConn struct {
	net.Conn
	gate    *gate
	dropped <-chan struct{}
}

func (c gatedConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if dropped := c.gate.pass(c.dropped); dropped != nil {
		return 0, dropped
	}
	return n, err
}

func (c gatedConn) Write(p []byte) (int, error) {
	if err := c.gate.pass(c.dropped); err != nil {
		return 0, err
	}
	return c.Conn.Write(p)
}
