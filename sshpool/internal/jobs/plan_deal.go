package jobs

import (
	"slices"

	"github.com/pool/pool/sshpool/internal/agent/admit"
	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/fleet"
	"github.com/pool/pool/sshpool/internal/placement"
)

// ownPlace is true of scouts and the dispatcher's places, which keep room for the very jobs that are being dealt.
func ownPlace(n record.Node) bool { return n.Mine && n.IsSweepPlace() && n.Size <= 1 }

func ownJob(n record.Node) bool { return ownPlace(n) || (n.Mine && n.Attempt != nil) }

// orYielding adds the nodes that a job of the demand would preempt.
func orYielding(demand *placement.Demand, gone func(record.Node) bool) func(record.Node) bool {
	return func(n record.Node) bool { return gone(n) || (n.Yields() && !demand.Preemptible) }
}

// freeRoom is what the jobs that wait on the host could take now. A report that an attempt runs comes
// a moment before the snapshot with its claim, so the room of those that are not shown yet is taken too.
func (h *Host) freeRoom(s *Sweep, demand *placement.Demand) *admit.Room {
	here := h.placement(s, demand, ownPlace)
	if h.Snapshot == nil {
		return here.Room
	}
	for _, holding := range h.spool.Holdings {
		unshown := fleet.Where(holding.Outline, func(r record.Run) bool {
			return r.State == record.Running && len(r.Nodes) == 1 && h.claim(r.Nodes[0].Token) == nil
		})
		each := placement.Demand{Want: holding.Sweep.Want, Owner: holding.Sweep.Owner}
		each.Fill(&here, here.Room, len(unshown))
	}
	return here.Room
}

// seat counts how many jobs of a demand the host takes, given the room that is free for them.
func (h *Host) seat(s *Sweep, demand *placement.Demand, free *admit.Room) seat {
	here := h.placement(s, demand, orYielding(demand, ownJob))
	if !demand.Open(&here) {
		return seat{}
	}
	soon := 0
	if slices.ContainsFunc(h.Snapshot.Claims, func(n record.Node) bool { return n.Yields() && !demand.Preemptible }) {
		soon = demand.Fill(&here, h.placement(s, demand, orYielding(demand, ownPlace)).Room, placement.MaxNodes)
	}
	fit := demand.Fill(&here, free.Clone(), placement.MaxNodes)
	share := max(fit, demand.Fill(&here, here.Room, placement.MaxNodes))
	if fit == 0 && s != nil && h.turnHasCome(s, demand) {
		fit = 1
	}
	return seat{
		Outlook: demand.Outlook(here, orYielding(demand, ownPlace)),
		soon:    soon,
		free:    fit,
		share:   share,
		whole:   demand.Fill(&here, h.Snapshot.AtBest(), placement.MaxNodes),
	}
}

// turnHasCome reports whether the host keeps room for a job of the sweep.
func (h *Host) turnHasCome(s *Sweep, demand *placement.Demand) bool {
	if !h.Snapshot.HasPlace(s.ID) {
		return false
	}
	here := h.placement(s, demand, noClaim)
	return demand.Open(&here) && demand.Fill(&here, here.Room, 1) > 0
}

func (p *planner) deal(s *Sweep, demand *placement.Demand) {
	seats := make([]seat, len(p.lab.Hosts))
	for i, host := range p.lab.Hosts {
		if p.free[host] == nil {
			p.free[host] = host.freeRoom(s, demand)
		}
		seats[i] = p.withinAllowance(host.seat(s, demand, p.free[host]), host, s, demand)
		seats[i].waiting = s.waitingOn(s.on(host))
		seats[i].keeps = p.stays && seats[i].waiting > 0 && seats[i].Passing > 0
	}

	waiting := map[int][]record.Run{}
	for _, t := range deal(seats) {
		from, to := s.on(p.lab.Hosts[t.from]), s.on(p.lab.Hosts[t.to])
		seats[t.from].waiting -= t.jobs
		seats[t.to].waiting += t.jobs
		if to == nil {
			p.add(install{s, p.lab.Hosts[t.to]})
			continue
		}
		if _, seen := waiting[t.from]; !seen {
			waiting[t.from] = s.runs(from, record.Waiting)
		}
		var taken []record.Run
		if waiting[t.from], taken = takeLast(waiting[t.from], t.jobs); len(taken) > 0 {
			p.add(send{from, to, taken})
		}
	}
	for i, host := range p.lab.Hosts {
		if seats[i].free > 0 {
			demand.Fill(&placement.Host{Entry: host.Entry(), Snapshot: host.Snapshot}, p.free[host], seats[i].waiting)
		}
	}
	p.scout(s, demand, seats)
}

// waitingOn counts the jobs that wait on a holding, or are on their way to it.
func (s *Sweep) waitingOn(h *Holding) (n int) {
	for _, part := range s.Parts {
		if h != nil && ((part.State == record.Waiting && part.Holding == h) || (part.State == record.Leaving && part.Destination == h.ID)) {
			n += part.Len()
		}
	}
	return n
}

// takeLast takes the jobs that their host would start last.
func takeLast(runs []record.Run, jobs int) (rest, taken []record.Run) {
	rest = slices.Clone(runs)
	for jobs > 0 && len(rest) > 0 {
		last := &rest[len(rest)-1]
		run := *last
		run.From = max(run.From, run.To-jobs)
		taken, jobs = append(taken, run), jobs-run.Len()
		if last.To = run.From; last.Len() == 0 {
			rest = rest[:len(rest)-1]
		}
	}
	return rest, taken
}
