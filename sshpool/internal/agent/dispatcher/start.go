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
	// dealTime is left to a submit to move jobs on to hosts that have room, before they preempt anything here.
	dealTime = 3 * time.Second
	// reservationTerm allows for the journal's lock, and for a very busy host.
	reservationTerm = ledger.LockWait + supervisor.LaunchLimit
)

// lead starts what it can of the sweep that is first among its owner's, and keeps a place in line
// for the rest. It reports false if the host would not take its jobs, whatever room it had.
func (s *sweep) lead(ctx context.Context, all []record.Holding) (inLine bool) {
	host := s.startAll(ctx)
	claim := s.template.Claim
	possible := host.AtBest().Fits(claim.Want, s.tenant())
	if s.waiting() == 0 || (s.blocked(host) && !s.sharesAllowance(host, all)) || !possible {
		s.leaveLine()
		return false
	}
	stands := !s.stoodAt.IsZero() && s.stoodUnder == s.generation && host.DispatcherStands(s.holding.Sweep.ID)
	inTheWay := func(n record.Node) bool { return n.Preemptible && n.Phase == record.Held }
	preempts := !claim.Preemptible && time.Since(s.openedAt) >= dealTime && slices.ContainsFunc(host.Claims, inTheWay)
	// No node is to end for a job that has started or left since.
	if !stands || time.Since(s.stoodAt) >= placeTerm/3 || (preempts && s.stoodFor != s.waiting()) {
		s.stand(wire.StandArgs{})
	}
	if preempts {
		s.local.MakeRoomFor(s.holding.Sweep.ID)
	}
	return true
}

// waiting counts its jobs that wait here, or none if they cannot be read.
func (s *sweep) waiting() int {
	report, _ := s.holding.Report()
	return report.Counts[record.Waiting]
}

// usualTime is the mean time of its jobs that are done here, or zero.
func (s *sweep) usualTime() time.Duration {
	report, _ := s.holding.Report()
	return report.Worked / time.Duration(max(report.Counts[record.Done], 1))
}

// blocked reports whether a mark or max_gpus keeps its next job from starting.
func (s *sweep) blocked(host admit.Host) bool {
	claim := &s.template.Claim
	return host.Mark != nil || host.OverAllowance(s.tenant(), claim.Want, claim.Sharing.MaxGPUs) != ""
}

// sharesAllowance reports whether it must take turns at the allowance with another owner's work. Otherwise what
// the cap blocks has no place, as an older build would keep room for that.
func (s *sweep) sharesAllowance(host admit.Host, all []record.Holding) bool {
	self := record.Node{Claim: s.template.Claim, UID: s.d.sys.UID}
	queued := func(n record.Node) bool {
		return n.Mine && n.Phase == record.Queued && n.Sharing.MaxGPUs > 0 && n.Owner != self.Owner
	}
	submitted := func(h record.Holding) bool {
		return h.Sweep.MaxGPUs > 0 && h.Counts[record.Waiting] > 0 && h.Sweep.Owner != self.Owner
	}
	return host.Mark == nil && host.AwaitsOwnCards(&self) && (slices.ContainsFunc(host.Claims, queued) || slices.ContainsFunc(all, submitted))
}

// stand completes the arguments with a place for the jobs that wait, or gives it up if none does.
func (s *sweep) stand(args wire.StandArgs) {
	args.Claim, args.Count, args.Within = s.template.Claim, 1, placeTerm
	args.Claim.Batch, args.Claim.Started = s.holding.Sweep.ID, s.holding.Sweep.Submitted
	args.Claim.Sharing.Jobs, args.Claim.Sharing.Usual = s.waiting(), s.usualTime()
	if args.Claim.Sharing.Jobs == 0 {
		s.leaveLine()
	} else if s.local.Stand(args) == nil {
		s.stoodAt, s.stoodFor, s.stoodUnder = time.Now(), args.Claim.Sharing.Jobs, s.generation
	}
}

func (s *sweep) leaveLine() {
	if !s.stoodAt.IsZero() && s.local.Stand(wire.StandArgs{Claim: record.Claim{Batch: s.holding.Sweep.ID}}) == nil {
		s.stoodAt = time.Time{}
	}
}

func (s *sweep) tenant() record.Tenant {
	return record.Tenant{UID: s.d.sys.UID, Owner: s.template.Claim.Owner}
}

// startAll starts jobs until no more fits, and returns the host as it then is. A job that starts uses up
// the sweep's place, and the next takes one at the back.
func (s *sweep) startAll(ctx context.Context) admit.Host {
	claim, id := s.template.Claim, s.holding.Sweep.ID
	for {
		host := s.local.Glance()
		// The lock, and nvidia-smi, are asked only if their answer may matter.
		fits := host.Available(admit.Asker{Preemptible: claim.Preemptible, Place: id, Job: true}).Fits(claim.Want, s.tenant())
		inDoubt := claim.Want.TakesCards() && host.Capacity.CardsInDoubt()
		if s.blocked(host) || (!fits && !inDoubt) || !s.startNext(ctx) {
			_, waits := s.holding.Next()
			s.stuck = waits && !fits
			return host
		}
		// With nobody else in line, the back of it is where the place is.
		othersWait := slices.ContainsFunc(host.Claims, func(n record.Node) bool { return n.Phase == record.Queued && n.Batch != id })
		if othersWait && host.HasPlace(id) {
			s.stoodAt = time.Now()
			s.stand(wire.StandArgs{Anew: true})
		}
	}
}

// startNext reserves room, then notes the attempt, and only then launches it. However far it
// comes before a crash, that attempt never starts a second time.
func (s *sweep) startNext(ctx context.Context) (started bool) {
	id := s.holding.Sweep.ID
	next, ok := s.holding.Next()
	if !ok || s.offerChanged() {
		return false
	}
	claim := s.template.ClaimFor(id, s.list, next.From, next.Generation+1)
	claim.Sharing.Usual = s.usualTime()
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
	local, template := s.local, s.template
	s.follow(ctx, attempt, func() (<-chan struct{}, error) {
		defer local.Release(claim.Token)
		secrets, err := s.holding.Secrets()
		if err != nil {
			return nil, err
		}
		return local.Launch(template.SpecFor(*claim.Attempt, attempt.Attempts, s.list, secrets), claim.Token)
	})
	return true
}
