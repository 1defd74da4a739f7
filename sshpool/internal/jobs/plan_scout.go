package jobs

import (
	"slices"

	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/placement"
)

// A scout is a place that a master keeps for a sweep in the line of a host that has none of its waiting jobs.
// Room that others wait for is never seen free, so no job would ever be dealt there without one.
// When its turn comes the room is kept, a job is sent, and the host's dispatcher takes the place over.

// isScout tells one from the place of a dispatcher or a gang.
func isScout(n record.Node) bool { return ownPlace(n) && n.Sharing.Jobs == 0 }

func (h *Host) hasScout(s *Sweep) bool {
	return slices.ContainsFunc(h.Snapshot.Claims, func(n record.Node) bool { return isScout(n) && n.Batch == s.ID })
}

// scout keeps the sweep's scouts, given the seats as they are once this plan's jobs have moved.
func (p *planner) scout(s *Sweep, demand *placement.Demand, seats []seat) {
	if !p.stays || s.find(func(h *Holding) bool { return h.Host.Snapshot.Unwritable == "" && s.waitingOn(h) > 0 }) == nil {
		// No job could be sent when a turn came.
		return
	}
	for i, host := range p.lab.Hosts {
		switch {
		case host.Snapshot == nil:
		case seats[i].waiting > 0:
			if host.hasScout(s) {
				p.add(stand{sweep: s, members: members{host, 1}, handsOver: s.runs(s.on(host), record.Waiting) != nil})
			}
		case p.worthScouting(s, demand, host):
			p.scouted[host] = append(p.scouted[host], demand.WantOn(host.Entry()))
			// With the files there first, no room is kept for a job that cannot come.
			if here := (members{host, 1}); p.installOn(s, []members{here}) {
				p.add(stand{sweep: s, members: here})
			}
		}
	}
}

// mostScouts is how many kinds of job a master keeps a scout for on one host.
const mostScouts = 4

// worthScouting is true where others wait for room that goes round, unless a like request of the owner's is in that line already.
// A scout whose turn has come, and to which no job has been dealt, gives way.
func (p *planner) worthScouting(s *Sweep, demand *placement.Demand, host *Host) bool {
	want := demand.WantOn(host.Entry())
	like := func(n record.Node) bool {
		return n.Phase == record.Queued && n.Mine && n.Owner == demand.Owner && n.Want == want && n.Preemptible == demand.Preemptible
	}
	taken := len(p.scouted[host]) >= mostScouts || slices.Contains(p.scouted[host], want) || slices.ContainsFunc(host.Snapshot.Claims, like)
	if !host.othersWait(demand.Owner) || (taken && !host.hasScout(s)) || p.atCap(s, host) || host.turnHasCome(s, demand) {
		return false
	}
	here := host.placement(s, demand, noClaim)
	return demand.Open(&here) && demand.Outlook(here, noClaim).Passing > 0
}

// othersWait looks at the spool too, as a sweep that is at its max_gpus has no place.
func (h *Host) othersWait(owner string) bool {
	queued := func(n record.Node) bool { return n.Phase == record.Queued && (!n.Mine || n.Owner != owner) }
	waits := func(held record.Holding) bool { return held.Counts[record.Waiting] > 0 }
	return slices.ContainsFunc(h.Snapshot.Claims, queued) || slices.ContainsFunc(h.spool.Foreign, waits) ||
		slices.ContainsFunc(h.spool.Holdings, func(held record.Holding) bool { return held.Sweep.Owner != owner && waits(held) })
}

// atCap reports whether max_gpus would keep a job of the sweep from starting on the host.
func (p *planner) atCap(s *Sweep, host *Host) bool {
	if !s.capped() {
		return false
	}
	cards := host.cardsFor(s)
	for _, each := range p.allowed {
		cards += each.Held
	}
	return cards > p.capOf(s.MaxGPUs)
}
