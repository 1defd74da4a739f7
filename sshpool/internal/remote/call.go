package remote

import (
	"context"
	"net"
	"time"

	"github.com/pool/pool/sshpool/internal/agent/wire"
	"github.com/pool/pool/sshpool/internal/transport"
)

// TimeFor is what a call about so many nodes may take. Each costs a busy host a process or a few files.
func TimeFor(nodes int) time.Duration { return time.Duration(nodes) * 100 * time.Millisecond }

// Call makes a call that is safe to repeat, and repeats it once if a connection that was
// kept turns out to be dead. Takes is how long the agent may rightly take over it.
func Call[A, R any](ctx context.Context, h *Host, method wire.Method[A, R], args A, takes time.Duration) (R, error) {
	kept := h.State().Connected
	reply, err := Once(ctx, h, method, args, takes)
	if kept && IsLost(err) && ctx.Err() == nil && !h.alive() {
		return Once(ctx, h, method, args, takes)
	}
	return reply, err
}

func (h *Host) alive() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.conn != nil && !h.conn.session.IsClosed()
}

// Once makes a call at most once.
func Once[A, R any](ctx context.Context, h *Host, method wire.Method[A, R], args A, takes time.Duration) (R, error) {
	_, reply, err := converse(ctx, h, method, args, takes, false)
	return reply, err
}

// Converse makes a call whose stream goes on after the reply. The caller ends the stream
// with wire.Abandon.
func Converse[A, R any](ctx context.Context, h *Host, method wire.Method[A, R], args A, takes time.Duration) (net.Conn, R, error) {
	return converse(ctx, h, method, args, takes, true)
}

func converse[A, R any](ctx context.Context, h *Host, method wire.Method[A, R], args A, takes time.Duration, keep bool) (net.Conn, R, error) {
	type result struct {
		stream net.Conn
		reply  R
		err    error
	}
	var none R
	c, _, err := h.connect(ctx, wire.LookArgs{})
	if err != nil {
		return nil, none, err
	}
	// A write to a stalled connection cannot be interrupted, so the caller waits apart from it.
	results := make(chan result)
	started := h.shared.Tasks.Go(func(context.Context) {
		var stream wire.Stream
		var reply R
		err := h.declare(ctx, c)
		if err == nil {
			stream, reply, err = exchange(c, method, args, takes)
		}
		if carrier, ok := any(reply).(interface{ Latest() wire.Snapshot }); ok && err == nil {
			h.note(c, carrier.Latest())
		}
		if err == nil && !keep {
			c.reuse(stream)
			stream.Conn = nil
		}
		select {
		case results <- result{stream.Conn, reply, err}:
		case <-ctx.Done():
			if stream.Conn != nil {
				wire.Abandon(stream.Conn)
			}
		}
	})
	if !started {
		return nil, none, &Error{Host: h.Name(), Err: transport.ErrClosed}
	}
	select {
	case r := <-results:
		return r.stream, r.reply, h.failure(c, r.err)
	case <-ctx.Done():
		return nil, none, &Error{Host: h.Name(), Err: ctx.Err(), Lost: true}
	}
}

func (h *Host) failure(c *conn, err error) error {
	switch {
	case err == nil:
		return nil
	case IsAnswer(err):
		return &Error{Host: h.Name(), Err: err}
	}
	return &Error{Host: h.Name(), Err: c.explain(err), Lost: true}
}
