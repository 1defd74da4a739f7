package elastic

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

const (
	// headStart is how long a request has the room that was cleared for it to itself. A Create
	// does not say when it has been placed, and its node may take minutes to become ready.
	headStart = time.Second
	// longestHold is how long other requests wait for nodes that are slow to end.
	longestHold = 30 * time.Second
)

// clearing is idle nodes making way for requests of one shape. There is one at a time. It lasts
// until such a request has been tried in the freed room, and the floor starts nothing meanwhile.
type clearing struct {
	request Request
	nodes   []NodeID
	// hosts are those on which it makes room. There are none if it only frees places under MaxNodes.
	hosts   []string
	beganAt time.Time
	// emptiedAt is zero while any of the nodes is being stopped.
	emptiedAt time.Time
	// settled is zero until the floor's earlier starts have ended too. Only a refusal after that
	// ends the clearing: such a node may be in the way as well, and if the floor went on, there
	// would always be another.
	settled tick
}

// holdsBack reports whether a start for that shape could take the room too early, or from its owner.
func (c *clearing) holdsBack(s shape, now time.Time) bool {
	switch {
	case c == nil:
		return false
	case c.emptiedAt.IsZero():
		return now.Sub(c.beganAt) < longestHold
	}
	return s != shapeOf(c.request) && now.Sub(c.emptiedAt) < headStart
}

// clearingEnd is why a plan ends the clearing although its request has not been tried.
type clearingEnd int

const (
	clearingGoesOn clearingEnd = iota
	// clearingNeedless: the request has found room on a node, or no longer waits.
	clearingNeedless
	// clearingFutile: MaxNodes still leaves the request no place.
	clearingFutile
)

// roomJudge is the optional method of a refusal that [Factory] describes.
type roomJudge interface {
	FitsWithout(nodes []NodeID) bool
}

// reviewClearing runs after the waiting requests have been packed.
func (p *planner) reviewClearing(unplaced []batch) clearingEnd {
	s := shapeOf(p.clearing.request)
	switch {
	case p.creating[s] > 0:
		return clearingGoesOn
	case !slices.ContainsFunc(unplaced, func(b batch) bool { return b.shape == s }):
		return clearingNeedless
	case p.clearing.settled > 0 && p.total >= p.policy.MaxNodes:
		return clearingFutile
	}
	return clearingGoesOn
}

// makeWay stops idle nodes, those of the floor too, for the largest of the requests that they block.
func (p *planner) makeWay(unplaced []batch) {
	if p.blind || p.frozen || p.startsLeft() <= 0 {
		return
	}
	for _, requests := range unplaced {
		victims, hosts := p.victimsForRoom(requests)
		if victims == nil {
			victims = p.victimsForPlaces(requests)
		}
		if victims == nil {
			continue
		}
		p.clear = &clearing{request: requests.Request, hosts: hosts, beganAt: p.now}
		for _, b := range victims {
			p.clear.nodes = append(p.clear.nodes, b.ID)
			p.dismiss(b.member, departure{why: "it is idle, and in the way of a request for " + requests.String()})
		}
		p.bins = slices.DeleteFunc(p.bins, func(b *bin) bool { return slices.Contains(victims, b) })
		return
	}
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

// leaving reports whether a node that matches is being stopped. Its end may be all that a request needs.
func (p *planner) leaving(matches func(*member) bool) bool {
	for i := range p.members {
		m := &p.members[i]
		if m.State != Unknown && (m.leaving || p.dismissed[m.ID]) && matches(m) {
			return true
		}
	}
	return false
}

// refused reports whether the Factory's last word on the shape is that it has no room, and is
// worth acting on: it is recent, or MaxNodes leaves no way to ask again.
func (p *planner) refused(s shape) bool {
	setback := p.setbacks[s]
	recent := p.now.Before(setback.until) || setback.at > p.lastStep
	return setback.full && p.creating[s] == 0 && (recent || p.total >= p.policy.MaxNodes)
}

// victimsForRoom picks a host for each of the requests, if the Factory has refused them.
func (p *planner) victimsForRoom(requests batch) (victims []*bin, hosts []string) {
	if !p.refused(requests.shape) {
		return nil, nil
	}
	byHost := map[string][]*bin{}
	for _, b := range p.idle() {
		byHost[b.Host] = append(byHost[b.Host], b)
	}
	for host, idle := range byHost {
		byHost[host] = p.victimsOn(host, idle, requests)
	}
	maps.DeleteFunc(byHost, func(_ string, nodes []*bin) bool { return len(nodes) == 0 })
	hosts = slices.SortedFunc(maps.Keys(byHost), func(a, b string) int {
		return cmp.Or(cmp.Compare(len(byHost[a]), len(byHost[b])), cmp.Compare(a, b))
	})
	hosts = hosts[:min(len(hosts), requests.count, p.policy.MaxStarting)]
	for _, host := range hosts {
		victims = append(victims, byHost[host]...)
	}
	return victims, hosts
}

// victimsOn returns those of a host's idle nodes that must go, or none if that would not help.
func (p *planner) victimsOn(host string, idle []*bin, requests batch) []*bin {
	if p.leaving(func(m *member) bool { return m.Host == host }) {
		return nil
	}
	victims := idle
	if judge := p.setbacks[requests.shape].judge; judge != nil {
		victims = fewestToFit(judge, idle)
	} else if !mayRunOn(requests.Request, idle[0].Node) {
		return nil
	}
	var remaining holding
	for i := range p.members {
		m := &p.members[i]
		if m.Host == host && !slices.ContainsFunc(victims, func(b *bin) bool { return b.member == m }) {
			remaining.add(m.Resources)
		}
	}
	if p.futilities[requests.shape].rulesOut(host, remaining, p.now) {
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
	if p.total < p.policy.MaxNodes || p.creating[requests.shape] > 0 || p.leaving(func(*member) bool { return true }) {
		return nil
	}
	// The place of a request that has just failed has usually gone to the floor since. Taking
	// it back at once would only repeat the failure.
	setback, troubled := p.setbacks[requests.shape]
	rested := (setback.full || setback.faulty) && p.now.Sub(setback.until) >= min(p.policy.IdleTimeout, leastRest*p.policy.Backoff)
	if (troubled && !rested) || p.now.Before(p.futilities[requests.shape].until) {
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
