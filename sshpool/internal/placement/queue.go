package placement

import (
	"github.com/pool/pool/sshpool/internal/agent/admit"
	"github.com/pool/pool/sshpool/internal/agent/record"
)

// enqueueRest deals out the nodes that do not fit now, so that each host's queue is as long
// as the number of such nodes that it can run at once warrants.
func (p *planner) enqueueRest() []Share {
	slots, waiting := make([]int, len(p.hosts)), make([]int, len(p.hosts))
	for i := range p.hosts {
		if !p.open(i) {
			continue
		}
		slots[i] = p.slots(i)
		for _, claim := range p.hosts[i].Snapshot.Claims {
			if claim.Phase == record.Queued {
				waiting[i]++
			}
		}
	}
	for ; p.nodes < p.demand.Count; p.nodes++ {
		best := -1
		for i := range p.hosts {
			if slots[i] > 0 && (best < 0 || (waiting[i]+1)*slots[best] < (waiting[best]+1)*slots[i]) && p.open(i) {
				best = i
			}
		}
		if best < 0 {
			return nil
		}
		waiting[best]++
		p.share(best).Count++
	}
	return p.shares
}

// slots is how many of the demand's nodes the empty host could run at once.
func (p *planner) slots(host int) (n int) {
	room, want := admit.Empty(p.hosts[host].Snapshot.Capacity), p.demand.WantOn(p.hosts[host].Entry)
	for ; n < MaxNodes; n++ {
		grant, refusal := room.Offer(want, p.tenant(host), 1)
		if refusal != "" {
			break
		}
		room.Take(grant, p.tenant(host))
	}
	return n
}
