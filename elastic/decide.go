package elastic

import (
	"cmp"
	"math"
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
	// lastStep is when the previous decision was made.
	lastStep tick
	// clearings are the idle nodes that are making way, one for a shape at most.
	clearings []*clearing
	futility  futility
	// starvation is of use only if canCordon is set: the queue is a Cordoner.
	starvation starvation
	canCordon  bool
}

// plan is what to do about a situation.
type plan struct {
	start  []order
	stop   []departure
	cordon []departure
	// needed nodes have their idle time reset.
	needed []NodeID
	// spare nodes are beyond the number that the queue counts.
	spare []NodeID
	// reject holds requests that make no sense.
	reject []Request
	// ongoing are the clearings that go on, and those that begin with this plan's stops.
	// placeless are those that end because MaxNodes still leaves their owner no place.
	ongoing, placeless []*clearing
	// exhausted is set when a node is wanted, none is left, and MaxStarts allows no more.
	exhausted bool
	// starved is the next situation's starvation.
	starved starvation
	// waits are for Status.
	waits []Wait
}

// departure is a node that is to go.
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
	creating  map[shape]int
	dismissed map[NodeID]bool
	placed    map[shape]placed
}

// decide is pure: it reads no clock and changes nothing.
func decide(s situation) plan {
	p := &planner{situation: s, creating: map[shape]int{}, dismissed: map[NodeID]bool{}, placed: map[shape]placed{}}
	p.sortOut()
	p.shedExcess()
	waiting := largestFirst(p.waiting)
	p.noteDelays(waiting)
	unplaced := p.packAll(slices.Clone(waiting))
	p.reviewClearings(unplaced)
	p.emptyForStarved(unplaced)
	p.makeWay(unplaced)
	p.outgrow(unplaced)
	p.noteSpare()
	p.fillFloor()
	p.releaseIdle()
	p.explain(waiting)
	return p.plan
}

// sortOut counts the members, and parts those that stay from those that go whatever the demand.
func (p *planner) sortOut() {
	for i := range p.members {
		m := &p.members[i]
		if m.writtenOff(p.now) {
			continue
		}
		p.total++
		if m.arriving() {
			p.arriving++
		}
		if m.ID == "" && m.State == Starting {
			p.creating[shapeOf(m.order.reason)]++
		}
		switch why := m.mustMove(); {
		case m.retired && m.State != Unknown:
			p.dismiss(m, departure{why: "it was retired"})
		case m.going() || p.starvation.emptying.holds(m):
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
		running++
		if running > p.policy.MaxNodes {
			p.moveOut(b.member, "there are too many nodes")
		}
		return running > p.policy.MaxNodes
	})
}

func (p *planner) moveOut(m *member, why string) {
	if !m.joined || !m.load.Busy {
		p.dismiss(m, departure{why: why})
	} else if !m.cordoned {
		p.askToCordon(m, why)
	}
}

func (p *planner) askToCordon(m *member, why string) {
	if p.callable(m) && !slices.ContainsFunc(p.cordon, func(d departure) bool { return d.id == m.ID }) {
		p.cordon = append(p.cordon, departure{id: m.ID, why: why})
	}
}

func (p *planner) dismiss(m *member, d departure) {
	if p.callable(m) {
		d.id = m.ID
		p.stop = append(p.stop, d)
		p.dismissed[m.ID] = true
	}
}

func (p *planner) callable(m *member) bool { return !m.inCall && !p.now.Before(m.retryAt) }

// packAll returns the requests that are left without a node, the largest first. Those that have
// failed before come last, in turn: many of them would otherwise keep every start to themselves.
func (p *planner) packAll(batches []batch) (unplaced []batch) {
	var retries []*batch
	for i := range batches {
		requests := &batches[i]
		requests.count = p.pack(*requests)
		setback := p.setbacks[requests.shape]
		if setback.probing && p.now.Sub(setback.until) < longestBackoff*p.policy.Backoff {
			retries = append(retries, requests)
		} else {
			requests.count = p.startFor(*requests)
		}
	}
	slices.SortStableFunc(retries, func(a, b *batch) int { return cmp.Compare(p.setbacks[a.shape].at, p.setbacks[b.shape].at) })
	for _, requests := range retries {
		requests.count = p.startFor(*requests)
	}
	return slices.DeleteFunc(batches, func(b batch) bool { return b.count == 0 })
}

// pack is first fit, and returns how many of the requests are left without a node. They hold up
// nothing smaller.
func (p *planner) pack(requests batch) int {
	if requests.malformed() != nil {
		if !p.now.Before(p.setbacks[requests.shape].until) {
			p.reject = append(p.reject, requests.Request)
		}
		return 0
	}
	left := requests.count
	for _, b := range p.bins {
		left = p.put(b, requests, left)
		if left == 0 {
			return 0
		}
	}
	return left
}

// startFor plans new nodes, and returns how many of the requests are still left without one.
func (p *planner) startFor(requests batch) int {
	left := requests.count
	// A refusal that has just come is for makeWay to answer, however short the back-off.
	if p.refused(requests.shape) && p.setbacks[requests.shape].at > p.lastStep {
		return left
	}
	for left > 0 {
		b := p.open(order{reason: requests.Request}, left)
		if b == nil {
			break
		}
		left = p.put(b, requests, left)
	}
	return left
}

func (p *planner) startsLeft() int { return p.policy.MaxStarts - p.starts - len(p.start) }

// open plans a new node for that many requests like the order's reason, or returns nil if they
// may not have one now.
func (p *planner) open(o order, waiting int) *bin {
	o = p.sized(o)
	if obstacle := p.obstacle(o); obstacle != "" {
		p.exhausted = obstacle == WaitMaxStarts && p.total == 0
		return nil
	}
	s := shapeOf(o.reason)
	o.expected = expectedOf(o.ask, p.rangeCPU)
	o.probe = p.setbacks[s].probing
	if p.policy.MaxNodes != math.MaxInt {
		o.sharing = o.slots(o.expected, waiting)
	}
	b := binOf(&member{Node: Node{State: Starting, Resources: o.expected}, order: &o})
	p.start, p.bins = append(p.start, o), append(p.bins, b)
	p.total, p.arriving = p.total+1, p.arriving+1
	p.creating[s]++
	return b
}

func (p *planner) sized(o order) order {
	o.ask = o.reason.grownTo(p.policy.NodeSize)
	return o
}

// obstacle is what forbids the start now, or nothing.
func (p *planner) obstacle(o order) WaitReason {
	s := shapeOf(o.reason)
	setback := p.setbacks[s]
	switch {
	case p.startsLeft() <= 0:
		return WaitMaxStarts
	case p.frozen:
		return WaitAdoption
	case p.now.Before(setback.until) || (setback.probing && p.creating[s] > 0):
		return setback.reason()
	case p.heldBack(o):
		return WaitMakingWay
	case p.total >= p.policy.MaxNodes:
		return WaitMaxNodes
	case p.arriving >= p.policy.MaxStarting:
		return WaitMaxStarting
	}
	return ""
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
