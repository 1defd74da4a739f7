package elastic

import (
	"slices"
	"time"
)

// emptying is busy nodes that are cordoned for requests of one shape, its owner. Those that fall
// idle stay, and so hold their room against every other start, which need not be held back. Once
// all are idle they go together, as a clearing.
type emptying struct {
	owner shape
	// host is where it makes room. It is empty if it only frees a place under MaxNodes.
	host    string
	nodes   []NodeID
	beganAt time.Time
	// busyAt is when any of the nodes last had work.
	busyAt time.Time
}

// holdDoublings makes an emptying last at most four times as long as the wait before it. If it is
// given up, the next wait is as long as it was, so that the host gets on with other work.
const holdDoublings = 2

func (e *emptying) isFor(s shape) bool { return e != nil && e.owner == s }

func (e *emptying) holds(m *member) bool {
	return e != nil && m.movable() && slices.Contains(e.nodes, m.ID)
}

// emptyForStarved begins an emptying if one is due, and takes the present one further.
func (p *planner) emptyForStarved(unplaced []batch) {
	if p.blind {
		return
	}
	if p.starved.emptying == nil {
		p.starved.emptying = p.dueEmptying(unplaced)
	}
	if p.starved.emptying == nil {
		return
	}
	e := p.starved.emptying
	// The roster drops the delay of a shape for which a node has started.
	_, unserved := p.starvation.delays[e.owner]
	d, waits := p.starved.delays[e.owner]
	switch {
	case !unserved || !waits || len(p.heldBy(e)) == 0:
		p.starved.emptying, p.starved.emptiedAt = nil, p.now
	case lasted(p.now.Sub(e.beganAt), p.policy.CordonAfter, d.doublings+holdDoublings):
		// A task may never end. The next try has longer, so any other task is outwaited.
		d.doublings += holdDoublings
		d.gotPlace = false
		p.endEmptying(d)
	default:
		p.advanceEmptying(unplaced, d)
	}
}

func (p *planner) advanceEmptying(unplaced []batch, d delay) {
	e := *p.starved.emptying
	at := slices.IndexFunc(unplaced, func(b batch) bool { return b.shape == e.owner })
	if at < 0 {
		// A start for it is being tried, or a node has room for it.
		return
	}
	requests := unplaced[at]
	if e.host != "" {
		// New nodes may have taken room that was free when the emptying began.
		e.nodes = slices.Clone(e.nodes)
		for _, b := range p.busyVictimsOn(e.host, p.movableByHost()[e.host], requests, d) {
			if !slices.Contains(e.nodes, b.ID) {
				e.nodes = append(e.nodes, b.ID)
			}
		}
	}
	p.starved.emptying = &e
	p.bins = slices.DeleteFunc(p.bins, func(b *bin) bool { return e.holds(b.member) })
	victims, empty := p.heldBy(&e), true
	for _, b := range victims {
		if !b.cordoned {
			p.askToCordon(b.member, "it is in the way of a request for "+requests.String())
		}
		empty = empty && b.cordoned && !b.used && p.callable(b.member)
	}
	if !empty {
		e.busyAt = p.now
		return
	}
	// A start under way may be on the host too, which shows only when it returns, and the owner of
	// another clearing could take the room.
	rivals := len(p.ongoing) > 0 || (e.host != "" && len(p.creating) > 0)
	if (rivals && p.now.Sub(e.busyAt) < longestHold) || p.isClearingFor(e.owner) {
		return
	}
	var hosts []string
	if e.host != "" {
		hosts = []string{e.host}
	}
	d.gotPlace = e.host == ""
	p.endEmptying(d)
	p.beginClearing(requests, victims, hosts)
}

// endEmptying sends the owner to the back of the line, in case it still gets no node.
func (p *planner) endEmptying(d delay) {
	e := p.starved.emptying
	d.since, d.hosts = p.now, append(slices.Clone(d.hosts), e.host)
	p.starved.delays[e.owner] = d
	p.starved.emptying, p.starved.emptiedAt = nil, p.now
}

func (p *planner) heldBy(e *emptying) (held []*bin) {
	for i := range p.members {
		if m := &p.members[i]; e.holds(m) && !p.dismissed[m.ID] {
			held = append(held, binOf(m))
		}
	}
	return held
}

// dueEmptying is for the shape that has been passed for longest, among those that it could help.
func (p *planner) dueEmptying(unplaced []batch) *emptying {
	var due []batch
	for _, requests := range unplaced {
		d := p.starved.delays[requests.shape]
		// A place that proves not to be enough is followed by room at once.
		if d.passed && (d.gotPlace || p.overdue(d, 0)) && !p.frozen && !p.isClearingFor(requests.shape) {
			due = append(due, requests)
		}
	}
	if len(due) == 0 {
		return nil
	}
	slices.SortStableFunc(due, func(a, b batch) int { return p.starved.delays[a.shape].since.Compare(p.starved.delays[b.shape].since) })
	byHost := p.movableByHost()
	for _, requests := range due {
		host, victims := p.busyVictims(requests, byHost)
		if len(victims) == 0 || len(victims) > p.startsLeft() {
			continue
		}
		e := &emptying{owner: requests.shape, host: host, beganAt: p.now}
		for _, b := range victims {
			e.nodes = append(e.nodes, b.ID)
		}
		return e
	}
	return nil
}

// overdue also keeps emptyings apart, so that many shapes cost no more of them than one.
func (p *planner) overdue(d delay, doublings int) bool {
	return lasted(p.now.Sub(d.since), p.policy.CordonAfter, max(d.doublings, doublings)) &&
		p.now.Sub(p.starved.emptiedAt) >= p.policy.CordonAfter
}
