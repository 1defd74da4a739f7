package elastic

import (
	"errors"
	"math"
	"slices"
)

// stopgapTime is how long a node that found little room keeps a place that a larger one could use,
// in units of Policy.Backoff.
const stopgapTime = 300

// order is one node to create.
type order struct {
	// reason is the waiting request that it is for; ask is that grown to the policy's NodeSize.
	reason, ask Request
	// expected is the guess at its resources.
	expected Resources
	// sharing is how many requests like reason are meant to share the node. It is zero without
	// MaxNodes, when many small nodes do as well as one large one.
	sharing int
	// floor is set on a node that is for a minimum, and so has no request of its own.
	floor bool
	// probe is set if the last start for such a request failed.
	probe bool
	// stopgap is set once ask has been lowered for lack of room.
	stopgap bool
}

// slots is how many requests like the order's reason a node of that size holds, up to most.
func (o order) slots(size Resources, most int) int {
	empty := binOf(&member{Node: Node{Resources: size}, order: &o})
	return most - empty.take(o.reason, most)
}

// fallbacks lists what to ask for once the Factory has refused ask, the largest first. NodeSize
// lets requests share a node, and must not keep one waiting that would fit by itself.
func (o order) fallbacks(refusal error) (smaller []Request) {
	switch {
	case errors.Is(refusal, ErrUnsatisfiable):
		smaller = []Request{o.reason}
	case errors.Is(refusal, ErrNoCapacity) && !o.floor:
		// NodeSize's hosts and labels are no size: they only have to be waited for.
		one := o.reason
		one.Hosts, one.Labels = o.ask.Hosts, o.ask.Labels
		for n := o.sharing; n > 1; n /= 2 {
			smaller = append(smaller, one.times(n))
		}
		smaller = append(smaller, one)
	}
	return slices.DeleteFunc(smaller, o.ask.Equal)
}

// times is a request for one node that holds n of these.
func (r Request) times(n int) Request {
	r.CPU = n * max(r.CPU, 1)
	r.MaxCPU *= n
	r.GPU *= n
	r.Memory *= Bytes(n)
	r.Scratch *= Bytes(n)
	return r
}

// outgrow cordons the stopgaps of one task that hold places for which such tasks wait. Only their
// successors can show whether there is room for more now. A stopgap of several tasks stays: cordoned,
// it could stand all but empty behind one long task.
func (p *planner) outgrow(unplaced []batch) {
	if p.total < p.policy.MaxNodes || p.policy.MaxStarts != math.MaxInt {
		return
	}
	for _, b := range p.bins {
		o := b.order
		if o == nil || !o.stopgap || b.State != Running || !b.load.Busy || !p.callable(b.member) {
			continue
		}
		wanted := slices.ContainsFunc(unplaced, func(requests batch) bool { return requests.shape == shapeOf(o.reason) })
		if !wanted || p.now.Sub(b.createdAt) < stopgapTime*p.policy.Backoff {
			continue
		}
		full := expectedOf(o.reason.grownTo(p.policy.NodeSize), p.rangeCPU)
		if o.slots(b.Resources, 2) < o.slots(full, 2) {
			p.cordon = append(p.cordon, departure{id: b.ID, why: "a larger node could use its place"})
		}
	}
}
