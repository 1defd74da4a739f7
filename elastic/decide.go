package elastic

import (
	"cmp"
	"slices"
	"time"
)

// situation is all that a decision rests on.
type situation struct {
	now time.Time
	// policy has its defaults filled in.
	policy  Policy
	members []member
	// waiting and minNodes are the queue's. blind is set when it did not answer.
	waiting  []Request
	minNodes int
	blind    bool
	// frozen forbids starts.
	frozen bool
	// starts counts toward MaxStarts. rangeCPU is what the latest CPU range was granted, or 0.
	starts, rangeCPU int
	setbacks         map[shape]setback
}

// plan is what to do about a situation.
type plan struct {
	start  []order
	stop   []departure
	cordon []NodeID
	// needed nodes have their idle time reset.
	needed []NodeID
	// exhausted is set when a node is wanted, none is left, and MaxStarts allows no more.
	exhausted bool
}

// departure is a node to retire and shut down.
type departure struct {
	id  NodeID
	why string
	// fault is set when the node's end counts against its request.
	fault bool
}

// planner is the scratch space of one decision.
type planner struct {
	situation
	plan
	// bins are the members that stay, in the order in which to fill them.
	bins            []*bin
	total, arriving int
	// creating counts the Creates under way and planned.
	creating map[shape]int
	// crowded is set when only MaxNodes keeps a request from its node.
	crowded bool
}

// decide is pure: it reads no clock and changes nothing.
func decide(s situation) plan {
	p := &planner{situation: s, creating: map[shape]int{}}
	p.sortOut()
	p.shedExcess()
	for _, b := range largestFirst(s.waiting) {
		p.pack(b)
	}
	floor := min(max(s.policy.MinNodes, s.minNodes), s.policy.MaxNodes)
	for len(p.bins) < floor {
		if p.open(Request{}) == nil {
			break
		}
	}
	if p.crowded {
		// Idle nodes of the wrong kind would otherwise hold every place for good.
		floor = min(floor, s.policy.MaxNodes-1)
	}
	p.releaseIdle(floor)
	return p.plan
}

// sortOut counts the members, and parts those that stay from those that go whatever the demand.
func (p *planner) sortOut() {
	for i := range p.members {
		m := &p.members[i]
		if m.writtenOff(p.now) {
			continue
		}
		if p.total++; m.arriving() {
			p.arriving++
		}
		if m.ID == "" && m.State == Starting {
			p.creating[shapeOf(m.order.reason)]++
		}
		switch why := m.mustMove(); {
		case m.retired && m.State != Unknown:
			p.dismiss(m, departure{why: "it was retired"})
		case m.going():
		case p.blind:
			p.bins = append(p.bins, binOf(m))
		case why != "":
			p.moveOut(m, why)
		case m.State == Running && !m.joined && p.now.Sub(m.absentSince) >= p.policy.JoinTimeout:
			p.dismiss(m, departure{why: "it has not joined the queue in " + p.policy.JoinTimeout.String(), fault: true})
		default:
			p.bins = append(p.bins, binOf(m))
		}
	}
	slices.SortFunc(p.bins, preferred)
}

// shedExcess deals with more nodes than MaxNodes, as an adoption can bring.
func (p *planner) shedExcess() {
	running := 0
	p.bins = slices.DeleteFunc(p.bins, func(b *bin) bool {
		if b.State != Running || p.blind {
			return false
		}
		if running++; running > p.policy.MaxNodes {
			p.moveOut(b.member, "there are too many nodes")
		}
		return running > p.policy.MaxNodes
	})
}

func (p *planner) moveOut(m *member, why string) {
	if !m.joined || !m.load.Busy {
		p.dismiss(m, departure{why: why})
	} else if !m.cordoned && p.callable(m) {
		p.cordon = append(p.cordon, m.ID)
	}
}

func (p *planner) dismiss(m *member, d departure) {
	if d.id = m.ID; p.callable(m) {
		p.stop = append(p.stop, d)
	}
}

func (p *planner) callable(m *member) bool { return !m.inCall && !p.now.Before(m.retryAt) }

// pack is first fit. What cannot get a node now is passed over, and holds up nothing smaller.
func (p *planner) pack(requests batch) {
	left := requests.count
	for _, b := range p.bins {
		if left = b.take(requests.Request, left); left == 0 {
			return
		}
	}
	for left > 0 {
		b := p.open(requests.Request)
		if b == nil {
			return
		}
		left = b.take(requests.Request, left)
	}
}

// open plans a new node for the request, or returns nil if it may not have one now.
func (p *planner) open(req Request) *bin {
	s := shapeOf(req)
	setback, troubled := p.setbacks[s]
	switch {
	case p.starts+len(p.start) >= p.policy.MaxStarts:
		p.exhausted = p.total == 0
		return nil
	case p.frozen || p.now.Before(setback.until) || (setback.probing && p.creating[s] > 0):
		return nil
	case p.total >= p.policy.MaxNodes:
		// A request that found no room gets its next try only after an idle time, or the floor would flap.
		p.crowded = p.crowded || !troubled || (setback.full && p.now.Sub(setback.until) >= p.policy.IdleTimeout)
		return nil
	case p.arriving >= p.policy.MaxStarting:
		return nil
	}
	o := order{reason: req, ask: req.grownTo(p.policy.NodeSize)}
	o.expected = expectedOf(o.ask, p.rangeCPU)
	b := binOf(&member{Node: Node{State: Starting, Resources: o.expected}, order: &o})
	p.start, p.bins = append(p.start, o), append(p.bins, b)
	p.total, p.arriving = p.total+1, p.arriving+1
	p.creating[s]++
	return b
}

// expectedOf takes a CPU range to get what the last one did, and the first to get its most:
// too low a guess would take much of a lab for a few tasks.
func expectedOf(ask Request, rangeCPU int) Resources {
	const mostGPUs = 1 << 10 // Only their number matters, and a request may name any.
	return Resources{
		CPU:    max(min(cmp.Or(rangeCPU, ask.MaxCPU), ask.MaxCPU), ask.CPU, 1),
		Memory: ask.Memory, Scratch: ask.Scratch, GPUs: make([]string, min(max(ask.GPU, 0), mostGPUs)),
	}
}

// releaseIdle keeps the floor with nodes that have joined, never with one that may yet fail to.
func (p *planner) releaseIdle(floor int) {
	present := slices.DeleteFunc(slices.Clone(p.bins), func(b *bin) bool { return !b.joined || b.State != Running })
	for _, b := range present {
		if b.used {
			floor--
		}
	}
	for _, b := range present {
		switch {
		case b.used || p.blind:
			p.needed = append(p.needed, b.ID)
		case floor > 0:
			floor--
			p.needed = append(p.needed, b.ID)
		case p.now.Sub(b.idleSince) >= p.policy.IdleTimeout:
			p.dismiss(b.member, departure{why: "it is idle"})
		}
	}
}
