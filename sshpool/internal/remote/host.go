// Package remote is one host as the master sees it: it installs the agent, keeps a
// connection to it, reconnects on demand, and makes typed calls with deadlines.
package remote

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/pool/pool/sshpool/internal/agent/admit"
	"github.com/pool/pool/sshpool/internal/agent/wire"
	"github.com/pool/pool/sshpool/internal/transport"
)

// Shared is what all hosts of a pool have in common.
type Shared struct {
	Opener Opener
	Log    *slog.Logger
	Tasks  *Tasks
	// Changed is called when a host's State has changed.
	Changed func()
}

// Host is safe for concurrent use.
type Host struct {
	Target transport.Target
	Site   wire.Site

	shared *Shared

	mu      sync.Mutex
	conn    *conn
	attempt *attempt
	state   State
}

// State is what is known of a host without asking it.
type State struct {
	// Connected means that Snapshot is being kept current. Otherwise it is the last seen, or nil.
	Connected bool
	Snapshot  *wire.Snapshot
	// Room is what Snapshot leaves for an ordinary start. Neither may be changed.
	Room *admit.Room
	// Failure is why the last connection ended or could not be made, and FailedAt is when.
	Failure  error
	FailedAt time.Time
	// DialedAt is zero unless a connection is being made. LoggedIn says how far it has come.
	DialedAt time.Time
	LoggedIn bool
}

// attempt is one making of a connection, which any number of callers wait for.
type attempt struct {
	done chan struct{}
	conn *conn
	err  error
}

// NewHost connects to nothing yet.
func NewHost(shared *Shared, target transport.Target, site wire.Site) *Host {
	return &Host{Target: target, Site: site, shared: shared}
}

// Name is the host's in the inventory.
func (h *Host) Name() string { return h.Site.Name }

// State never waits.
func (h *Host) State() State {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.state
}

func (h *Host) change(do func()) {
	h.mu.Lock()
	do()
	h.mu.Unlock()
	h.shared.Changed()
}

// Dial begins to connect, unless that is done or under way, and does not wait.
func (h *Host) Dial(look wire.LookArgs) { h.begin(look) }

// begin returns the live connection, or else the attempt at one. An attempt belongs to the
// pool and not to a caller, so one caller's giving up does not fail the others.
func (h *Host) begin(look wire.LookArgs) (*conn, *attempt) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.conn != nil && !h.conn.session.IsClosed() {
		return h.conn, nil
	}
	if h.attempt != nil {
		return nil, h.attempt
	}
	try := &attempt{done: make(chan struct{})}
	if !h.shared.Tasks.Go(func(ctx context.Context) { h.run(ctx, try, look) }) {
		try.err = transport.ErrClosed
		close(try.done)
		h.state.Connected, h.state.Failure, h.state.FailedAt = false, try.err, time.Now()
		return nil, try
	}
	h.conn, h.attempt = nil, try
	h.state.Connected, h.state.DialedAt, h.state.LoggedIn = false, time.Now(), false
	return nil, try
}

// run is the life of one connection.
func (h *Host) run(ctx context.Context, try *attempt, look wire.LookArgs) {
	try.conn, try.err = h.dial(ctx, look)
	h.change(func() {
		h.conn, h.attempt = try.conn, nil
		h.state.DialedAt, h.state.Connected, h.state.Failure, h.state.FailedAt = time.Time{}, try.err == nil, try.err, time.Now()
		if try.err == nil {
			h.state.FailedAt = time.Time{}
			h.keep(try.conn.first)
		}
	})
	close(try.done)
	if try.err != nil {
		h.shared.Log.DebugContext(ctx, "no connection", "host", h.Name(), "error", try.err)
		return
	}
	err := try.conn.follow(ctx, func(shot wire.Snapshot) { h.note(try.conn, shot) })
	h.shared.Log.DebugContext(ctx, "disconnected", "host", h.Name(), "error", err)
	h.change(func() {
		if h.conn == try.conn {
			// FailedAt stays zero: the host has not refused anything, and is worth a new try.
			h.conn, h.state.Connected, h.state.Failure, h.state.FailedAt = nil, false, err, time.Time{}
		}
	})
}

// note keeps a snapshot unless a later one has overtaken it.
func (h *Host) note(from *conn, shot wire.Snapshot) {
	h.change(func() {
		if h.conn == from && shot.Seq > h.state.Snapshot.Seq {
			h.keep(shot)
		}
	})
}

func (h *Host) keep(shot wire.Snapshot) {
	h.state.Snapshot, h.state.Room = &shot, shot.Available(admit.Asker{})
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

// Look returns the host as it is now.
func (h *Host) Look(ctx context.Context, how wire.LookArgs) (*wire.Snapshot, error) {
	asked := time.Now()
	c, kept, err := h.connect(ctx, how)
	if err != nil {
		return nil, err
	}
	// A connection made for this call has just said it all.
	if kept || c.openedAt.Before(asked) || c.look != how {
		if _, err := Call(ctx, h, wire.Look, how, how.GPUWait); err != nil {
			return nil, err
		}
	}
	return h.State().Snapshot, nil
}

// Error is a failure on one host.
type Error struct {
	Host string
	Err  error
	// Lost means that the call may have been carried out, and its reply never came.
	Lost bool
}

func (e *Error) Error() string { return e.Host + ": " + e.Err.Error() }

// Unwrap returns the cause.
func (e *Error) Unwrap() error { return e.Err }

// IsLost reports whether a call's outcome is unknown.
func IsLost(err error) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && e.Lost
}

// IsAnswer reports whether the error is the agent's own word, so that asking again is no use.
func IsAnswer(err error) bool {
	_, ok := errors.AsType[*wire.Error](err)
	return ok
}

// Cause is the error without the host's name.
func Cause(err error) error {
	if e, ok := err.(*Error); ok { //nolint:errorlint // Only the outermost layer is to go.
		return e.Err
	}
	return err
}

// Connect returns once State has a current snapshot.
func (h *Host) Connect(ctx context.Context) error {
	_, _, err := h.connect(ctx, wire.LookArgs{})
	return err
}
