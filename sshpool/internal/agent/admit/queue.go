package admit

import (
	"slices"

	"github.com/pool/pool/sshpool/internal/agent/record"
)

// Behind is the reason given for a queued node that is not the first of its account.
const Behind = "behind others in the queue"

// share is a grant that is kept for a queued node.
type share struct {
	grant  record.Grant
	tenant record.Tenant
}

// line is the claims whose queued ones keep room from an asker. For a job it ends before the first that needs
// the room of the account's balancer: that one waits for the job, and so do all behind it.
func (h Host) line(asker Asker) []record.Node {
	if asker.Place == "" || !slices.ContainsFunc(h.Claims, func(n record.Node) bool { return n.Balances() }) {
		return h.Claims
	}
	best := h.AtBest()
	for i := range h.Claims {
		if node := &h.Claims[i]; node.Phase == record.Queued && !best.Fits(node.Want, node.Tenant()) {
			return h.Claims[:i]
		}
	}
	return h.Claims
}

// keepForQueue takes from the room what the queued nodes are about to take, in their order. The first
// that does not fit keeps as much of its request as is free, so that smaller ones cannot starve it.
func (r *Room) keepForQueue(claims []record.Node, asker Asker) (kept []share) {
	for i := range claims {
		node := &claims[i]
		if node.Mine && node.IsPlace() && node.Batch == asker.Place {
			break
		}
		if node.Phase != record.Queued || asker.passes(node) {
			continue
		}
		if asker.Queues && node.Mine {
			r.behind = true
		}
		if r.waiting > 0 {
			r.waiting++
			continue
		}
		grant, refusal := r.offer(node.Want, node.Tenant(), 1)
		if refusal != "" {
			grant = r.gather(node.Want, node.Tenant())
			r.waiting++
		}
		r.keptForJobs = r.keptForJobs || node.IsPlace()
		r.Take(grant, node.Tenant())
		kept = append(kept, share{grant, node.Tenant()})
	}
	return kept
}

// gather is the part of a request that is free.
func (r *Room) gather(want record.Want, tenant record.Tenant) record.Grant {
	if want.Exclusive {
		return record.Grant{CPU: r.CPU, Memory: r.Memory, Scratch: r.Scratch, GPUs: r.FreeCards()}
	}
	cards := r.usableCards(want, tenant)
	return record.Grant{
		CPU:     min(max(want.CPU, 1), r.CPU),
		Memory:  min(want.Memory, r.Memory),
		Scratch: min(want.Scratch, r.Scratch),
		GPUs:    cards[:min(len(cards), max(want.GPU, 0))],
	}
}

// HasPlace reports whether one of the account's sweeps has a place in line.
func (h Host) HasPlace(sweep string) bool {
	return slices.ContainsFunc(h.Claims, func(n record.Node) bool { return n.Mine && n.IsPlace() && n.Batch == sweep })
}

// Ahead returns the node of the same account that a queued one must wait for, or nil. Another
// account's node holds it up only for the room that it needs, as that node may be kept waiting
// by a mark which binds its account alone.
func (h Host) Ahead(queued record.Claim) *record.Node {
	for i := range slices.Backward(h.Claims) {
		other := &h.Claims[i]
		if other.Mine && other.Phase == record.Queued && other.Committed() && other.Before(queued) {
			return other
		}
	}
	return nil
}

// Turn grants a queued node its share if its turn has come, and else says what it waits for.
func (h Host) Turn(queued record.Node, hardware Hardware) (grant record.Grant, waitsFor string) {
	switch {
	case h.Ahead(queued.Claim) != nil:
		return grant, Behind
	case h.Mark != nil:
		return grant, "the host is " + h.Closed()
	case h.Trouble != "":
		return grant, h.Trouble
	}
	later := func(other record.Node) bool {
		// One of the account's own that is ahead and no place has yet to be committed.
		return other.Phase == record.Queued && ((other.Mine && !other.IsPlace()) || !other.Before(queued.Claim))
	}
	grant, refusal := h.Without(later).Available(Asker{}).grant(queued.Want, queued.Tenant(), 1, hardware)
	if refusal != "" {
		return grant, "first in the queue: " + refusal
	}
	return grant, ""
}
