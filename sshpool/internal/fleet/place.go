package fleet

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/pool/pool/sshpool/internal/placement"
)

const (
	// contentionLimit is how long a start outwaits other starts' reservations.
	contentionLimit = 5 * time.Second
	// retryEvery is how often a start that waits for room tries what no host would announce.
	retryEvery = 3 * time.Second
)

// place finds hosts for the job, or says why there are none.
func (s *start) place(ctx context.Context) (*attempt, error) {
	for contendedSince := time.Now(); ; {
		if a, err := s.scout(ctx); a != nil || err != nil {
			return a, err
		}
		// The hosts' own reports may lag a moment, and a refusal must not rest on that.
		s.fleet.Survey(ctx, s.connected(), s.look())
		changed := s.fleet.nextChange()
		if a := s.plan(placement.Plan); a != nil {
			return a, nil
		}
		if err := s.fleet.pause(ctx, nil, 0); err != nil {
			return nil, err
		}
		if time.Since(contendedSince) < contentionLimit && s.contended() {
			if err := s.fleet.pause(ctx, changed, 100*time.Millisecond); err != nil {
				return nil, err
			}
			continue
		}
		if s.wake(ctx) {
			continue
		}
		// A worker that has failed once may well fail again, and is not worth another node.
		if !s.job.Worker.Preemptible && !s.job.Queue && len(s.failures) == 0 {
			if a := s.plan(placement.PlanPreempting); a != nil {
				return a, nil
			}
		}
		if a, err := s.outwait(ctx); a != nil || err != nil {
			return a, err
		}
	}
}

func (s *start) connected() []*Host {
	return slices.DeleteFunc(slices.Clone(s.hosts), func(h *Host) bool { return !h.State().Connected })
}

func (s *start) plan(planner func([]placement.Host, *placement.Demand) []placement.Share) *attempt {
	s.fleet.planning.Lock()
	defer s.fleet.planning.Unlock()
	if shares := planner(s.picture(s.hosts), s.demand); shares != nil {
		return s.newAttempt(s.hosts, shares)
	}
	return nil
}

func (s *start) contended() bool {
	s.fleet.planning.Lock()
	defer s.fleet.planning.Unlock()
	return placement.Contended(s.picture(s.hosts), s.demand)
}

// outwait returns the refusal if the job may wait no longer. Otherwise it returns an attempt
// as soon as a host announces room, or nothing when it is time to try all hosts again.
func (s *start) outwait(ctx context.Context) (*attempt, error) {
	worthWaiting, refusal := s.refusal()
	left := s.job.Wait - time.Since(s.began)
	if left <= 0 || !worthWaiting {
		return nil, refusal
	}
	if !s.announced {
		s.announced = true
		s.fleet.Log.InfoContext(ctx, "waiting up to "+s.job.Wait.String()+": "+refusal.Error())
	}
	defer maps.DeleteFunc(s.passedOver, func(_ *Host, why setback) bool { return !why.lasting })
	// A host that merely lacked room shows that itself, and will show when that changes.
	for until := time.Now().Add(min(left, retryEvery)); time.Now().Before(until); {
		changed := s.fleet.nextChange()
		if a := s.plan(placement.Plan); a != nil {
			return a, nil
		}
		if err := s.fleet.pause(ctx, changed, time.Until(until)); err != nil {
			return nil, err
		}
	}
	return nil, s.job.Holder.Err()
}
