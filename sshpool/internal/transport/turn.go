package transport

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// builtinLogins and systemLogins keep a small master from timing out its own logins.
	// A run of ssh costs it ten times the CPU of a built-in login.
	builtinLogins = 64
	systemLogins  = 16
	// serverLogins stays below sshd's default MaxStartups of 10.
	serverLogins = 8
	// patience is how long a host that has not said a word keeps others waiting.
	patience = 500 * time.Millisecond
	// proxyPatience is longer, as the silence may be a login to a bastion, which MaxStartups counts.
	proxyPatience = 2 * time.Second
)

// turns bounds the logins in flight: overall, at each server, and through each proxy process.
type turns struct {
	builtin, system  gate
	servers, proxies gates
	// served counts the logins that have ended after their host answered.
	served atomic.Int64
}

func newTurns() *turns {
	return &turns{builtin: newGate(builtinLogins), system: newGate(systemLogins)}
}

// turn is the right to try one login. The zero value holds no place.
type turn struct {
	turns *turns
	leave []func()

	mu     sync.Mutex
	timers []*time.Timer
	heard  bool
}

// take waits for a turn. The narrow gates come first, so that a queue at one holds no place in the widest.
func (ts *turns) take(ctx context.Context, r *route) (*turn, error) {
	type place struct {
		gate     gate
		patience time.Duration
	}
	places := []place{{gate: ts.servers.get(r.server(), serverLogins)}}
	if proxy := r.proxyProcess(); proxy != "" {
		places = append(places, place{ts.proxies.get(proxy, serverLogins), proxyPatience})
	}
	if r.OpenSSH {
		places = append(places, place{ts.system, patience})
	} else {
		places = append(places, place{ts.builtin, patience})
	}

	t := &turn{turns: ts}
	for _, p := range places {
		leave, err := p.gate.enter(ctx)
		if err != nil {
			t.end()
			return nil, err
		}
		t.leave = append(t.leave, leave)
	}
	for i, p := range places {
		if p.patience > 0 {
			t.yieldAfter(p.patience, t.leave[i])
		}
	}
	return t, nil
}

// yieldAfter gives up a place once its host has been silent, and no other login has got through,
// for that long. While others do get through, the silence may only be that of a machine with too
// much to do, and letting more in would time them all out.
func (t *turn) yieldAfter(patience time.Duration, leave func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.heard {
		return
	}
	before := t.turns.served.Load()
	t.timers = append(t.timers, time.AfterFunc(patience, func() {
		if t.turns.served.Load() == before {
			leave()
		} else {
			t.yieldAfter(patience, leave)
		}
	}))
}

// answered keeps the turn's places to the end: the host is at work, not silent.
func (t *turn) answered() { t.settle() }

func (t *turn) settle() (wasHeard bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, timer := range t.timers {
		timer.Stop()
	}
	wasHeard, t.heard = t.heard, true
	return wasHeard
}

func (t *turn) end() {
	if t.settle() && t.turns != nil {
		t.turns.served.Add(1)
	}
	for _, leave := range t.leave {
		leave()
	}
}
