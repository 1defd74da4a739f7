package launch

import (
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/pool/pool/sshpool/internal/fleet"
	"github.com/pool/pool/sshpool/internal/placement"
	"github.com/pool/pool/sshpool/internal/remote"
)

const (
	// patience is how long a slow host may delay a start that another could take.
	patience = 700 * time.Millisecond
	// queuePatience is how long hosts that are logging in may delay a start that must queue.
	queuePatience = 5 * time.Second
	// recently is how long a host whose dial failed is not waited for when another fits.
	recently = 30 * time.Second
)

// search dials hosts, in ever larger waves, until the start can make its choice. Placement says
// which hosts could change that choice; the search says for how long they are waited for.
type search struct {
	*start
	dialed map[*fleet.Host]bool
	// wave is how many hosts to dial next.
	wave int
	// firstFit is when a plan was first found.
	firstFit time.Time
}

func (s *start) newSearch() *search {
	return &search{start: s, dialed: map[*fleet.Host]bool{}, wave: s.demand.FirstDials()}
}

// run returns an attempt once it is not worth waiting for a better one, or nil once every
// host has answered or failed and there is none.
func (s *search) run(ctx context.Context) (*attempt, error) {
	if s.Ordinals != nil {
		for _, host := range s.inventory.Hosts {
			s.dial(host)
		}
	}
	for {
		progressed := s.Fleet.Events.Progressed.Next()
		if a, done := s.step(); done {
			return a, nil
		}
		if err := s.Fleet.Tasks.WaitFor(ctx, progressed, s.patienceLeft()); err != nil {
			return nil, err
		}
	}
}

// patienceLeft is the time until one of the waits that step looks at runs out.
func (s *search) patienceLeft() time.Duration {
	shortest := patience
	for _, since := range []time.Time{s.dialedAt, s.firstFit} {
		if left := time.Until(since.Add(patience)); left > 0 {
			shortest = min(shortest, left)
		}
	}
	return shortest
}

func (s *search) step() (a *attempt, done bool) {
	s.planning.Lock()
	defer s.planning.Unlock()
	// The dials are noted before the plan is made: a host that answers in between is then in the plan.
	dialing := slices.ContainsFunc(s.hosts, func(h *fleet.Host) bool { return h.State().Dialing() })
	answering := map[*fleet.Host]bool{}
	for _, host := range fleet.Where(s.inventory.Hosts, answersSoon) {
		answering[host] = true
	}
	fresh, failed := s.untried()
	hosts := s.placementHosts(s.hosts)
	s.demand.DialOrder(hosts, fresh, rand.Shuffle)

	shares := placement.Plan(hosts, s.demand)
	if shares == nil {
		untried := slices.Concat(fresh, failed)
		if len(untried) > 0 && (!dialing || time.Since(s.dialedAt) >= patience) {
			s.dialWave(untried)
			return nil, false
		}
		return nil, !dialing
	}
	if s.firstFit.IsZero() {
		s.firstFit = time.Now()
	}
	if slices.ContainsFunc(shares, placement.Share.Queues) && s.expectsMore(fresh, answering) {
		return nil, false
	}
	if time.Since(s.firstFit) < patience && (s.awaitsDial(answering, shares[0].Host) || s.dialBetter(hosts, fresh, shares[0].Host)) {
		return nil, false
	}
	return s.newAttempt(shares), true
}

// expectsMore is for a plan that leaves nodes waiting. They will stay on their hosts, so every host
// is asked first. It reports whether one has yet to answer.
func (s *search) expectsMore(fresh []int, answering map[*fleet.Host]bool) bool {
	for _, i := range fresh {
		s.dial(s.hosts[i])
	}
	awaited := len(fresh) > 0 || slices.ContainsFunc(s.hosts, func(h *fleet.Host) bool { return answering[h] })
	return awaited && time.Since(s.firstFit) < queuePatience
}

// dialBetter dials hosts that could beat the chosen one, and reports whether there were any.
func (s *search) dialBetter(hosts []placement.Host, fresh []int, chosen int) bool {
	better := fleet.Where(fresh, func(i int) bool { return s.demand.WorthDialing(hosts, i, chosen, len(s.dialed)) })
	if len(better) == 0 {
		return false
	}
	s.dialWave(better)
	return true
}

// awaitsDial reports whether a host that is being dialled may beat the chosen one.
func (s *search) awaitsDial(answering map[*fleet.Host]bool, chosen int) bool {
	if s.Ordinals != nil {
		// Any host may hold members of the group.
		return len(answering) > 0
	}
	for i, host := range s.hosts {
		if s.demand.WorthAwaiting(i, chosen) && answering[host] {
			return true
		}
	}
	return false
}

func answersSoon(host *fleet.Host) bool {
	state := host.State()
	return state.Dialing() && !failedRecently(state) && (state.LoggedIn || time.Since(state.DialedAt) < patience)
}

func failedRecently(state remote.State) bool { return time.Since(state.FailedAt) < recently }

// untried lists, by index, the hosts that are left to dial.
func (s *search) untried() (fresh, failed []int) {
	for i, host := range s.hosts {
		switch state := host.State(); {
		case state.Connected || state.Dialing() || s.dialed[host] || s.history.of(host).obstacle != noObstacle:
		case failedRecently(state):
			failed = append(failed, i)
		default:
			fresh = append(fresh, i)
		}
	}
	return fresh, failed
}

// dialFirst dials the first wave, and plans nothing.
func (s *search) dialFirst() {
	s.planning.Lock()
	defer s.planning.Unlock()
	fresh, failed := s.untried()
	s.demand.DialOrder(s.placementHosts(s.hosts), fresh, rand.Shuffle)
	s.dialWave(slices.Concat(fresh, failed))
}

func (s *search) dialWave(indexes []int) {
	for _, i := range indexes[:min(s.wave, len(indexes))] {
		s.dial(s.hosts[i])
	}
	s.wave = max(4*s.wave, 16)
}

func (s *search) dial(host *fleet.Host) {
	host.Dial(s.look())
	s.dialed[host] = true
	s.dialedAt = time.Now()
}
