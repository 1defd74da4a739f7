package admit

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/pool/pool/sshpool/internal/agent/record"
)

// Explain is Offer's refusal, with the names of those who hold what is lacking.
func (r *Room) Explain(want record.Want, tenant record.Tenant, claims []record.Node) string {
	if r.behind {
		return Behind
	}
	_, refusal := r.offer(want, tenant, 1)
	if r.exclusive && !slices.ContainsFunc(claims, func(n record.Node) bool { return n.Grant.Exclusive }) {
		refusal = "none of it is free"
	}
	return refusal + holders(claims, r.scarce(want, tenant)) + r.queueNote()
}

// resource is a kind of thing that claims hold.
type resource struct {
	// in is how much of it a grant has, and amount writes that for a message.
	in     func(record.Grant) int64
	amount func(int64) string
}

// scarce is what the room lacks for a request that it refuses, in the order of its refusals.
func (r *Room) scarce(want record.Want, tenant record.Tenant) resource {
	count := func(n int64) string { return strconv.FormatInt(n, 10) }
	uncounted := func(holds func(record.Grant) bool) resource {
		in := func(g record.Grant) int64 {
			if holds(g) {
				return 1
			}
			return 0
		}
		return resource{in, func(int64) string { return "" }}
	}
	switch {
	case !Empty(r.Total).Fits(want, tenant):
	case r.exclusive || (want.Exclusive && r.claims > 0):
		return uncounted(func(record.Grant) bool { return true })
	case want.GPU > len(r.usableCards(want, tenant)):
		return resource{func(g record.Grant) int64 { return int64(len(g.GPUs)) }, count}
	case max(want.CPU, 1) > r.CPU:
		return resource{func(g record.Grant) int64 { return int64(g.CPU) }, count}
	case want.Pin && r.Total.RealCPUs > 0 && max(want.CPU, 1) > r.unpinned():
		return resource{func(g record.Grant) int64 { return int64(len(g.Pinned)) }, count}
	case want.Memory > r.Memory:
		return resource{func(g record.Grant) int64 { return g.Memory }, Size}
	case want.Scratch > r.Scratch:
		return resource{func(g record.Grant) int64 { return g.Scratch }, Size}
	case want.Port > 0:
		return uncounted(func(g record.Grant) bool { return g.Port == want.Port })
	}
	// Nobody's leaving would help.
	return uncounted(func(record.Grant) bool { return false })
}

// holders names who has what is lacking, most first, as " (ann 2, bob 1)".
func holders(claims []record.Node, scarce resource) string {
	const mostNamed = 4
	held := map[string]int64{}
	for i := range claims {
		if amount := scarce.in(claims[i].Grant); amount > 0 && claims[i].Phase != record.Queued {
			held[cmp.Or(claims[i].Owner, claims[i].Account)] += amount
		}
	}
	owners := slices.SortedFunc(maps.Keys(held), func(a, b string) int { return cmp.Or(cmp.Compare(held[b], held[a]), cmp.Compare(a, b)) })
	var named []string
	for _, owner := range owners[:min(len(owners), mostNamed)] {
		named = append(named, strings.TrimSpace(owner+" "+scarce.amount(held[owner])))
	}
	if len(owners) > mostNamed {
		named = append(named, fmt.Sprintf("%d more", len(owners)-mostNamed))
	}
	if len(named) == 0 {
		return ""
	}
	return " (" + strings.Join(named, ", ") + ")"
}
