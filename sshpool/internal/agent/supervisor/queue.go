//go:build linux

package supervisor

import (
	"errors"
	"time"

	"github.com/pool/pool/sshpool/internal/agent/admit"
	"github.com/pool/pool/sshpool/internal/agent/ledger"
	"github.com/pool/pool/sshpool/internal/agent/probe"
	"github.com/pool/pool/sshpool/internal/agent/record"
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
	if n.claim().Phase != record.Queued {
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
			n.update(func(s *record.Status) { s.State, s.Reason = record.StateStarting, "" })
			return nil
		}
		if refusal != n.status.Reason {
			n.update(func(s *record.Status) { s.Reason = refusal })
		}
		for waiting := true; waiting; {
			if !pause(n.stopped, queueGlance) {
				return n.stopped.Err()
			}
			if ahead != "" {
				other, err := n.ledger.Claim(ahead)
				waiting = err == nil && other.Phase == record.Queued && n.ledger.Counts(&other)
			} else {
				waiting = n.ledger.Stamp() == stamp && time.Since(tried) < queueRetry
			}
		}
	}
}

// tryTurn admits the node if it is first and fits. Ahead is the token of this account's
// node just before it in the queue, if there is one.
func (n *node) tryTurn(machine *probe.Machine) (ahead, refusal string) {
	// A look without the lock is enough to know that it is not this node's turn.
	if other := machine.Host(n.ledger.Read(), nil).Ahead(n.claim()); other != nil {
		return other.Token, admit.Behind
	}
	if n.claim().Want.GPU > 0 || n.claim().Want.Exclusive {
		machine.Refresh(wire.LookArgs{GPUWait: wire.GPUStudy})
	}
	if err := n.ledger.Locked(ledger.LockWait, func() error { return n.admit(machine) }); err != nil {
		return "", err.Error()
	}
	return "", ""
}

func (n *node) admit(machine *probe.Machine) error {
	mine, err := n.ledger.Claim(n.token)
	if err != nil {
		return err
	}
	grant, refusal := machine.Host(n.ledger.Read(), n.ledger.Mark()).Turn(mine, machine)
	if refusal != "" {
		return errors.New(refusal)
	}
	mine.Phase, mine.Grant, mine.RunningSince = record.Held, grant, time.Now()
	if err := n.ledger.PutClaim(mine.Claim); err != nil {
		return err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.rec.Claim = mine.Claim
	return nil
}
