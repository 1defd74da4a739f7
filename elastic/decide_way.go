package elastic

import (
	"cmp"
	"maps"
	"slices"
)

// roomJudge is the optional method of a refusal that [Factory] describes.
type roomJudge interface {
	FitsWithout(nodes []NodeID) bool
}

// makeWay stops idle nodes, those of the floor too, for the requests that they block, the largest
// first. It waits while earlier clearings hold up other starts, so that those get their turn.
func (p *planner) makeWay(unplaced []batch) {
	if len(unplaced) == 0 || p.blind || p.frozen || p.startsLeft() <= 0 {
		return
	}
	if slices.ContainsFunc(p.ongoing, func(c *clearing) bool { return c.guarded(p.now) || c.failed[c.owner] }) {
		return
	}
	idle, hostsLeft := p.idleByHost(), p.policy.MaxStarting
	for _, requests := range unplaced {
		if p.isClearingFor(requests.shape) {
			continue
		}
		victims, hosts := p.victimsForRoom(requests, idle, min(requests.count, hostsLeft))
		if victims == nil {
			victims = p.victimsForPlaces(requests)
		}
		if victims == nil {
			continue
		}
		p.beginClearing(requests, victims, hosts)
		// A clearing that is only a guess goes alone: what it shows may spare the others theirs.
		if hosts == nil || p.setbacks[requests.shape].judge == nil {
			return
		}
		for _, host := range hosts {
			delete(idle, host)
		}
		hostsLeft -= len(hosts)
	}
}

func (p *planner) isClearingFor(s shape) bool {
	return slices.ContainsFunc(p.ongoing, func(c *clearing) bool { return c.owner == s })
}

func (p *planner) beginClearing(requests batch, victims []*bin, hosts []string) {
	c := &clearing{owner: requests.shape, hosts: hosts, beganAt: p.now, failed: map[shape]bool{}}
	for _, b := range victims {
		c.nodes = append(c.nodes, b.ID)
		p.dismiss(b.member, departure{why: "it is idle, and in the way of a request for " + requests.String()})
	}
	p.bins = slices.DeleteFunc(p.bins, func(b *bin) bool { return slices.Contains(victims, b) })
	c.floorGap = p.floorGap()
	p.ongoing = append(p.ongoing, c)
}

// idle lists the nodes that have no work and suit no waiting request, the least preferred first.
func (p *planner) idle() (idle []*bin) {
	for _, b := range slices.Backward(p.bins) {
		if b.State == Running && b.joined && !b.used && p.callable(b.member) {
			idle = append(idle, b)
		}
	}
	return idle
}

// idleByHost leaves out the hosts on which a node is being stopped: its end may be all that a request needs.
func (p *planner) idleByHost() map[string][]*bin {
	byHost := map[string][]*bin{}
	for _, b := range p.idle() {
		byHost[b.Host] = append(byHost[b.Host], b)
	}
	for _, m := range p.members {
		if p.beingStopped(m) {
			delete(byHost, m.Host)
		}
	}
	return byHost
}

func (p *planner) beingStopped(m member) bool {
	return m.State != Unknown && (m.leaving || p.dismissed[m.ID])
}

// refused reports whether the Factory's last word on the shape is that it has no room, and is
// worth acting on: it is recent, or MaxNodes leaves no way to ask again.
func (p *planner) refused(s shape) bool {
	setback := p.setbacks[s]
	recent := p.now.Before(setback.until) || setback.at > p.lastStep || p.refusedInClearing(s)
	return setback.full && p.creating[s] == 0 && (recent || p.total >= p.policy.MaxNodes)
}

// victimsForRoom picks nodes on up to that many hosts, if the Factory has refused the requests.
func (p *planner) victimsForRoom(requests batch, idle map[string][]*bin, most int) (victims []*bin, hosts []string) {
	if most == 0 || !p.refused(requests.shape) {
		return nil, nil
	}
	byHost := map[string][]*bin{}
	for host, nodes := range idle {
		if inTheWay := p.victimsOn(host, nodes, requests); inTheWay != nil {
			byHost[host] = inTheWay
		}
	}
	hosts = slices.SortedFunc(maps.Keys(byHost), func(a, b string) int {
		return cmp.Or(cmp.Compare(len(byHost[a]), len(byHost[b])), cmp.Compare(a, b))
	})
	hosts = hosts[:min(len(hosts), most)]
	for _, host := range hosts {
		victims = append(victims, byHost[host]...)
	}
	return victims, hosts
}

// victimsOn returns those of a host's idle nodes that must go, or none if that would not help.
func (p *planner) victimsOn(host string, idle []*bin, requests batch) []*bin {
	victims := idle
	if judge := p.setbacks[requests.shape].judge; judge != nil {
		victims = fewestToFit(judge, idle)
	} else if !mayRunOn(requests.Request, idle[0].Node) {
		victims = nil
	}
	if victims == nil {
		return nil
	}
	var remaining holding
	for i := range p.members {
		m := &p.members[i]
		if m.Host == host && !slices.ContainsFunc(victims, func(b *bin) bool { return b.member == m }) {
			remaining.add(m.Resources)
		}
	}
	if p.futility.rulesOut(requests.shape, host, remaining, p.now) {
		return nil
	}
	return victims
}

// fewestToFit spares every node that the request can fit beside, the most preferred first.
func fewestToFit(judge roomJudge, idle []*bin) []*bin {
	fits := func(without []*bin) bool {
		ids := make([]NodeID, len(without))
		for i, b := range without {
			ids[i] = b.ID
		}
		return judge.FitsWithout(ids)
	}
	if !fits(idle) {
		return nil
	}
	victims := idle
	for i := len(idle) - 1; i >= 0 && len(victims) > 1; i-- {
		fewer := slices.Delete(slices.Clone(victims), i, i+1)
		if fits(fewer) {
			victims = fewer
		}
	}
	return victims
}

// mayRunOn is false if the node shows that its host is of no use to the request.
func mayRunOn(req Request, node Node) bool {
	for key, wanted := range req.Labels {
		if has, shown := node.Labels[key]; shown && has != wanted {
			return false
		}
	}
	return len(req.Hosts) == 0 || slices.Contains(req.Hosts, node.Host)
}

// victimsForPlaces picks idle nodes for requests that MaxNodes keeps from being tried at all.
func (p *planner) victimsForPlaces(requests batch) []*bin {
	if p.total < p.policy.MaxNodes || p.creating[requests.shape] > 0 || slices.ContainsFunc(p.members, p.beingStopped) {
		return nil
	}
	if len(p.start) > 0 || slices.ContainsFunc(p.members, p.mayYetBeRefused) {
		return nil
	}
	// The place of a request that has just failed has usually gone to the floor since. Taking
	// it back at once would only repeat the failure.
	setback, troubled := p.setbacks[requests.shape]
	rested := (setback.full || setback.faulty) && p.now.Sub(setback.until) >= min(p.policy.IdleTimeout, leastRest*p.policy.Backoff)
	if troubled && !rested {
		return nil
	}
	if p.placeIsFutile(requests.shape) {
		return nil
	}
	// One place is enough to find out whether such a request can run at all.
	places := 1
	if slices.ContainsFunc(p.members, func(m member) bool { return m.order != nil && shapeOf(m.order.reason) == requests.shape }) {
		places = min(requests.count, p.policy.MaxStarting)
	}
	idle, excess := p.idle(), p.total-p.policy.MaxNodes
	if len(idle) <= excess {
		return nil
	}
	return idle[:min(len(idle), excess+places)]
}

// mayYetBeRefused reports whether the member is a Create that may soon give its place back.
func (p *planner) mayYetBeRefused(m member) bool {
	if m.ID != "" || m.State != Starting {
		return false
	}
	age := p.now.Sub(m.createdAt)
	return age < headStart || (m.order.probe && age < longestHold)
}

// placeIsFutile reports whether a place has lately been of no use to the shape, or to a smaller one.
// A refusal is forgotten when room may have freed, and its rest then no longer applies.
func (p *planner) placeIsFutile(s shape) bool {
	for tried, failed := range p.futility.within(s, p.now) {
		setback, troubled := p.setbacks[tried]
		if setback.full || (tried == s && (troubled || failed.placeless)) {
			return true
		}
	}
	return false
}
