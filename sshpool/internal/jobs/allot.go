package jobs

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/wire"
	"github.com/pool/pool/sshpool/internal/fleet"
	"github.com/pool/pool/sshpool/internal/launch"
	"github.com/pool/pool/sshpool/internal/placement"
	"github.com/pool/pool/sshpool/internal/quota"
)

// mostNeeds is how many sweeps max_gpus is divided among at once. Later ones get their part as those end.
const mostNeeds = 64

// capped reports whether the sweep's jobs keep to their hosts' allowances. A gang is verified as it starts.
func (s *Sweep) capped() bool { return s.MaxGPUs > 0 && !s.Gang() }

// capOf is the master's own cap if it has one, which may be newer than the one that some work carries.
func (p *planner) capOf(carried int) int { return cmp.Or(p.maxGPUs, carried) }

// allot divides max_gpus among the hosts: first for queued nodes, which cannot move, and then for the sweeps by age.
func (p *planner) allot(within func(*Sweep) bool) {
	shots := make([]*wire.Snapshot, len(p.lab.Hosts))
	for i, host := range p.lab.Hosts {
		shots[i] = host.Snapshot
	}
	queued, carried := quota.Queued(shots)
	sweeps := fleet.Where(p.lab.Sweeps, func(s *Sweep) bool { return s.capped() && s.Count(s.All()).Unfinished() > 0 })
	for _, s := range sweeps {
		carried = quota.Least(carried, s.MaxGPUs)
	}
	if carried == 0 {
		return
	}

	hosts, survey := make([]quota.Host, len(shots)), make(fleet.Survey, len(shots))
	for i, host := range p.lab.Hosts {
		hosts[i], survey[i] = quota.HostOf(host.Snapshot), fleet.View{Host: host.Host, Snapshot: host.Snapshot}
		for _, s := range sweeps {
			if s.runs(s.on(host), record.Waiting) == nil {
				continue
			}
			hosts[i].HasWork = true
			// Only a master that stays for a sweep may take the last of its allowance, as no other would give that back.
			if (!p.stays || !within(s)) && !s.blocked() && host.Snapshot.Closed() == "" && !host.lacksAllowance(s) {
				hosts[i].Floor = max(hosts[i].Floor, host.cardsFor(s))
			}
		}
	}
	needs := []quota.Need{queued}
	for _, blocked := range []bool{false, true} {
		for _, s := range sweeps {
			if s.blocked() == blocked && len(needs) <= mostNeeds && s.Count(s.All())[record.Waiting] > 0 {
				needs = append(needs, p.needOf(s, within(s)))
			}
		}
	}
	limit := p.capOf(carried)
	targets := quota.Plan(limit, hosts, needs)
	p.allowed = map[*Host]quota.Host{}
	for i, host := range p.lab.Hosts {
		p.allowed[host] = quota.Host{Held: hosts[i].Held, Allowed: targets[i]}
	}
	if lower, raise := quota.Changes(limit, hosts, targets); len(lower)+len(raise) > 0 {
		p.add(allow{limit, survey, lower, raise})
	}
}

// needOf leaves a sweep's jobs where they are unless this plan deals them.
func (p *planner) needOf(s *Sweep, dealt bool) quota.Need {
	order := p.order(s.ID)
	need := quota.Need{Steps: quota.Steps(s.Count(s.All())[record.Waiting], s.Want)}
	need.Movable = dealt && order != nil && !s.blocked() && !p.lab.cardsAwaited(order.demand)
	rooms := make([]seat, len(p.lab.Hosts))
	for i, host := range p.lab.Hosts {
		if order != nil && host.Snapshot != nil {
			rooms[i] = host.seat(s, order.demand, host.freeRoom(s, order.demand))
		}
	}
	weights := weightsOf(rooms)
	for i, host := range p.lab.Hosts {
		if host.Snapshot == nil || host.Snapshot.Closed() != "" {
			continue
		}
		want, room := s.Want, rooms[i]
		here := quota.Seat{Host: i, Cards: host.cardsFor(s), Most: quota.Steps(s.waitingOn(s.on(host)), want)}
		here.Free, here.Soon = quota.Steps(room.free, want), quota.Steps(max(room.soon, room.free), want)
		if weights != nil {
			here.Prospect = min(weights[i], 1)
		}
		if need.Movable {
			here.Most = quota.Steps(room.whole, want)
		}
		if here.Cards > 0 && here.Most > 0 {
			need.Seats = append(need.Seats, here)
		}
	}
	return need
}

// withinAllowance cuts a seat to what the host is to be allowed.
func (p *planner) withinAllowance(whole seat, host *Host, s *Sweep, demand *placement.Demand) seat {
	if !s.capped() || host.Snapshot == nil {
		return whole
	}
	want, target := demand.WantOn(host.Entry()), p.allowed[host]
	total := host.Snapshot.Capacity
	more, inAll := total.NodesOn(max(target.Allowed-target.Held, 0), want), total.NodesOn(target.Allowed, want)
	cut := whole
	cut.free, cut.soon = min(whole.free, more), min(whole.soon, more)
	cut.share, cut.whole = min(whole.share, inAll), min(whole.whole, inAll)
	cut.Brisk, cut.Passing = min(whole.Brisk, inAll), min(whole.Passing, inAll)
	return cut
}

// overCap reports whether the cap leaves no room for a gang of the sweep. It counts the allowances of work that
// waits, which would otherwise wait behind the gang's places while the gang waited for those allowances.
func (l *Lab) overCap(s *Sweep, demand *placement.Demand, limit int) bool {
	if s.MaxGPUs == 0 {
		return false
	}
	cards := max(launch.LeastGPUs(demand), placement.Cards(placement.Plan(l.placement(s, demand, everyClaim), demand)))
	taken := 0
	for _, host := range l.Hosts {
		here := quota.HostOf(host.Snapshot)
		waits := slices.ContainsFunc(l.Sweeps, func(other *Sweep) bool {
			return other.capped() && !other.blocked() && other.waitingOn(other.on(host)) > 0
		})
		if waits || (host.Snapshot != nil && slices.ContainsFunc(host.Snapshot.Claims, quota.Waits)) {
			taken += max(here.Held, here.Allowed)
		} else {
			taken += here.Held
		}
	}
	return cards > 0 && taken+cards > limit
}

// lacksAllowance reports whether none of a sweep's jobs could start on the host with what that has been allowed.
func (h *Host) lacksAllowance(s *Sweep) bool {
	return s.capped() && h.cardsFor(s) > h.Snapshot.Allowances[h.Snapshot.UID].GPUs
}

// cardsFor is how many a job of the sweep takes on the host.
func (h *Host) cardsFor(s *Sweep) int {
	want := s.Want
	want.Exclusive = want.Exclusive || h.Entry().Exclusive
	return h.Snapshot.Capacity.CardsFor(want)
}

// queuedUnderCap reports whether some of the account's queued nodes may need a master to get their allowance.
func (l *Lab) queuedUnderCap() bool {
	return slices.ContainsFunc(l.Hosts, func(h *Host) bool { return h.Snapshot != nil && slices.ContainsFunc(h.Snapshot.Claims, quota.Waits) })
}

// AllotDuring moves allowances to the account's queued nodes, if the hosts of some nodes that its caller waits
// for have any. It moves no job. The returned function ends that.
func AllotDuring(ctx context.Context, l *launch.Launcher, handles []fleet.Handle) (finish func()) {
	ctx, stop := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() {
		shares := fleet.ByHost(handles)
		fleet.Each(shares, func(_ int, share *fleet.HostShare) error { return share.Host.Connect(ctx) })
		if !slices.ContainsFunc(shares, func(share *fleet.HostShare) bool { return slices.ContainsFunc(share.Host.Claims(), quota.Waits) }) {
			return
		}
		w := NewWatch(ctx, l)
		defer w.Close()
		_, _ = w.balance(ctx, func(*Sweep) bool { return false }, func(lab *Lab) bool { return lab.complete() && !lab.queuedUnderCap() })
	})
	return func() {
		stop()
		running.Wait()
	}
}

// allow is the step that changes allowances.
type allow struct {
	limit        int
	survey       fleet.Survey
	lower, raise []quota.Change
}

func (allow) key() (string, time.Duration) { return "allow", shortRest }

func (s allow) do(ctx context.Context, w *Watch) error {
	err := quota.Cap{Fleet: w.fleet, GPUs: s.limit}.Allow(ctx, s.survey, s.lower, s.raise)
	return quietIf(errors.Is(err, quota.ErrRival), err)
}
