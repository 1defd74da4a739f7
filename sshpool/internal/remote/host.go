package remote

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pool/pool/sshpool/internal/agent/admit"
	"github.com/pool/pool/sshpool/internal/agent/wait"
	"github.com/pool/pool/sshpool/internal/agent/wire"
	"github.com/pool/pool/sshpool/internal/transport"
)

// Shared is what all hosts of a pool have in common.
type Shared struct {
	Opener Opener
	Log    *slog.Logger
	Tasks  *Tasks
	Events *Events
}

// Host is safe for concurrent use.
type Host struct {
	settings atomic.Pointer[settings]
	onDemand atomic.Bool

	shared  *Shared
	changed wait.Broadcast
	// outageTold is set while a call that has warned of an outage goes on trying.
	outageTold atomic.Bool

	mu      sync.Mutex
	conn    *conn
	dialing *dialing
	state   State
	// source is the connection that the state's snapshot came by, whether or not it lives.
	source *conn
}

// dialing is one try at a connection, which any number of callers wait for.
type dialing struct {
	done chan struct{}
	conn *conn
	err  error
}

// NewHost connects to nothing yet.
func NewHost(shared *Shared, dest transport.Destination, site wire.Site) *Host {
	h := &Host{shared: shared}
	h.settings.Store(&settings{destination: dest, site: site})
	return h
}

// State never waits.
func (h *Host) State() State {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.state
}

// NextChange is Events.Changed for this host alone. Take it before reading the State.
func (h *Host) NextChange() <-chan struct{} { return h.changed.Next() }

// update changes the state, and tells those whom the difference concerns.
func (h *Host) update(do func()) {
	h.mu.Lock()
	before := h.state
	do()
	after := h.state
	h.mu.Unlock()
	switch {
	case after.changedSince(before):
		h.changed.Notify()
		h.shared.Events.Announce()
	case before.Dialing():
		h.shared.Events.Progressed.Notify()
	}
}

// Dial begins to connect, unless that is done or under way, and does not wait.
func (h *Host) Dial(look wire.LookArgs) { h.begin(look) }

// Connect returns once State has a current snapshot.
func (h *Host) Connect(ctx context.Context) error {
	_, _, err := h.connect(ctx, wire.LookArgs{})
	return err
}

// ForwardedAgent is the local socket that the ssh config says to forward to the host. It is empty if there is
// none, or if the host cannot be reached.
func (h *Host) ForwardedAgent(ctx context.Context) string {
	c, _, err := h.connect(ctx, wire.LookArgs{})
	if err != nil {
		return ""
	}
	return c.stream.ForwardedAgent()
}

// Look returns the host as it is now.
func (h *Host) Look(ctx context.Context, how wire.LookArgs) (*wire.Snapshot, error) {
	asked := time.Now()
	c, kept, err := h.connect(ctx, how)
	if err != nil {
		return nil, err
	}
	// A connection that was made for this call came with the snapshot that it asks for.
	if kept || c.openedAt.Before(asked) || c.look != how || h.outdated(c) {
		if _, err := Call(ctx, h, wire.Look, how, how.GPUWait); err != nil {
			return nil, err
		}
	}
	return h.State().Snapshot, nil
}

// connect also reports whether the connection was there before the call.
func (h *Host) connect(ctx context.Context, look wire.LookArgs) (c *conn, kept bool, err error) {
	if ctx.Err() != nil {
		return nil, false, &Error{Host: h.Name(), Err: ctx.Err()}
	}
	c, try := h.begin(look)
	if c != nil {
		return c, true, nil
	}
	select {
	case <-try.done:
		c, err = try.conn, try.err
	case <-ctx.Done():
		err = ctx.Err()
	}
	if err != nil {
		return nil, false, &Error{Host: h.Name(), Err: err}
	}
	return c, false, nil
}

// begin returns the live connection, or else the try at one. A try belongs to the pool and
// not to a caller, so one caller's giving up does not fail the others.
func (h *Host) begin(look wire.LookArgs) (*conn, *dialing) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.conn != nil && !h.conn.session.IsClosed() {
		return h.conn, nil
	}
	if h.dialing != nil {
		return nil, h.dialing
	}
	try := &dialing{done: make(chan struct{})}
	h.state.Connected = false
	if !h.shared.Tasks.Go(func(ctx context.Context) { h.run(ctx, try, look) }) {
		try.err = transport.ErrClosed
		close(try.done)
		h.state.Failure, h.state.FailedAt = try.err, time.Now()
		return nil, try
	}
	h.conn, h.dialing = nil, try
	h.state.DialedAt, h.state.LoggedIn = time.Now(), false
	return nil, try
}

// run is the life of one connection.
func (h *Host) run(ctx context.Context, try *dialing, look wire.LookArgs) {
	try.conn, try.err = h.dial(ctx, look)
	h.update(func() {
		h.conn, h.dialing = try.conn, nil
		h.state.DialedAt = time.Time{}
		h.state.Failure = try.err
		if try.err != nil {
			h.state.FailedAt = time.Now()
			return
		}
		h.state.Connected, h.state.FailedAt = true, time.Time{}
		h.source = try.conn
		h.keep(try.conn.first)
	})
	close(try.done)
	if try.err != nil {
		h.shared.Log.DebugContext(ctx, "no connection", "host", h.Name(), "error", try.err)
		return
	}
	h.declareSoon(try.conn)
	err := try.conn.follow(ctx, func(shot wire.Snapshot) { h.note(try.conn, shot) })
	h.shared.Log.DebugContext(ctx, "disconnected", "host", h.Name(), "error", err)
	h.update(func() {
		if h.conn == try.conn {
			h.conn = nil
			h.state.Connected, h.state.Failure, h.state.FailedAt = false, err, time.Time{}
		}
	})
}

// note keeps a snapshot unless a later one has overtaken it. Its connection may have ended just after
// it arrived, and the call that asked for it still succeeds.
func (h *Host) note(from *conn, shot wire.Snapshot) {
	h.update(func() {
		if h.source == from && shot.Seq > h.state.Snapshot.Seq {
			h.keep(shot)
		}
	})
}

func (h *Host) keep(shot wire.Snapshot) {
	h.state.Snapshot, h.state.Room = &shot, shot.Available(admit.Asker{})
}
