package placement

import (
	"fmt"
	"slices"
	"strings"

	"github.com/pool/pool/sshpool/internal/agent/wire"
)

// maxListed keeps a refusal readable in a large inventory.
const maxListed = 40

// Possible reports whether the job could be placed if every host were up and empty.
func Possible(hosts []Host, job *Job) bool {
	ideal := make([]Host, 0, len(hosts))
	for i := range hosts {
		switch h := &hosts[i]; {
		case !job.Candidate(h.Entry):
		case h.Snapshot == nil || (h.Snapshot.Capacity.CardsUnknown != "" && len(h.Snapshot.Capacity.Cards) == 0 && (job.Want.GPU > 0 || job.Labels[ModelLabel] != "")):
			ideal = append(ideal, job.Imagined(h.Entry, false))
		default:
			// Detected scratch is what is free now, which may yet grow to the whole disk.
			total := h.Snapshot.Capacity
			if h.Site.Scratch == 0 {
				total.Scratch = max(total.Scratch, h.Snapshot.DiskCapacity)
			}
			room := wire.Empty(total)
			ideal = append(ideal, Host{Entry: h.Entry, Snapshot: &wire.Snapshot{Platform: h.Snapshot.Platform, Capacity: total}, Room: &room})
		}
	}
	return Plan(ideal, job) != nil
}

// Contended reports whether only reservations stand in the job's way. Those often go again
// at once, when a rival start finds that it cannot have all that it needs.
func Contended(hosts []Host, job *Job) bool {
	hosts = slices.Clone(hosts)
	reserved := func(n wire.Node) bool { return !n.Committed() }
	found := false
	for i := range hosts {
		if shot := hosts[i].Snapshot; shot != nil && slices.ContainsFunc(shot.Claims, reserved) {
			room := wire.Available(shot.Capacity, slices.DeleteFunc(slices.Clone(shot.Claims), reserved))
			hosts[i].Room, found = &room, true
		}
	}
	return found && Plan(hosts, job) != nil
}

// Explain says, a line for each host, why the job cannot be placed.
func Explain(hosts []Host, job *Job) string {
	var rows, excluded [][2]string
	for i := range hosts {
		switch h := &hosts[i]; {
		case job.Hosts != nil && !job.Hosts[h.Site.Name]:
		case len(hosts) > maxListed && !job.Candidate(h.Entry):
			excluded = append(excluded, [2]string{h.Site.Name, job.exclusion(h.Entry)})
		default:
			rows = append(rows, [2]string{h.Site.Name, job.reason(h)})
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

func (j *Job) reason(h *Host) string {
	if !j.Candidate(h.Entry) {
		return j.exclusion(h.Entry)
	}
	if hindrance := j.hindrance(h); hindrance != "" {
		return hindrance
	}
	room, tenant := h.Room.Clone(), wire.Tenant{UID: h.Snapshot.UID, Owner: j.Owner}
	for n := range MaxNodes {
		grant, refusal := room.Offer(j.WantOn(h.Entry), tenant, MaxNodes<<16)
		switch {
		case refusal != "" && n == 0:
			return refusal
		case refusal != "" || (j.PerHost > 0 && n == j.PerHost):
			if j.Same != "" {
				return fmt.Sprintf("room for %d (%s=%s)", n, j.Same, LabelsOf(h.Entry, h.Snapshot)[j.Same])
			}
			return fmt.Sprintf("room for %d", n)
		}
		room.Take(grant, tenant)
	}
	return fmt.Sprintf("a start makes %d nodes at most", MaxNodes)
}
