package jobs

import (
	"github.com/pool/pool/sshpool/internal/agent/admit"
	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/wire"
	"github.com/pool/pool/sshpool/internal/fleet"
	"github.com/pool/pool/sshpool/internal/placement"
	"github.com/pool/pool/sshpool/internal/quota"
)

// planner decides what balancing does next. It is pure.
type planner struct {
	lab *Lab
	// order returns nil for one that has not been read.
	order func(id string) *known
	// stays is set for a master that will be there to keep places in line.
	stays bool
	// maxGPUs is the master's own cap, or zero.
	maxGPUs int

	steps []step
	// free is the room on each host that the older sweeps' jobs leave.
	free map[*Host]*admit.Room
	// gathering is set once a gang has been given its places, or is about to be.
	gathering bool
	// scouted has what the older sweeps' scouts ask for on each host.
	scouted map[*Host][]record.Want
	// allowed has what each host is to be allowed of max_gpus.
	allowed map[*Host]quota.Host
}

func (p *planner) add(s step) { p.steps = append(p.steps, s) }

// plan returns the steps for the sweeps within a scope. None waits for another.
func (p *planner) plan(within func(*Sweep) bool) []step {
	p.free, p.scouted = map[*Host]*admit.Room{}, map[*Host][]record.Want{}
	for _, holding := range p.lab.retired {
		p.add(retire{holding})
	}
	p.stopOutranked()
	p.renewOffers()
	p.allot(within)
	for _, sweep := range p.lab.Sweeps {
		if within(sweep) {
			p.sweep(sweep)
		}
	}
	return p.steps
}

func (p *planner) sweep(s *Sweep) {
	counts := s.Count(s.All())
	met, broken := p.lab.judge(s)
	order := p.order(s.ID)
	hopeless := broken == "" && order != nil && p.noHostLeft(s, order.demand)
	for _, holding := range s.Holdings {
		edit := wire.EditArgs{Stops: s.stopsLacking(holding), Release: met && holding.Blocked()}
		for _, part := range s.outranked {
			if part.Holding == holding {
				edit.Changes = append(edit.Changes, wire.Change{Kind: wire.Drop, Run: record.Run{Span: part.Span, Job: record.Job{Generation: part.Generation}}})
			}
		}
		if broken != "" {
			edit.Changes = append(edit.Changes, wire.GiveUpOn(s.runs(holding, record.Waiting), record.Cancelled, broken)...)
		} else if hopeless {
			edit.Changes = append(edit.Changes, wire.GiveUpOn(s.runs(holding, record.Waiting), record.Failed, s.lastMisfire(holding))...)
		}
		if edit.Stops != nil || edit.Release || edit.Changes != nil {
			p.add(amend{holding, edit})
		}
		p.deliver(s, holding)
	}
	if s.Gang() {
		p.checkGangs(s)
	}

	switch {
	case counts[record.Waiting] == 0 || s.blocked() || hopeless:
	case order == nil:
		p.add(readOrder{s})
		p.gathering = p.gathering || s.Gang()
	case p.readCards(order.demand):
		p.gathering = p.gathering || s.Gang()
	case s.Gang():
		p.placeGang(s, order.demand)
	default:
		p.deal(s, order.demand)
	}
}

// judge says whether a sweep's dependencies are met, or else why they never will be, if so.
func (l *Lab) judge(s *Sweep) (met bool, broken string) {
	if !s.blocked() {
		return true, ""
	}
	met = true
	for _, dependency := range s.After {
		var runs []record.Run
		if parent := l.Sweep(dependency.Sweep); parent != nil {
			for _, part := range parent.within(dependency.Span) {
				runs = append(runs, part.Run)
			}
		} else if l.cleaned[dependency.Sweep] {
			return false, "it was to run after " + dependency.Name + ", which has been cleaned"
		}
		done, why := dependency.Judge(runs)
		if why != "" {
			return false, why
		}
		met = met && done
	}
	return met, ""
}

// noHostLeft reports whether a sweep's jobs would fit only with a host on which they keep failing to start.
// Only a master that stays, and sees all of the sweep, knows enough to say so.
func (p *planner) noHostLeft(s *Sweep, demand *placement.Demand) bool {
	if !p.stays || !s.whole() || s.Count(s.All())[record.Running] > 0 || s.find(isBarred) == nil {
		return false
	}
	var others []placement.Host
	for _, host := range p.lab.Hosts {
		holding := s.on(host)
		if host.awaited || (host.Snapshot != nil && (holding == nil || !isBarred(holding))) {
			others = append(others, placement.Host{Entry: host.Entry(), Snapshot: host.Snapshot})
		}
	}
	return !placement.Possible(others, demand)
}

func isBarred(h *Holding) bool { return h.Misfires.Bar() }

// lastMisfire is the reason to fail the jobs on a holding when no host is left.
func (s *Sweep) lastMisfire(on *Holding) string {
	if !isBarred(on) {
		on = s.find(isBarred)
	}
	return "no host is left to try; on " + on.Host.Name() + " " + on.Misfires.Reason
}

// deliver finishes the moves from a holding, whoever began them.
func (p *planner) deliver(s *Sweep, from *Holding) {
	leaving := s.runs(from, record.Leaving)
	for _, to := range s.Holdings {
		if runs := fleet.Where(leaving, func(r record.Run) bool { return r.Destination == to.ID }); len(runs) > 0 {
			p.add(deliver{s, from, to, runs})
		}
	}
}

// stopOutranked ends the attempts of jobs that a forced retry has given another.
func (p *planner) stopOutranked() {
	for _, host := range p.lab.Hosts {
		if host.Snapshot == nil {
			continue
		}
		for _, node := range host.Snapshot.Claims {
			if node.Attempt == nil || !node.Mine || !node.Committed() || node.Status.State == record.StateStopping {
				continue
			}
			if sweep := p.lab.Sweep(node.Attempt.Sweep); sweep != nil {
				if job, _ := sweep.partAt(node.Attempt.Position); job.Generation > node.Attempt.Generation {
					p.add(stopStray{host, node.Token})
				}
			}
		}
	}
}

// readCards keeps the readings of the GPUs fresh, and reports whether the first are still to come.
func (p *planner) readCards(demand *placement.Demand) (awaited bool) {
	for _, host := range p.lab.Hosts {
		if needsCards(demand) && host.Snapshot != nil && demand.Candidate(host.Entry()) {
			p.add(readCards{host})
		}
	}
	return p.lab.cardsAwaited(demand)
}
