package launch

import (
	"context"
	"slices"
	"time"

	"github.com/pool/pool/sshpool/internal/agent/admit"
	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/wire"
	"github.com/pool/pool/sshpool/internal/fleet"
	"github.com/pool/pool/sshpool/internal/placement"
	"github.com/pool/pool/sshpool/internal/remote"
)

// contentionLimit is how long a start waits for other starts' reservations to go or to stay.
const contentionLimit = 5 * time.Second

// place finds hosts for the start, or says why there are none. It tries the cheapest thing first.
func (s *start) place(ctx context.Context) (*attempt, error) {
	began := time.Now()
	for {
		if err := s.catchUp(ctx); err != nil {
			return nil, err
		}
		if err := s.consultCap(ctx); err != nil {
			return nil, err
		}
		if a, err := s.newSearch().run(ctx); a != nil || err != nil {
			return a, err
		}
		// The hosts' own reports may lag a moment, and a refusal must not rest on that.
		fleet.Look(ctx, s.connected(), s.look())
		// Nor on room that an abandoned gang holds.
		s.Fleet.SearchForAbandonedGangs(ctx)
		s.Fleet.EndAbandonedGangs(ctx)
		progressed := s.Fleet.Events.Progressed.Next()
		if err := s.cutShort(ctx); err != nil {
			return nil, err
		}

		left := contentionLimit - time.Since(began)
		a, contended := s.plan(placement.Plan, left)
		if a == nil && !contended && s.wake(ctx) {
			continue
		}
		if a == nil && !contended && s.mayPreempt() {
			a, contended = s.plan(placement.PlanPreempting, left)
		}
		if a != nil {
			return a, nil
		}
		if s.outdated() {
			continue
		}
		if contended {
			if err := s.Fleet.Tasks.WaitFor(ctx, progressed, left); err != nil {
				return nil, err
			}
			continue
		}
		if a, err := s.awaitRoom(ctx); a != nil || err != nil {
			return a, err
		}
	}
}

// mayPreempt is false for a worker that has failed once. It may well fail again, and is not worth
// another's node.
func (s *start) mayPreempt() bool {
	return !s.demand.Preemptible && !s.demand.Queue && len(s.history.workerFailures) == 0
}

// plan makes no attempt while the start has time left to wait, and other starts' reservations are in its way.
func (s *start) plan(planner placement.Planner, left time.Duration) (a *attempt, contended bool) {
	s.planning.Lock()
	defer s.planning.Unlock()
	hosts := s.placementHosts(s.hosts)
	shares := planner(hosts, s.demand)
	contended = left > 0 && placement.Contended(hosts, s.demand, planner, shares)
	if contended || shares == nil {
		return nil, contended
	}
	return s.newAttempt(shares), false
}

// awaitRoom returns the refusal if the start may wait no longer. Otherwise it returns an attempt
// as soon as a host announces room, or nothing when it is time to try all hosts again: one that
// comes back, and a card that an outsider leaves, are not announced.
func (s *start) awaitRoom(ctx context.Context) (*attempt, error) {
	worthWaiting, refusal := s.refusal()
	left := s.Wait - time.Since(s.began)
	if left <= 0 || !worthWaiting {
		return nil, refusal
	}
	s.stand(ctx)
	s.sayWaiting(ctx, refusal)
	defer s.history.newRound()
	until := time.Now().Add(min(left, fleet.RetryEvery))
	for time.Now().Before(until) {
		progressed := s.Fleet.Events.Progressed.Next()
		if s.outdated() {
			break
		}
		if a, _ := s.plan(placement.Plan, 0); a != nil {
			return a, nil
		}
		if err := s.Fleet.Tasks.WaitFor(ctx, progressed, time.Until(until)); err != nil {
			return nil, err
		}
	}
	return nil, s.Holder.Err()
}

func (s *start) sayWaiting(ctx context.Context, refusal error) {
	if !s.saidWaiting {
		s.saidWaiting = true
		s.Fleet.Log.InfoContext(ctx, "waiting up to "+s.Wait.String()+": "+refusal.Error())
	}
}

// wake powers on the sleeping hosts that would make the start fit, and waits for their SSH.
// It reports whether there were any.
func (s *start) wake(ctx context.Context) bool {
	sleepers := s.sleepersNeeded()
	errs := fleet.Each(sleepers, func(_ int, host *fleet.Host) error { return s.Fleet.Wake(ctx, host, s.look()) })
	for i, host := range sleepers {
		s.woken[host] = true
		if errs[i] != nil {
			s.history.update(host, func(h *hostHistory) { h.obstacle, h.why = hostFailed, "unreachable: "+errs[i].Error() })
		}
	}
	return len(sleepers) > 0
}

func (s *start) sleepersNeeded() (sleepers []*fleet.Host) {
	s.planning.Lock()
	defer s.planning.Unlock()
	hosts := s.placementHosts(s.hosts)
	for i, host := range s.hosts {
		if host.Asleep() && !s.woken[host] {
			hosts[i] = s.demand.Imagined(host.Entry(), true)
		}
	}
	for _, share := range placement.Plan(hosts, s.demand) {
		if hosts[share.Host].LastResort {
			sleepers = append(sleepers, s.hosts[share.Host])
		}
	}
	return sleepers
}

// placementHosts is the hosts as placement takes them, with what this process has planned for
// them and they do not show yet. The caller holds the planning lock.
func (s *start) placementHosts(hosts []*fleet.Host) []placement.Host {
	all := make([]placement.Host, len(hosts))
	ledgers := map[string]*fleet.Host{}
	for i, host := range hosts {
		state := host.State()
		p := placement.Host{Entry: host.Entry(), Snapshot: state.Snapshot, Obstacle: s.history.of(host).why, Allowed: s.allowed[host]}
		switch {
		case !state.Connected && p.Obstacle == "":
			p.Obstacle = "unreachable: " + state.WhyNotConnected().Error()
		case !state.Connected || !s.demand.Candidate(host.Entry()):
		case ledgers[state.Snapshot.Ledger] != nil && s.demand.Count != 1:
			// Planned for under both names, the machine would be counted twice.
			p.Obstacle = "the same machine as " + ledgers[state.Snapshot.Ledger].Name()
		default:
			ledgers[state.Snapshot.Ledger] = host
			p.Snapshot, p.Room = withPlanned(state, s.planned[host], s.demand.Asker())
		}
		all[i] = p
	}
	return all
}

func withPlanned(state remote.State, planned []record.Node, asker admit.Asker) (*wire.Snapshot, *admit.Room) {
	if len(planned) == 0 && !asker.Preemptible && !asker.Queues && asker.Place == "" {
		return state.Snapshot, state.Room
	}
	shot := *state.Snapshot
	shown := map[string]bool{}
	for i := range shot.Claims {
		shown[shot.Claims[i].Token] = true
	}
	shot.Claims = slices.Concat(shot.Claims, fleet.Where(planned, func(n record.Node) bool { return !shown[n.Token] }))
	return &shot, shot.Available(asker)
}
