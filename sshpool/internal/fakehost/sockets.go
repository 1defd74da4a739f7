//go:build linux

package fakehost

import (
	"maps"
	"net"
	"slices"
	"syscall"

	"github.com/pool/pool/sshpool/internal/agent/wait"
)

// sockets is the network of one process. Its addresses are mere names.
type sockets struct{ *Process }

type listener struct {
	owner   *Process
	address string
	changed wait.Broadcast
	// The host's lock guards the rest.
	backlog []*conn
	closed  bool
}

func (s sockets) Listen(_, address string) (net.Listener, error) {
	if err := s.enter(); err != nil {
		return nil, err
	}
	defer s.leave()
	if s.Host.listeners[address] != nil {
		return nil, syscall.EADDRINUSE
	}
	l := &listener{owner: s.Process, address: address}
	s.Host.listeners[address], s.open[l] = l, l.shut
	return l, nil
}

func (s sockets) Dial(_, address string) (net.Conn, error) {
	if err := s.enter(); err != nil {
		return nil, err
	}
	defer s.leave()
	l := s.Host.listeners[address]
	if l == nil {
		return nil, syscall.ECONNREFUSED
	}
	ours, theirs := connect(s.Process, l.owner, pipeSize)
	l.backlog = append(l.backlog, theirs)
	l.changed.Notify()
	return ours, nil
}

func (sockets) Peer(c net.Conn) (pid, uid int) {
	peer := c.(*conn).peer
	return peer.PID, peer.UID
}

func (s sockets) Listeners() []string {
	if s.enter() != nil {
		return nil
	}
	defer s.leave()
	return slices.Sorted(maps.Keys(s.Host.listeners))
}

func (l *listener) Accept() (net.Conn, error) {
	for {
		if err := l.owner.enter(); err != nil {
			return nil, err
		}
		changed, closed := l.changed.Next(), l.closed
		var next *conn
		if len(l.backlog) > 0 {
			next, l.backlog = l.backlog[0], l.backlog[1:]
		}
		l.owner.leave()
		switch {
		case closed:
			return nil, net.ErrClosed
		case next != nil:
			return next, nil
		}
		<-changed
	}
}

func (l *listener) shut() {
	if !l.closed {
		l.closed = true
		delete(l.owner.Host.listeners, l.address)
		delete(l.owner.open, l)
		l.changed.Notify()
	}
}

func (l *listener) Close() error {
	if l.owner.enter() == nil {
		defer l.owner.leave()
		l.shut()
	}
	return nil
}

func (l *listener) Addr() net.Addr { return &net.UnixAddr{Name: l.address} }
