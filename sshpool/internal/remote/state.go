package remote

import (
	"errors"
	"time"

	"github.com/pool/pool/sshpool/internal/agent/admit"
	"github.com/pool/pool/sshpool/internal/agent/wait"
	"github.com/pool/pool/sshpool/internal/agent/wire"
)

// State is what is known of a host without asking it.
type State struct {
	// Connected means that Snapshot is being kept current. Otherwise it is the last seen, or nil.
	Connected bool
	Snapshot  *wire.Snapshot
	// Room is what Snapshot leaves for an ordinary start. Neither may be changed.
	Room *admit.Room
	// Failure is why the last connection ended or could not be made.
	Failure error
	// FailedAt is when the last dial failed. It is zero after a connection that merely broke,
	// as the host has then refused nothing, and is worth a new try.
	FailedAt time.Time
	// DialedAt is zero unless a connection is being made. LoggedIn says how far that has come.
	DialedAt time.Time
	LoggedIn bool
}

// Dialing reports whether a connection is being made.
func (s State) Dialing() bool { return !s.DialedAt.IsZero() }

// Down reports whether the last dial failed.
func (s State) Down() bool { return !s.Connected && !s.FailedAt.IsZero() }

// WhyNotConnected is never nil.
func (s State) WhyNotConnected() error {
	if s.Failure == nil {
		return errors.New("no answer yet")
	}
	return s.Failure
}

// Events tell of the hosts of a pool.
type Events struct {
	// Changed is notified when a host comes or goes, or its ledger changes. Asking a host is no
	// change, and neither is a dial that fails again, so those who wait for changes and then
	// look do not wake each other.
	Changed wait.Broadcast
	// Progressed is notified of the same, and also at each step of a dial.
	Progressed wait.Broadcast
}

// Announce tells of a change.
func (e *Events) Announce() {
	e.Changed.Notify()
	e.Progressed.Notify()
}

// changedSince is what Events.Changed stands for.
func (s State) changedSince(before State) bool {
	return s.Connected != before.Connected || s.Down() != before.Down() || !s.Snapshot.SameLedger(before.Snapshot)
}
