package admit

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/pool/pool/sshpool/internal/agent/record"
)

type cardUse struct {
	record.Card
	users int
	// seats is the least share that any of its users allows, and tenant is theirs.
	seats  int
	tenant record.Tenant
}

func (c *cardUse) admit(grant record.Grant, tenant record.Tenant) {
	switch {
	case c.users == 0:
		c.seats, c.tenant = grant.GPUShare, tenant
	case tenant != c.tenant:
		c.seats = 0
	default:
		c.seats = min(c.seats, grant.GPUShare)
	}
	c.users++
}

func (c *cardUse) takes(want record.Want, tenant record.Tenant) bool {
	hasSeat := c.users == 0 || (c.tenant == tenant && c.users < min(c.seats, want.GPUShare))
	return hasSeat && c.Outsider == "" && !c.Withheld && c.suits(want)
}

// suits leaves aside who is on the card.
func (c *cardUse) suits(want record.Want) bool {
	return (want.GPUMemory == 0 || c.Memory >= want.GPUMemory-want.GPUMemory/cardMemorySlack) &&
		(want.GPUModel == "" || c.IsModel(want.GPUModel))
}

// cardMemorySlack lets a card pass for the size on its box: drivers report up to a
// sixteenth less (an 80 GB H100 has 81559 MiB, a 48 GB A40 with ECC 46068 MiB).
const cardMemorySlack = 15

// usableCards lists the cards that the request may take, best first: those already shared,
// then the smallest, so that whole and large cards stay free for those who need them.
func (r *Room) usableCards(want record.Want, tenant record.Tenant) []string {
	if want.GPU <= 0 {
		return nil
	}
	var usable []*cardUse
	for i := range r.cards {
		if c := &r.cards[i]; c.takes(want, tenant) {
			usable = append(usable, c)
		}
	}
	slices.SortStableFunc(usable, func(a, b *cardUse) int {
		return cmp.Or(cmp.Compare(b.users, a.users), cmp.Compare(a.Memory, b.Memory))
	})
	ids := make([]string, len(usable))
	for i, c := range usable {
		ids[i] = c.ID
	}
	return ids
}

func (r *Room) inOrder(ids []string) []string {
	var ordered []string
	for i := range r.cards {
		if slices.Contains(ids, r.cards[i].ID) {
			ordered = append(ordered, r.cards[i].ID)
		}
	}
	return ordered
}

// FreeCards lists the cards that nobody is on.
func (r *Room) FreeCards() []string {
	var free []string
	for i := range r.cards {
		if c := &r.cards[i]; c.users == 0 && c.Outsider == "" && !c.Withheld {
			free = append(free, c.ID)
		}
	}
	return free
}

func (r *Room) cardRefusal(want record.Want, usable int) string {
	if r.Total.CardsUnknown != "" {
		return "GPUs unknown: " + r.Total.CardsUnknown
	}
	if len(r.cards) == 0 {
		return "no GPUs"
	}
	suitable, outside := 0, 0
	for i := range r.cards {
		if c := &r.cards[i]; c.suits(want) {
			suitable++
			if c.Outsider != "" && c.users == 0 {
				outside++
			}
		}
	}
	if suitable == 0 {
		return "no GPU is known to have " + Size(want.GPUMemory)
	}
	refusal := fmt.Sprintf("%d of %d GPUs free", usable, suitable)
	if suitable < len(r.cards) {
		refusal = fmt.Sprintf("%d of %d such GPUs free", usable, suitable)
	}
	if outside > 0 {
		refusal += fmt.Sprintf(" (%d in use outside the pool)", outside)
	}
	return refusal
}
