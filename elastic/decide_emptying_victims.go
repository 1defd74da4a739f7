package elastic

import (
	"cmp"
	"maps"
	"slices"
)

// mostRetryDoublings bounds the wait before a host is emptied again, at 8 times Policy.CordonAfter.
const mostRetryDoublings = 3

// busyVictims picks the nodes of one host if the requests lack room, or else one node for its place.
func (p *planner) busyVictims(requests batch, byHost map[string][]*bin) (host string, victims []*bin) {
	if latest, troubled := p.setbacks[requests.shape]; troubled && latest.reason() == WaitUnsatisfiable {
		return "", nil
	}
	d := p.starved.delays[requests.shape]
	helpful := map[string][]*bin{}
	for host, nodes := range byHost {
		inTheWay := p.busyVictimsOn(host, nodes, requests, d)
		// Idle nodes alone are for makeWay.
		if slices.ContainsFunc(inTheWay, func(b *bin) bool { return b.used }) {
			helpful[host] = inTheWay
		}
	}
	if len(helpful) > 0 {
		host = slices.MinFunc(slices.Collect(maps.Keys(helpful)), func(a, b string) int {
			return cmp.Or(
				cmp.Compare(d.tries(a), d.tries(b)),
				compareBool(holdEnough(helpful[b], requests.Request), holdEnough(helpful[a], requests.Request)),
				cmp.Compare(len(helpful[a]), len(helpful[b])),
				cmp.Compare(a, b),
			)
		})
		tries := d.tries(host)
		if (d.gotPlace && tries == 0) || p.overdue(d, min(tries, mostRetryDoublings)) {
			return host, helpful[host]
		}
		return "", nil
	}
	if p.total != p.policy.MaxNodes || len(byHost) == 0 || !p.overdue(d, 0) {
		return "", nil
	}
	return "", []*bin{slices.MinFunc(slices.Concat(slices.Collect(maps.Values(byHost))...), p.soonestEmpty)}
}

// busyVictimsOn returns those of a host's nodes that must go, or none if that would not help.
func (p *planner) busyVictimsOn(host string, nodes []*bin, requests batch, d delay) []*bin {
	if !d.refusal.full || len(nodes) == 0 {
		return nil
	}
	if d.refusal.judge == nil {
		if !mayRunOn(requests.Request, nodes[0].Node) {
			return nil
		}
		// A Factory's defaults may make the request larger than it looks, so a second try takes all.
		for n := 1; n < len(nodes) && d.tries(host) == 0; n++ {
			if holdEnough(nodes[:n], requests.Request) {
				return nodes[:n]
			}
		}
		return nodes
	}
	// The refusal knows nothing of later nodes, and takes their room for free.
	var known, later []*bin
	for _, b := range nodes {
		if b.createdAt.After(d.refusal.began()) {
			later = append(later, b)
		} else {
			known = append(known, b)
		}
	}
	victims := fewestToFit(d.refusal.judge, known)
	if victims == nil {
		return nil
	}
	return slices.Concat(victims, later)
}

// holdEnough reports whether the nodes together hold the amounts of the request.
func holdEnough(nodes []*bin, req Request) bool {
	var held holding
	for _, b := range nodes {
		held.add(b.Resources)
	}
	return !req.Exclusive && held.covers(holding{cpu: max(req.CPU, 1), gpu: req.GPU, memory: req.Memory, scratch: req.Scratch})
}

// movableByHost lists the nodes that could be emptied, the best to take first.
func (p *planner) movableByHost() map[string][]*bin {
	byHost := map[string][]*bin{}
	for i := range p.members {
		if m := &p.members[i]; m.movable() && !p.dismissed[m.ID] {
			byHost[m.Host] = append(byHost[m.Host], binOf(m))
		}
	}
	for _, nodes := range byHost {
		slices.SortFunc(nodes, p.soonestEmpty)
	}
	return byHost
}

// soonestEmpty is a guess, as no queue tells how long a task has left. A node that is still busy
// after an earlier cordon has a long one.
func (p *planner) soonestEmpty(a, b *bin) int {
	e := p.starved.emptying
	return cmp.Or(
		compareBool(e.holds(b.member), e.holds(a.member)),
		compareBool(a.cordoned, b.cordoned),
		cmp.Compare(a.Resources.CPU-a.free.CPU, b.Resources.CPU-b.free.CPU),
		cmp.Compare(b.seq, a.seq),
	)
}
