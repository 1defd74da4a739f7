package wire

import (
	"fmt"
	"slices"
)

// Room is what is left of a host. The master guesses with it, and the agent decides with
// it under the lock, so the two never disagree about the same claims.
type Room struct {
	Total           Capacity
	CPU             int
	Memory, Scratch int64

	cards     []cardUse
	busyCards int
	ports     []int
	claims    int
	pinned    int
	exclusive bool
	// queue is the number of queued nodes that do not fit yet.
	queue int
}

// Tenant is who may share a card: one owner on one account.
type Tenant struct {
	UID   int
	Owner string
}

// Tenant is the node's.
func (n *Node) Tenant() Tenant { return Tenant{n.UID, n.Owner} }

// Unclaimed is what the claims leave free. Queued nodes hold nothing.
func Unclaimed(total Capacity, claims []Node) Room {
	room := Room{Total: total, CPU: total.CPU, Memory: total.Memory, Scratch: total.Scratch}
	for _, card := range total.Cards {
		room.cards = append(room.cards, cardUse{Card: card})
	}
	for i := range claims {
		if claims[i].Phase != Queued {
			room.Take(claims[i].Grant, claims[i].Tenant())
		}
	}
	return room
}

// Available is what a new request may take: what is unclaimed, less what the queue is
// about to take, and less what its first node has gathered so far, so that it never starves.
func Available(total Capacity, claims []Node) Room {
	room := Unclaimed(total, claims)
	for i := range claims {
		waiting := &claims[i]
		if waiting.Phase != Queued {
			continue
		}
		if room.queue == 0 {
			if grant, refusal := room.Offer(waiting.Want, waiting.Tenant(), 1); refusal == "" {
				room.Take(grant, waiting.Tenant())
				continue
			}
			cards := room.usableCards(waiting.Want, waiting.Tenant())
			room.Take(Grant{
				CPU: max(waiting.Want.CPU, 1), Memory: waiting.Want.Memory, Scratch: waiting.Want.Scratch,
				GPUs: cards[:min(len(cards), max(waiting.Want.GPU, 0))], Exclusive: waiting.Want.Exclusive,
			}, waiting.Tenant())
		}
		room.queue++
	}
	return room
}

// Empty is the host with nothing on it, inside the pool or out.
func Empty(total Capacity) Room {
	room := Unclaimed(total, nil)
	for i := range room.cards {
		room.cards[i].Outsider, room.cards[i].Withheld = "", false
	}
	return room
}

// Take counts a grant as used. Amounts never go below zero, whatever a claim says.
func (r *Room) Take(grant Grant, tenant Tenant) {
	r.CPU -= min(max(grant.CPU, 0), r.CPU)
	r.Memory -= min(max(grant.Memory, 0), r.Memory)
	r.Scratch -= min(max(grant.Scratch, 0), r.Scratch)
	r.claims, r.pinned = r.claims+1, r.pinned+len(grant.Pinned)
	r.exclusive = r.exclusive || grant.Exclusive
	if grant.Exclusive {
		r.CPU, r.Memory, r.Scratch = 0, 0, 0
	}
	if grant.Port > 0 {
		r.ports = append(r.ports, grant.Port)
	}
	for i := range r.cards {
		if card := &r.cards[i]; grant.Exclusive || card.In(grant.GPUs) {
			if card.admit(grant, tenant); card.users == 1 {
				r.busyCards++
			}
		}
	}
}

// Offer says what a request would get, or else why it gets nothing. Among is the number
// of such requests still to be served, between which a range of CPUs is shared fairly.
// A wish for any port is left for the agent to fill.
func (r *Room) Offer(want Want, tenant Tenant, among int) (grant Grant, refusal string) {
	cards := r.usableCards(want, tenant)
	if refusal = r.refusal(want, len(cards)); refusal != "" {
		if r.queue > 0 {
			refusal += fmt.Sprintf(", and %d queued", r.queue)
		}
		return Grant{}, refusal
	}
	if want.Exclusive {
		return Grant{CPU: r.CPU, Memory: r.Memory, Scratch: r.Scratch, GPUs: r.FreeCards(), Exclusive: true, Port: want.Port}, ""
	}
	least := max(want.CPU, 1)
	most := max(want.MaxCPU, least)
	if want.CPU == 0 && want.MaxCPU == 0 && want.GPU > 0 {
		most = max(r.Total.CPU*want.GPU/len(r.cards)/max(want.GPUShare, 1), 1)
	}
	return Grant{
		CPU: min(most, max(r.CPU/max(among, 1), least)), Memory: want.Memory, Scratch: want.Scratch,
		GPUs: r.inOrder(cards[:want.GPU]), GPUShare: want.GPUShare, Port: want.Port,
	}, ""
}

func (r *Room) refusal(want Want, cards int) string {
	switch {
	case want.GPU < 0:
		return "the request is damaged"
	case want.GPUModel != "" && !slices.ContainsFunc(r.Total.Cards, func(c Card) bool { return c.IsModel(want.GPUModel) }):
		return "no GPU of model " + want.GPUModel
	case r.exclusive:
		return "taken whole by a node"
	case want.Exclusive && r.claims > 0:
		return "not empty"
	case want.GPU > cards:
		return r.cardRefusal(want, cards)
	case max(want.CPU, 1) > r.CPU:
		return fmt.Sprintf("%d of %d CPUs free", r.CPU, r.Total.CPU)
	case want.Pin && r.Total.RealCPUs > 0 && max(want.CPU, 1) > r.Total.RealCPUs-r.pinned:
		return fmt.Sprintf("%d real CPUs are left to pin", max(r.Total.RealCPUs-r.pinned, 0))
	case want.Memory > r.Memory:
		return fmt.Sprintf("%s of %s memory free", Size(r.Memory), Size(r.Total.Memory))
	case want.Scratch > r.Scratch:
		return fmt.Sprintf("%s of %s scratch free", Size(r.Scratch), Size(r.Total.Scratch))
	case r.HasPort(want.Port):
		return fmt.Sprintf("port %d is taken", want.Port)
	}
	return ""
}

// Fits is Offer without the cost of its answer.
func (r *Room) Fits(want Want, tenant Tenant) bool {
	if max(want.CPU, 1) > r.CPU || want.Memory > r.Memory || want.Scratch > r.Scratch || want.GPU > len(r.cards) {
		return false
	}
	usable := 0
	for i := 0; i < len(r.cards) && usable < want.GPU; i++ {
		if r.cards[i].takes(want, tenant) {
			usable++
		}
	}
	return usable >= want.GPU && r.refusal(want, usable) == ""
}

// Fullness is the used part of whatever the host has least left of, from 0 to 1.
func (r *Room) Fullness() float64 {
	used := func(free, total int64) float64 { return float64(total-free) / float64(max(total, 1)) }
	return max(used(int64(r.CPU), int64(r.Total.CPU)), used(r.Memory, r.Total.Memory), float64(r.busyCards)/float64(max(len(r.cards), 1)))
}

// Clone is a room that can be taken from without changing this one.
func (r *Room) Clone() *Room {
	clone := *r
	clone.cards, clone.ports = slices.Clone(r.cards), slices.Clone(r.ports)
	return &clone
}

// HasPort reports whether a claim holds the port.
func (r *Room) HasPort(port int) bool { return slices.Contains(r.ports, port) }

// Size writes bytes for a message.
func Size(bytes int64) string {
	if bytes < 1<<30 {
		return fmt.Sprintf("%d MiB", bytes>>20)
	}
	return fmt.Sprintf("%g GiB", float64(bytes>>20*10>>10)/10)
}
