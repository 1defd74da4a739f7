package placement

import (
	"fmt"
	"slices"
	"strings"

	"github.com/pool/pool/sshpool/internal/agent/admit"
	"github.com/pool/pool/sshpool/internal/agent/record"
)

// maxListed keeps a refusal readable in a large inventory.
const maxListed = 40

// Possible reports whether the demand could be placed if every host were up and empty.
func Possible(hosts []Host, demand *Demand) bool {
	ideal := make([]Host, 0, len(hosts))
	for i := range hosts {
		switch h := &hosts[i]; {
		case !demand.Candidate(h.Entry):
		case h.Snapshot == nil || demand.needsUnknownCards(h.Snapshot.Capacity):
			ideal = append(ideal, demand.Imagined(h.Entry, false))
		default:
			// Detected scratch is what is free now, which may yet grow to the whole disk.
			total := h.Snapshot.Capacity
			if h.Site.Scratch == 0 {
				total.Scratch = max(total.Scratch, h.Snapshot.DiskCapacity)
			}
			host := emptyHost(h.Entry, total)
			host.Snapshot.Platform = h.Snapshot.Platform
			ideal = append(ideal, host)
		}
	}
	return Plan(ideal, demand) != nil
}

// needsUnknownCards reports whether the demand turns on cards that could not be detected.
func (d *Demand) needsUnknownCards(total admit.Capacity) bool {
	unknown := total.CardsUnknown != "" && len(total.Cards) == 0
	return unknown && (d.Want.GPU > 0 || d.Labels[ModelLabel] != "")
}

// Contended reports whether reservations are all that keeps the planner from a plan, or from one with
// fewer victims than the shares have. They often go again at once, when a rival start finds that it
// cannot have all that it needs. And one that waits for a victim counts that room a second time.
func Contended(hosts []Host, demand *Demand, planner Planner, shares []Share) bool {
	if shares != nil && victims(shares) == 0 {
		return false
	}
	hosts = slices.Clone(hosts)
	reserved := func(n record.Node) bool { return !n.Committed() && !n.IsPlace() }
	found := false
	for i := range hosts {
		if shot := hosts[i].Snapshot; shot != nil && slices.ContainsFunc(shot.Claims, reserved) {
			hosts[i], found = demand.without(hosts[i], reserved), true
		}
	}
	if !found {
		return false
	}
	without := planner(hosts, demand)
	return without != nil && (shares == nil || victims(without) < victims(shares))
}

// Explain says, a line for each host, why the demand cannot be placed.
func Explain(hosts []Host, demand *Demand) string {
	var rows, excluded [][2]string
	for i := range hosts {
		switch h := &hosts[i]; {
		case demand.Hosts != nil && !demand.Hosts[h.Site.Name]:
		case len(hosts) > maxListed && !demand.Candidate(h.Entry):
			excluded = append(excluded, [2]string{h.Site.Name, demand.exclusion(h.Entry)})
		default:
			rows = append(rows, [2]string{h.Site.Name, demand.Reason(h)})
		}
	}
	rows = append(rows, excluded...)
	listed, width := rows[:min(len(rows), maxListed)], 0
	for _, row := range listed {
		width = max(width, len(row[0]))
	}
	var text strings.Builder
	for _, row := range listed {
		fmt.Fprintf(&text, "\n  %-*s  %s", width, row[0], strings.ReplaceAll(row[1], "\n", "; "))
	}
	if more := len(rows) - len(listed); more > 0 {
		fmt.Fprintf(&text, "\n  and %d more hosts", more)
	}
	return text.String()
}

// Reason says why the host has no room for the demand, or for how many of its nodes it has.
func (d *Demand) Reason(h *Host) string {
	if !d.Candidate(h.Entry) {
		return d.exclusion(h.Entry)
	}
	if obstacle := d.obstacle(h); obstacle != "" {
		return obstacle
	}
	room, tenant := h.Room.Clone(), record.Tenant{UID: h.Snapshot.UID, Owner: d.Owner}
	for n := range MaxNodes {
		grant, refusal := room.Offer(d.WantOn(h.Entry), tenant, amongVeryMany)
		switch {
		case refusal != "" && n == 0:
			return h.Room.Explain(d.WantOn(h.Entry), tenant, h.Snapshot.Claims)
		case refusal != "" || (d.PerHost > 0 && n == d.PerHost):
			if d.Same != "" {
				return fmt.Sprintf("room for %d (%s=%s)", n, d.Same, LabelsOf(h.Entry, h.Snapshot)[d.Same])
			}
			return fmt.Sprintf("room for %d", n)
		}
		room.Take(grant, tenant)
	}
	return fmt.Sprintf("a start makes %d nodes at most", MaxNodes)
}
