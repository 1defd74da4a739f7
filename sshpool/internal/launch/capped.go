package launch

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/pool/pool/sshpool/internal/agent/admit"
	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/wire"
	"github.com/pool/pool/sshpool/internal/fleet"
	"github.com/pool/pool/sshpool/internal/placement"
	"github.com/pool/pool/sshpool/internal/quota"
)

// What max_gpus adds to a start. One that is granted at once is verified against the cap. Queued nodes go where
// the account has an allowance or can get one, and their hosts hold them to it.

// capRetry is how often a start that waits for the cap reads all hosts again.
const capRetry = time.Second

// errCapRival has a start planned again.
var errCapRival error = &retryError{quota.ErrRival.Error()}

// capped reports whether the start may take cards that count toward max_gpus.
func (s *start) capped() bool {
	return s.demand.MaxGPUs > 0 && slices.ContainsFunc(s.hosts, func(h *fleet.Host) bool { return s.demand.WantOn(h.Entry()).TakesCards() })
}

func (s *start) cap() quota.Cap { return quota.Cap{Fleet: s.Fleet, GPUs: s.demand.MaxGPUs} }

// consultCap comes before each try at a plan.
func (s *start) consultCap(ctx context.Context) error {
	if !s.capped() {
		return nil
	}
	if s.demand.Queue {
		s.foreseeAllowances(ctx)
		return nil
	}
	for {
		err := s.cap().Check(ctx, s.leastMore(), s.look())
		if !errors.As(err, new(*quota.OverError)) {
			return err
		}
		if err := s.awaitCap(ctx, err); err != nil {
			return err
		}
		if err := s.catchUp(ctx); err != nil || !s.capped() {
			return err
		}
	}
}

// leastMore is none for nodes that may share the cards that their owner holds.
func (s *start) leastMore() int {
	if s.demand.Want.GPUShare > 1 {
		return 0
	}
	return max(LeastGPUs(s.demand), s.refusedCards)
}

// awaitCap returns the refusal if the start may wait no longer. It has no place meanwhile, as it could not use its turn.
func (s *start) awaitCap(ctx context.Context, refusal error) error {
	left := s.Wait - time.Since(s.began)
	if left <= 0 {
		return refusal
	}
	s.leaveLine(ctx)
	s.sayWaiting(ctx, refusal)
	return s.Fleet.Tasks.Pause(ctx, min(left, capRetry))
}

// verifyCap is called once the attempt's reservations can be seen.
func (a *attempt) verifyCap(ctx context.Context) error {
	switch {
	case !a.capped():
		return nil
	case a.demand.Queue:
		return a.allot(ctx)
	case !slices.ContainsFunc(a.nodes(), func(n fleet.Node) bool { return len(n.Grant.GPUs) > 0 }):
		return nil
	}
	err := a.cap().Verify(ctx, a.batch)
	if errors.Is(err, quota.ErrRival) {
		return errCapRival
	}
	return err
}

// quotaOf reads a survey. A start knows nothing of the account's sweeps, so it takes no allowance from any host.
func quotaOf(survey fleet.Survey) (hosts []quota.Host, queued quota.Need) {
	shots := make([]*wire.Snapshot, len(survey))
	for i, view := range survey {
		host := quota.HostOf(view.Snapshot)
		host.Floor = max(host.Held, host.Allowed)
		hosts, shots[i] = append(hosts, host), view.Snapshot
	}
	queued, _ = quota.Queued(shots)
	return hosts, queued
}

// foreseeAllowances works out what each host will be allowed, for placement to go by.
func (s *start) foreseeAllowances(ctx context.Context) {
	survey := s.cap().Look(ctx, s.look())
	s.cap().TrimUnneeded(ctx, survey)
	hosts, queued := quotaOf(survey)
	own := quota.Need{Steps: quota.Steps(s.demand.Count, s.demand.Want), Movable: true}
	for i, view := range survey {
		here := placement.Host{Entry: view.Host.Entry(), Snapshot: view.Snapshot, Obstacle: s.history.of(view.Host).why}
		cards := view.Snapshot.Capacity.CardsFor(s.demand.WantOn(here.Entry))
		if !s.demand.Open(&here) || cards == 0 {
			continue
		}
		steps := func(room *admit.Room) int {
			return quota.Steps(s.demand.Fill(&here, room, s.demand.Count), s.demand.Want)
		}
		outlook := s.demand.Outlook(here, quota.Waits)
		own.Seats = append(own.Seats, quota.Seat{
			Host:     i,
			Cards:    cards,
			Free:     steps(view.Snapshot.Without(quota.Waits).Available(admit.Asker{})),
			Soon:     steps(view.Snapshot.Without(quota.WaitsOrYields).Available(admit.Asker{})),
			Most:     steps(admit.Empty(view.Snapshot.Capacity)),
			Prospect: min(outlook.Brisk, 1) + min(outlook.Passing, 1),
		})
	}
	s.allowed = map[*fleet.Host]int{}
	for i, target := range quota.Plan(s.demand.MaxGPUs, hosts, []quota.Need{queued, own}) {
		s.allowed[survey[i].Host] = target
	}
}

// allot raises the allowances for the queued nodes. If a rival has had them put elsewhere, the start is planned again.
// If that does not help, the nodes only wait longer, and it says so.
func (a *attempt) allot(ctx context.Context) error {
	const mostRounds, mostPlans = 12, 5
	for round := range mostRounds {
		survey := a.cap().Look(ctx, wire.LookArgs{})
		hosts, queued := quotaOf(survey)
		lower, raise := quota.Changes(a.demand.MaxGPUs, hosts, quota.Plan(a.demand.MaxGPUs, hosts, []quota.Need{queued}))
		if a.cap().Allow(ctx, survey, lower, raise) == nil || a.StandBack(ctx, round) != nil {
			break
		}
	}
	stranded := slices.ContainsFunc(a.parts, func(p *part) bool {
		shot := p.host.State().Snapshot
		queues := slices.ContainsFunc(p.nodes, func(n record.Node) bool { return n.Phase == record.Queued })
		return queues && quota.HostOf(shot).Allowed < shot.Capacity.CardsFor(p.claims[0].Want)
	})
	if !stranded || ctx.Err() != nil {
		return ctx.Err()
	}
	if a.strandedPlans++; a.strandedPlans < mostPlans && slices.ContainsFunc(a.hosts, a.hasAllowance) {
		return errCapRival
	}
	a.Fleet.Log.InfoContext(ctx, "policy.max_gpus is used up on other hosts, so some of the nodes start only while pool wait or pool balance runs")
	return nil
}

// hasAllowance reports whether a host is allowed enough for one of the start's nodes.
func (s *start) hasAllowance(host *fleet.Host) bool {
	state := host.State()
	return state.Connected && quota.HostOf(state.Snapshot).Allowed >= max(state.Snapshot.Capacity.CardsFor(s.demand.WantOn(host.Entry())), 1)
}
