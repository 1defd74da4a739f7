//go:build linux

package supervisor

import (
	"errors"
	"slices"
	"time"

	"github.com/pool/pool/sshpool/internal/agent/admission"
	"github.com/pool/pool/sshpool/internal/agent/ledger"
	"github.com/pool/pool/sshpool/internal/agent/probe"
	"github.com/pool/pool/sshpool/internal/agent/wire"
)

// A queued supervisor glances at one file or two this often, and reads the whole ledger
// when they change. The first in line also does so now and then, for what no file shows:
// an outsider leaving a GPU, or a port coming free.
const (
	queueGlance = 100 * time.Millisecond
	queueRetry  = 3 * time.Second
)

// awaitTurn returns once a queued claim holds its resources.
func (n *node) awaitTurn() error {
	if n.claim().Phase != wire.Queued {
		return nil
	}
	machine := probe.NewMachine(n.orders.Site, n.orders.Scratch, probe.NewGPUs(n.ledger, n.children))
	for {
		stamp, tried := n.ledger.Stamp(), time.Now()
		ahead, refusal := n.tryTurn(machine)
		if refusal == "" {
			// After a reboot, only the record tells that this node has a teardown to run. If the
			// disk does not take it, the node runs all the same, and its end is recorded in full.
			_ = n.putRecord()
			n.update(func(s *wire.Status) { s.State, s.Reason = wire.StateStarting, "" })
			return nil
		}
		if refusal != n.status.Reason {
			n.update(func(s *wire.Status) { s.Reason = refusal })
		}
		for waiting := true; waiting; {
			if !pause(n.stopped, queueGlance) {
				return n.stopped.Err()
			}
			if ahead != "" {
				other, err := n.ledger.Claim(ahead)
				waiting = err == nil && other.Phase == wire.Queued && n.ledger.Counts(&other)
			} else {
				waiting = n.ledger.Stamp() == stamp && time.Since(tried) < queueRetry
			}
		}
	}
}

// tryTurn admits the node if it is first and fits. Ahead is the token of this account's
// node just before it in the queue, if there is one.
func (n *node) tryTurn(machine *probe.Machine) (ahead, refusal string) {
	const behind = "behind others in the queue"
	// A look without the lock is enough to know that it is not this node's turn.
	if ahead, first := n.placeIn(n.ledger.Read()); !first {
		return ahead, behind
	}
	if n.claim().Want.GPU > 0 || n.claim().Want.Exclusive {
		machine.Refresh(wire.LookArgs{GPUWait: wire.GPUStudy})
	}
	err := n.ledger.Locked(ledger.LockWait, func() error {
		view := n.ledger.Read()
		if _, first := n.placeIn(view); !first {
			return errors.New(behind)
		}
		if mark := n.ledger.Mark(); mark != nil {
			return errors.New("the host is " + mark.String())
		}
		if view.Trouble != "" {
			return errors.New(view.Trouble)
		}
		return n.admit(machine.Capacity(view.Claims), view.Claims)
	})
	if err != nil {
		return "", err.Error()
	}
	return "", ""
}

// placeIn looks for who is ahead. Another account's node holds this one up only for the
// room that it needs, as it may be kept waiting by a mark that binds that account alone.
func (n *node) placeIn(view ledger.View) (ahead string, first bool) {
	for i := range view.Claims {
		if other := &view.Claims[i]; other.Token == n.token {
			break
		} else if other.Phase == wire.Queued && other.Mine && other.Committed() {
			ahead = other.Token
		}
	}
	return ahead, ahead == ""
}

func (n *node) admit(capacity wire.Capacity, claims []wire.Node) error {
	mine, err := n.ledger.Claim(n.token)
	if err != nil {
		return err
	}
	others := slices.DeleteFunc(claims, func(other wire.Node) bool {
		return other.Token == n.token || (other.Phase == wire.Queued && (other.Mine || other.Since >= mine.Since))
	})
	grant, refusal := admission.NewDesk(wire.Available(capacity, others), others).Grant(mine.Want, mine.Tenant(), 1)
	if refusal != "" {
		return errors.New("first in the queue: " + refusal)
	}
	mine.Phase, mine.Grant, mine.RunningSince = wire.Held, grant, time.Now()
	if err := n.ledger.PutClaim(mine.Claim); err != nil {
		return err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.record.Claim = mine.Claim
	return nil
}
