//go:build linux

package supervisor

import (
	"context"
	"sync"
	"time"

	"github.com/pool/pool/sshpool/internal/agent/system"
	"github.com/pool/pool/sshpool/internal/agent/wait"
)

// watchdog expires unless its master is heard from within each term.
type watchdog struct {
	clock system.Clock
	// term is zero for one that never expires.
	term    time.Duration
	renewed chan struct{}

	mu sync.Mutex
	// settled is set once it has expired or been lifted, and expired says which.
	settled, expired bool
}

func newWatchdog(clock system.Clock, term time.Duration) *watchdog {
	return &watchdog{clock: clock, term: term, renewed: make(chan struct{}, 1)}
}

func (w *watchdog) renew() { wait.Wake(w.renewed) }

// lift ends the watch, and reports false if that comes too late.
func (w *watchdog) lift() bool {
	defer w.renew()
	return !w.settle(false)
}

// settle lets the first of an expiry and a lifting stand, and reports whether that was the expiry.
func (w *watchdog) settle(expiring bool) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.settled {
		w.settled, w.expired = true, expiring
	}
	return w.expired
}

func (w *watchdog) isSettled() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.settled
}

// run calls overdue now and then once a quarter of the term has passed, and expire at its end.
//
// It wakes four times in a term. If it wakes much later than it meant to, this process was stopped
// or its host suspended, and could not hear its master. The term then begins again, but only once
// between two renewals, or a host that is always slow would keep a dead master's nodes.
func (w *watchdog) run(ctx context.Context, overdue, expire func()) {
	if w.term == 0 {
		return
	}
	now := w.clock.Uptime()
	deadline, excused := now+w.term, false
	for !w.isSettled() {
		nap, before, heard := min(w.term/4, deadline-now), now, false
		select {
		case <-w.renewed:
			heard = true
		case <-time.After(nap):
		case <-ctx.Done():
			return
		}
		now = w.clock.Uptime()
		switch {
		case heard:
			deadline, excused = now+w.term, false
		case now-before > nap+w.term/4 && !excused:
			deadline, excused = now+w.term, true
		case now < deadline:
			overdue()
		case w.settle(true):
			expire()
		}
	}
}
