package elastic

import (
	"cmp"
)

// bin is a member's room, as one plan fills it.
type bin struct {
	*member
	free Resources
	// used is set once the member has work, or is meant for some.
	used bool
}

// binOf counts a node that has not joined as empty: it is on its way.
func binOf(m *member) *bin {
	if !m.joined {
		return &bin{member: m, free: m.Resources}
	}
	return &bin{member: m, free: m.load.freeOf(m.Resources), used: m.load.Busy}
}

// preferred puts work on nodes that are in use, so that the others can go.
func preferred(a, b *bin) int {
	return cmp.Or(
		compareBool(a.State == Unknown, b.State == Unknown), compareBool(b.joined, a.joined), compareBool(b.used, a.used),
		b.busyAt.Compare(a.busyAt), cmp.Compare(a.seq, b.seq),
	)
}

// take packs up to n such requests, and returns how many are left.
func (b *bin) take(req Request, n int) int {
	if !b.available(req) || !req.suits(&b.Node, b.asked(), b.used) {
		return n
	}
	for ; n > 0 && req.Fits(b.free); n-- {
		b.free, b.used = b.free.Without(req), true
	}
	return n
}

// available is false for a node that the request may wait for in vain: one on a silent host, or a
// start for another request that is likely to fail again.
func (b *bin) available(req Request) bool {
	doubtful := b.ID == "" && b.order != nil && b.order.probe && !b.order.reason.Equal(req)
	return b.State != Unknown && !doubtful
}
