package placement

import "slices"

// A start dials no more hosts than it needs to make its choice. These functions say, for each
// policy, which hosts that have not answered could change it. They take indexes into hosts.

// FirstDials is how many hosts a start dials before it knows anything.
func (d *Demand) FirstDials() int {
	if d.Policy == Ordered {
		return 2
	}
	return 4
}

// DialOrder sorts hosts that have not answered, the most promising first. Spreading needs a
// random order, or every master would begin with the same hosts; shuffle is as rand.Shuffle.
func (d *Demand) DialOrder(hosts []Host, unseen []int, shuffle func(n int, swap func(i, j int))) {
	if d.Policy == Spread {
		shuffle(len(unseen), func(i, j int) { unseen[i], unseen[j] = unseen[j], unseen[i] })
	}
	slices.SortStableFunc(unseen, func(a, b int) int { return d.declaredTier(hosts[a].Entry) - d.declaredTier(hosts[b].Entry) })
}

// declaredTier is the best tier that a host can turn out to have.
func (d *Demand) declaredTier(e *Entry) int { return d.tier(len(e.Site.GPUs) > 0) }

// WorthDialing reports whether to dial a further host although the chosen one fits. Dialed is how
// many have been dialled so far.
func (d *Demand) WorthDialing(hosts []Host, unseen, chosen, dialed int) bool {
	switch d.Policy {
	case Ordered:
		return unseen < chosen
	case Spread:
		// The emptiest of a random few spreads nearly as well as the emptiest of all.
		return dialed == 0 && hosts[chosen].Room.Fullness() > 0
	}
	return d.declaredTier(hosts[unseen].Entry) < d.rank(&hosts[chosen], hosts[chosen].Room).tier
}

// WorthAwaiting reports whether a host that is being dialled could turn out better than the chosen one.
func (d *Demand) WorthAwaiting(unseen, chosen int) bool {
	return d.Policy != Ordered || unseen < chosen
}
