//go:build linux

package server

import (
	"context"
	"slices"
	"time"

	"github.com/pool/pool/sshpool/internal/agent/admit"
	"github.com/pool/pool/sshpool/internal/agent/ledger"
	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/wire"
)

// allow never raises the allowance above what has been asked for, which other masters count as taken.
func (s *server) allow(ctx context.Context, args wire.AllowArgs) (wire.AllowReply, error) {
	return s.changeAllowance(ctx, func(allowance *record.Allowance) bool {
		if allowance.Generation != args.Generation || args.GPUs > max(allowance.GPUs, allowance.Asked) {
			return false
		}
		allowance.GPUs, allowance.Asked, allowance.AskedUntil = args.GPUs, args.Asked, time.Time{}
		if args.Asked > 0 {
			allowance.AskedUntil = time.Now().Add(args.Within)
		}
		return true
	})
}

// trim takes back all of an allowance that no work needs. Of one that some does, it takes only what is not
// in use, and leaves enough for that work to start with no master.
func (s *server) trim(ctx context.Context, by int) (wire.AllowReply, error) {
	reports, err := s.spool.Reports()
	if err != nil {
		return wire.AllowReply{}, err
	}
	return s.changeAllowance(ctx, func(allowance *record.Allowance) bool {
		host, before := s.machine().Host(s.ledger.Read()), allowance.GPUs
		// A sweep that waits for another keeps nothing from a start, which may be that other's gang.
		unblocked := slices.DeleteFunc(slices.Clone(reports), func(h record.Holding) bool { return h.Blocked() })
		if largestNeed(host, reports) == 0 {
			allowance.GPUs = 0
		} else {
			allowance.GPUs = min(before, max(before-by, largestNeed(host, unblocked), host.HeldGPUs(s.sys.UID)))
		}
		return allowance.GPUs < before
	})
}

// largestNeed is the most cards that one of the account's capped nodes or jobs waits for. A job that runs may wait again.
func largestNeed(host admit.Host, sweeps []record.Holding) (most int) {
	for i := range host.Claims {
		if node := &host.Claims[i]; node.Mine && node.Phase == record.Queued && node.Sharing.MaxGPUs > 0 {
			most = max(most, host.Capacity.CardsFor(node.Want))
		}
	}
	for i := range sweeps {
		if sweep := &sweeps[i].Sweep; sweep.MaxGPUs > 0 && !sweep.Gang() && sweeps[i].Counts[record.Waiting]+sweeps[i].Counts[record.Running] > 0 {
			most = max(most, sweep.Want.GPU, host.Capacity.CardsFor(sweep.Want))
		}
	}
	return most
}

func (s *server) changeAllowance(ctx context.Context, change func(*record.Allowance) bool) (reply wire.AllowReply, err error) {
	// The lock keeps a grant from being made by an allowance that has been lowered.
	err = s.ledger.Locked(ledger.LockWait, func() error {
		allowance := s.ledger.Allowance()
		if reply.Done = change(&allowance); !reply.Done {
			return nil
		}
		allowance.Generation++
		reply.Generation = allowance.Generation
		return s.ledger.PutAllowance(allowance)
	})
	if err == nil && reply.Done {
		err = s.ledger.SyncAllowance()
	}
	if err == nil {
		reply.Snapshot = s.snapshot(ctx)
	}
	return reply, err
}
