package remote

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/yamux"

	"github.com/pool/pool/sshpool/internal/agent/wait"
	"github.com/pool/pool/sshpool/internal/agent/wire"
	"github.com/pool/pool/sshpool/internal/transport"
)

// heartbeats is how many the agent sends within the host's timeout.
const heartbeats = 4

// conn is one connection to an agent.
type conn struct {
	session *yamux.Session
	link    *watchedLink
	stream  transport.Stream
	timeout time.Duration
	guards  sync.WaitGroup
	// why is the first reason for which the connection was dropped.
	why atomic.Pointer[error]

	// declared is the version of the host's settings that the agent has.
	declared atomic.Uint64
	// used is set by each call, and cleared by the guard.
	used atomic.Bool
	// greeted is set once the first snapshot has come.
	greeted atomic.Bool

	// idle has streams whose last call was answered. To use one again spares describing its types.
	idle chan wire.Stream

	changes  *wire.Codec
	look     wire.LookArgs
	openedAt time.Time
	first    wire.Snapshot
}

// watchedLink notes that something has arrived.
type watchedLink struct {
	io.ReadWriteCloser
	heard, ended atomic.Bool
}

func (l *watchedLink) Read(p []byte) (int, error) {
	n, err := l.ReadWriteCloser.Read(p)
	l.heard.Store(true)
	l.ended.Store(err != nil)
	return n, err
}

// Close does nothing to a link that has ended, which the guard then closes. Closing can take a
// while, and the readers of yamux spin for as long as it waits here.
func (l *watchedLink) Close() error {
	if l.ended.Load() {
		return nil
	}
	return l.ReadWriteCloser.Close()
}

func (h *Host) dial(ctx context.Context, look wire.LookArgs) (*conn, error) {
	began, with := time.Now(), h.settings.Load()
	stream, err := h.shared.Opener.Open(ctx, Opening{
		Destination: with.destination,
		Args:        wire.OpenArgs{Site: with.site, Heartbeat: with.destination.Timeout / heartbeats, LookArgs: look},
		LoggedIn:    func() { h.update(func() { h.state.LoggedIn = true }) },
	})
	if err != nil {
		return nil, err
	}
	c := &conn{
		link:     &watchedLink{ReadWriteCloser: stream},
		stream:   stream,
		timeout:  with.destination.Timeout,
		look:     look,
		openedAt: began,
		idle:     make(chan wire.Stream, 4),
	}
	c.declared.Store(with.version)
	if c.session, err = yamux.Client(c.link, wire.Muxing()); err != nil {
		return nil, errors.Join(err, stream.Close())
	}
	c.guards.Go(func() { c.guard(ctx, h.onDemand.Load) })
	if err := c.awaitFirst(ctx); err != nil {
		if !IsAnswer(err) {
			err = c.explain(err)
		}
		c.drop(err)
		c.guards.Wait()
		return nil, err
	}
	c.used.Store(true)
	c.greeted.Store(true)
	h.shared.Log.DebugContext(ctx, "connected", "host", h.Name())
	return c, nil
}

// awaitFirst takes the one stream that an agent may open, and the snapshot on it.
func (c *conn) awaitFirst(ctx context.Context) error {
	deadline := time.Now().Add(c.timeout + lockAllowance + c.look.GPUWait)
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	stream, err := c.session.AcceptStreamWithContext(ctx)
	if err != nil {
		return err
	}
	c.guards.Go(func() {
		if _, err := c.session.Accept(); err == nil {
			c.drop(errors.New("the host sends garbage"))
		}
	})
	c.changes = wire.NewCodec(stream, nil)
	_ = stream.SetDeadline(deadline)
	c.first, err = wire.ReceiveReply[wire.Snapshot](c.changes)
	return errors.Join(err, stream.SetDeadline(time.Time{}))
}

// guard drops a connection that has gone silent. It counts ticks rather than time, so a
// master that was itself suspended does not blame its hosts. It also drops one that is
// only on demand, once that has gone unused for a tick.
func (c *conn) guard(ctx context.Context, onDemand func() bool) {
	ticker := time.NewTicker(c.timeout / heartbeats)
	defer ticker.Stop()
	for silent := 0; silent < heartbeats; {
		select {
		case <-ctx.Done():
			c.drop(transport.ErrClosed)
			return
		case <-c.session.CloseChan():
			_ = c.stream.Close()
			return
		case <-ticker.C:
			silent++
			if c.link.heard.Swap(false) {
				silent = 0
			}
			if !c.used.Swap(false) && onDemand() && c.unused() {
				c.drop(errors.New("the connection was no longer needed"))
				return
			}
		}
	}
	c.drop(fmt.Errorf("no answer for %v", c.timeout))
}

// unused reports whether the only streams are the idle ones, and that of the snapshots.
func (c *conn) unused() bool { return c.greeted.Load() && c.session.NumStreams() <= 1+len(c.idle) }

func (c *conn) drop(why error) {
	c.why.CompareAndSwap(nil, &why)
	_ = c.stream.Close()
	wait.For(context.Background(), c.session.CloseChan(), time.Second)
	_ = c.session.Close()
}

// explain replaces what a stream said of a broken connection with the reason for it.
func (c *conn) explain(err error) error {
	if why := c.why.Load(); why != nil {
		return *why
	}
	switch {
	case errors.Is(err, yamux.ErrTimeout):
		return errors.New("the agent does not answer; a disk may be hanging")
	case !c.session.IsClosed():
		return err
	}
	if said := strings.TrimSpace(c.stream.Diagnosis()); strings.Contains(said, "goroutine ") {
		return fmt.Errorf("the agent crashed: %s", said)
	}
	return errors.New("the connection was lost")
}

// follow passes on the agent's snapshots until the connection ends.
func (c *conn) follow(ctx context.Context, changed func(wire.Snapshot)) error {
	defer c.guards.Wait()
	for ctx.Err() == nil {
		shot, err := wire.ReceiveReply[wire.Snapshot](c.changes)
		if err != nil {
			err = c.explain(err)
			c.drop(err)
			return err
		}
		changed(shot)
	}
	c.drop(transport.ErrClosed)
	return transport.ErrClosed
}

// lockAllowance is what any call may spend waiting for the ledger's lock.
const lockAllowance = 10 * time.Second

// request sends a call on a stream that it has to itself, whose deadline allows for the time that it takes.
func request[A, R any](c *conn, method wire.Method[A, R], args A, takes time.Duration) (stream wire.Stream, err error) {
	c.used.Store(true)
	select {
	case stream = <-c.idle:
	default:
		opened, err := c.session.OpenStream()
		if err != nil {
			return stream, err
		}
		stream = wire.NewStream(opened)
	}
	_ = stream.Conn.SetDeadline(time.Now().Add(c.timeout + lockAllowance + takes))
	if err = stream.Send(string(method), args); err != nil {
		_ = stream.Conn.Close()
	}
	return stream, err
}

// exchange returns the stream too, open and without a deadline, unless it fails.
func exchange[A, R any](c *conn, method wire.Method[A, R], args A, takes time.Duration) (stream wire.Stream, reply R, err error) {
	if stream, err = request(c, method, args, takes); err != nil {
		return wire.Stream{}, reply, err
	}
	if reply, err = wire.ReceiveReply[R](stream.Codec); err != nil {
		_ = stream.Conn.Close()
		return wire.Stream{}, reply, err
	}
	_ = stream.Conn.SetDeadline(time.Time{})
	return stream, reply, nil
}

// reuse takes back a stream whose call is over.
func (c *conn) reuse(stream wire.Stream) {
	select {
	case c.idle <- stream:
	default:
		_ = stream.Conn.Close()
	}
}
