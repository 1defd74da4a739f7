package fleet

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/pool/pool/sshpool/internal/agent/admit"
	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/wire"
	"github.com/pool/pool/sshpool/internal/placement"
	"github.com/pool/pool/sshpool/internal/remote"
)

const (
	// firstWave is how many hosts a single start dials before it knows anything.
	firstWave = 4
	// patience is how long a slow host may delay a start that another could take.
	patience = 700 * time.Millisecond
	// grudge is how long a host that failed is not waited for when another fits.
	grudge = 30 * time.Second
)

func failureOf(state remote.State) error {
	if state.Failure == nil {
		return errors.New("no answer yet")
	}
	return state.Failure
}

// scout dials no more hosts than a start needs to make its choice.
type scout struct {
	*start
	// dialed holds the hosts tried in this round; wave is how many to try next.
	dialed   map[*Host]bool
	wave     int
	firstFit time.Time
}

// look says how long this job waits for nvidia-smi.
func (s *start) look() wire.LookArgs {
	if s.demand.Want.GPU > 0 || s.demand.Want.Exclusive || s.demand.GPU > 0 {
		return wire.LookArgs{GPUWait: wire.GPUStudy}
	}
	return wire.LookArgs{GPUWait: wire.GPUGlance, AnyReading: true}
}

// scout returns an attempt once it is not worth waiting for a better one, or nil once every
// host has answered or failed and there is none.
func (s *start) scout(ctx context.Context) (*attempt, error) {
	sc := &scout{start: s, dialed: map[*Host]bool{}, wave: firstWave}
	if s.job.numbered() {
		sc.dial(s.fleet.Hosts, len(s.fleet.Hosts))
	}
	for {
		changed := s.fleet.nextChange()
		a, done := sc.step()
		if done {
			return a, nil
		}
		if err := s.fleet.pause(ctx, changed, patience/10); err != nil {
			return nil, err
		}
	}
}

func (sc *scout) step() (a *attempt, done bool) {
	sc.fleet.planning.Lock()
	defer sc.fleet.planning.Unlock()
	// What is in flight is noted first: a host that answers in between is then in the plan.
	inFlight := slices.DeleteFunc(slices.Clone(sc.hosts), func(h *Host) bool { return h.State().DialedAt.IsZero() })
	untried := sc.untried()
	hosts := sc.picture(sc.hosts)
	shares := placement.Plan(hosts, sc.demand)
	if shares == nil {
		if len(untried) > 0 && (len(inFlight) == 0 || time.Since(sc.wavedAt) > patience) {
			sc.dial(untried, sc.wave)
			return nil, false
		}
		return nil, len(inFlight) == 0
	}
	if sc.firstFit.IsZero() {
		sc.firstFit = time.Now()
	}
	chosen := sc.hosts[shares[0].Host]
	if time.Since(sc.firstFit) < patience {
		waiting := sc.worthWaiting(chosen)
		if better := sc.better(untried, chosen); !waiting && len(better) > 0 {
			sc.dial(better, sc.wave)
			waiting = sc.worthWaiting(chosen)
		}
		if waiting {
			return nil, false
		}
	}
	return sc.newAttempt(sc.hosts, shares), true
}

// untried lists the hosts to dial, the most promising first.
func (sc *scout) untried() []*Host {
	var fresh, gpus, failed []*Host
	for _, host := range sc.hosts {
		switch state := host.State(); {
		case state.Connected || sc.dialed[host] || !state.DialedAt.IsZero() || sc.passedOver[host].why != "":
		case time.Since(state.FailedAt) < grudge:
			failed = append(failed, host)
		case sc.packs() && sc.demand.Want.GPU == 0 && len(host.Site.GPUs) > 0:
			gpus = append(gpus, host)
		default:
			fresh = append(fresh, host)
		}
	}
	if sc.demand.Policy == placement.Spread {
		rand.Shuffle(len(fresh), func(i, j int) { fresh[i], fresh[j] = fresh[j], fresh[i] })
	}
	return slices.Concat(fresh, gpus, failed)
}

func (sc *scout) packs() bool {
	return sc.demand.Policy != placement.Spread && sc.demand.Policy != placement.Ordered
}

func (sc *scout) dial(hosts []*Host, most int) {
	if sc.demand.Policy == placement.Ordered && len(sc.dialed) == 0 && !sc.job.numbered() {
		most = 2
	}
	for _, host := range hosts[:min(most, len(hosts))] {
		sc.dialed[host] = true
		host.Dial(sc.look())
	}
	sc.wave, sc.wavedAt = sc.wave*4, time.Now()
}

// better keeps the untried hosts that the policy could prefer to the chosen one.
func (sc *scout) better(untried []*Host, chosen *Host) []*Host {
	room := chosen.State().Room
	return slices.DeleteFunc(untried, func(host *Host) bool {
		switch {
		case time.Since(host.State().FailedAt) < grudge:
			return true
		case sc.demand.Policy == placement.Ordered:
			return host.index > chosen.index
		case sc.demand.Policy == placement.Spread:
			return len(sc.dialed) > 0 || (room.Fullness() == 0 && len(chosen.pending) == 0)
		}
		return !sc.demand.WastesGPUs(room.Total) || len(host.Site.GPUs) > 0
	})
}

// worthWaiting reports whether a dial under way may yet change the choice.
func (sc *scout) worthWaiting(chosen *Host) bool {
	hosts := sc.hosts
	if sc.job.numbered() {
		hosts = sc.fleet.Hosts
	}
	return slices.ContainsFunc(hosts, func(host *Host) bool {
		state := host.State()
		if state.DialedAt.IsZero() || time.Since(state.FailedAt) < grudge {
			return false
		}
		if sc.demand.Policy == placement.Ordered && !sc.job.numbered() && host.index > chosen.index {
			return false
		}
		return state.LoggedIn || time.Since(state.DialedAt) < patience
	})
}

// picture is the hosts as placement takes them, with what this process has planned for
// them and they do not show yet. The caller holds the planning lock.
func (s *start) picture(hosts []*Host) []placement.Host {
	picture := make([]placement.Host, len(hosts))
	ledgers := map[string]*Host{}
	for i, host := range hosts {
		state := host.State()
		p := placement.Host{Entry: host.Entry, Snapshot: state.Snapshot, Obstacle: s.passedOver[host].why}
		switch {
		case !state.Connected && p.Obstacle == "":
			p.Obstacle = "unreachable: " + failureOf(state).Error()
		case !state.Connected || !s.demand.Candidate(host.Entry):
		case ledgers[state.Snapshot.Ledger] != nil && s.job.Size.Nodes != 1:
			// Planned for under both names, the machine would be counted twice.
			p.Obstacle = "the same machine as " + ledgers[state.Snapshot.Ledger].Name()
		default:
			ledgers[state.Snapshot.Ledger] = host
			p.Snapshot, p.Room = withPending(state, host.pending, s.demand.Asker())
		}
		picture[i] = p
	}
	return picture
}

func withPending(state remote.State, pending []record.Node, asker admit.Asker) (*wire.Snapshot, *admit.Room) {
	if len(pending) == 0 && !asker.Preemptible && !asker.Queues {
		return state.Snapshot, state.Room
	}
	shot := *state.Snapshot
	shown := map[string]bool{}
	for i := range shot.Claims {
		shown[shot.Claims[i].Token] = true
	}
	shot.Claims = slices.Concat(shot.Claims, slices.DeleteFunc(slices.Clone(pending), func(n record.Node) bool { return shown[n.Token] }))
	return &shot, shot.Available(asker)
}
