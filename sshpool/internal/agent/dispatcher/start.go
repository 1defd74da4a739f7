//go:build linux

package dispatcher

import (
	"context"
	"slices"
	"time"

	"github.com/pool/pool/sshpool/internal/agent/admit"
	"github.com/pool/pool/sshpool/internal/agent/ledger"
	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/supervisor"
	"github.com/pool/pool/sshpool/internal/agent/wire"
)

const (
	// placeTerm is how long a place in line outlasts a dispatcher that is paused.
	placeTerm = time.Minute
	// reservationTerm allows for the journal's lock, and for a very busy host.
	reservationTerm = ledger.LockWait + supervisor.LaunchLimit
)

// lead starts what it can of the sweep that is first among its owner's, and keeps a place in line
// for the rest. It reports false if the host would never take its jobs.
func (s *sweep) lead(ctx context.Context) (inLine bool) {
	host := s.startAll(ctx)
	report, err := s.holding.Report()
	claim := s.template.Claim
	possible := host.AtBest().Fits(claim.Want, s.tenant())
	if err != nil || report.Counts[record.Waiting] == 0 || host.Mark != nil || !possible {
		s.leaveLine()
		return false
	}
	stands := host.HasPlace(report.Sweep.ID) && !s.stoodAt.IsZero()
	if stands && time.Since(s.stoodAt) < placeTerm/3 {
		return true
	}
	claim.Batch, claim.Started = report.Sweep.ID, report.Sweep.Submitted
	if s.local.Stand(wire.StandArgs{Claim: claim, Count: 1, Within: placeTerm}) == nil {
		s.stoodAt = time.Now()
	}
	return true
}

func (s *sweep) leaveLine() {
	if !s.stoodAt.IsZero() && s.local.Stand(wire.StandArgs{Claim: record.Claim{Batch: s.holding.Sweep.ID}}) == nil {
		s.stoodAt = time.Time{}
	}
}

func (s *sweep) tenant() record.Tenant {
	return record.Tenant{UID: s.d.sys.UID, Owner: s.template.Claim.Owner}
}

// startAll starts jobs until no more fits, and returns the host as it then is. A job that starts
// uses up the sweep's place, so whoever else waits gets a turn.
func (s *sweep) startAll(ctx context.Context) admit.Host {
	claim := s.template.Claim
	for {
		host := s.local.Glance()
		// The lock, and nvidia-smi, are asked only if their answer may matter.
		fits := host.Available(admit.Asker{Preemptible: claim.Preemptible, Place: s.holding.Sweep.ID}).Fits(claim.Want, s.tenant())
		inDoubt := claim.Want.TakesCards() && host.Capacity.CardsInDoubt()
		if host.Mark != nil || (!fits && !inDoubt) || !s.startNext(ctx) {
			_, waits := s.holding.Next()
			s.stuck = waits && !fits
			return host
		}
		// With nobody else in line, the back of it is where the place is.
		if slices.ContainsFunc(host.Claims, func(n record.Node) bool { return n.Phase == record.Queued && n.Batch != s.holding.Sweep.ID }) {
			s.leaveLine()
		}
	}
}

// startNext reserves room, then notes the attempt, and only then launches it. However far it
// comes before a crash, that attempt never starts a second time.
func (s *sweep) startNext(ctx context.Context) (started bool) {
	id := s.holding.Sweep.ID
	next, ok := s.holding.Next()
	if !ok {
		return false
	}
	claim := s.template.ClaimFor(id, s.list, next.From, next.Generation+1)
	granted, err := s.local.Reserve(ctx, wire.ReserveArgs{Claims: []record.Claim{claim}, Within: reservationTerm, Place: id})
	if err != nil || !granted {
		return false
	}
	next.Nodes = []record.JobNode{{Holding: s.holding.ID, Host: claim.Host, Token: claim.Token}}
	report, err := s.holding.Edit(wire.EditArgs{Changes: []wire.Change{{Kind: wire.Begin, Run: next}}})
	attempt, begun := report.RunningOn(claim.Token)
	if err != nil || !begun {
		// If the job was moved or stopped meanwhile, the spool's change wakes the next round.
		s.local.Release(claim.Token)
		return false
	}
	s.follow(ctx, attempt, func() (<-chan struct{}, error) {
		defer s.local.Release(claim.Token)
		secrets, err := s.holding.Secrets()
		if err != nil {
			return nil, err
		}
		return s.local.Launch(s.template.SpecFor(*claim.Attempt, attempt.Attempts, s.list, secrets), claim.Token)
	})
	return true
}
