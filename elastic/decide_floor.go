package elastic

// floorGap is how many nodes the policy's minimum or the queue's lacks. An unknown node counts toward
// the policy's. It counts toward the queue's unless it was spare: a rise in that is new demand.
func (p *planner) floorGap() int {
	// Nodes that are being emptied count, or their replacements could take the room beside them.
	held := len(p.heldBy(p.starved.emptying))
	counted := held
	for _, b := range p.bins {
		if !b.spareWhenLost() {
			counted++
		}
	}
	return max(p.policy.MinNodes-len(p.bins)-held, p.minNodes-counted, 0)
}

// noteSpare finds the idle nodes beyond the number that the queue counts.
func (p *planner) noteSpare() {
	counted := 0
	for _, b := range p.bins {
		if b.spareWhenLost() {
			continue
		}
		counted++
		if counted > p.minNodes && b.ID != "" && !b.load.Busy && !p.blind {
			p.spare = append(p.spare, b.ID)
		}
	}
}

// fillFloor starts what the floor lacks or, while way is being made, what it has come to lack since.
func (p *planner) fillFloor() {
	postponed := 0
	for _, c := range p.ongoing {
		postponed = max(postponed, c.floorGap)
	}
	for range p.floorGap() - postponed {
		if p.open(order{floor: true}, 0) == nil {
			return
		}
	}
}

// releaseIdle keeps the floor with nodes that have joined, never with one that may yet fail to.
func (p *planner) releaseIdle() {
	floor := min(max(p.policy.MinNodes, p.minNodes), p.policy.MaxNodes)
	// A node that was sized for a large task may hold the room that the rest of the floor lacks.
	cramped := p.setbacks[shape{}].full
	var present []*bin
	for _, b := range p.bins {
		if !b.joined || b.State != Running {
			continue
		}
		present = append(present, b)
		if b.used {
			floor--
		}
	}
	for _, b := range present {
		switch {
		case b.used || p.blind:
			p.needed = append(p.needed, b.ID)
		case floor > 0 && (!cramped || !b.oversized(p.policy.NodeSize)):
			floor--
			p.needed = append(p.needed, b.ID)
		case p.now.Sub(b.idleSince) >= p.policy.IdleTimeout:
			p.dismiss(b.member, departure{why: "it is idle"})
		}
	}
}
