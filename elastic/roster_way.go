package elastic

import (
	"maps"
	"slices"
	"time"
)

// The rest after a futile clearing, in units of Policy.Backoff. It doubles from the least to the most.
const (
	leastRest = 10
	mostRest  = 300
)

// futility is the recent clearings that gave one shape of request no node. It keeps the floor from
// stopping and starting for a request that is blocked by something else.
type futility struct {
	trials []trial
	// until ends the rest, after which all is worth another try: other people's nodes end unseen.
	until time.Time
	rest  time.Duration
}

// trial is a host on which the request did not fit beside what was left of the Scaler's nodes.
type trial struct {
	host   string
	beside holding
	at     tick
}

// holding is what some nodes hold together.
type holding struct {
	cpu, gpu        int
	memory, scratch Bytes
}

func (h *holding) add(r Resources) {
	h.cpu += r.CPU
	h.gpu += len(r.GPUs)
	h.memory += r.Memory
	h.scratch += r.Scratch
}

func (h holding) covers(other holding) bool {
	return h.cpu >= other.cpu && h.gpu >= other.gpu && h.memory >= other.memory && h.scratch >= other.scratch
}

// rulesOut reports whether the request has failed on the host with at least as much room.
func (f futility) rulesOut(host string, beside holding, now time.Time) bool {
	return now.Before(f.until) && slices.ContainsFunc(f.trials, func(t trial) bool { return t.host == host && beside.covers(t.beside) })
}

// followClearing notes when the clearing's nodes have ended or been kept, and when it has settled.
func (r *roster) followClearing(members []member, now time.Time) {
	c := r.clearing
	if c == nil || c.settled > 0 {
		return
	}
	if c.emptiedAt.IsZero() {
		if slices.ContainsFunc(members, func(m member) bool { return m.leaving && slices.Contains(c.nodes, m.ID) }) {
			return
		}
		c.emptiedAt = now
	}
	if !slices.ContainsFunc(members, func(m member) bool { return m.arriving() && m.order != nil && m.order.floor }) {
		c.settled = r.tick()
		r.roomMayHaveFreed()
	}
}

// planned takes in what a plan has decided about clearings.
func (r *roster) planned(p plan) {
	switch p.clearingEnd {
	case clearingGoesOn:
	case clearingNeedless:
		r.clearing = nil
	case clearingFutile:
		r.clearedInVain()
	}
	if p.clear != nil {
		r.clearing = p.clear
	}
}

// startedFor ends the clearing that a new node was waiting for, and forgets the trials that
// the node may have spoiled by taking their room.
func (r *roster) startedFor(create *entry, host string) {
	key := shapeOf(create.order.reason)
	if r.clearing != nil && shapeOf(r.clearing.request) == key {
		r.clearing = nil
	}
	delete(r.futilities, key)
	for other, f := range r.futilities {
		f.trials = slices.DeleteFunc(f.trials, func(t trial) bool { return t.host == host && t.at > create.seq })
		r.futilities[other] = f
	}
}

// failedFor ends the clearing if the Create was its request's try in the freed room.
func (r *roster) failedFor(create *entry) {
	c := r.clearing
	if c != nil && c.settled > 0 && c.settled < create.seq && shapeOf(c.request) == shapeOf(create.order.reason) {
		r.clearedInVain()
	}
}

func (r *roster) clearedInVain() {
	c, now := r.clearing, time.Now()
	r.clearing = nil
	key := shapeOf(c.request)
	f := r.futilities[key]
	if !now.Before(f.until) {
		rest := min(max(2*f.rest, leastRest*r.policy.Backoff), mostRest*r.policy.Backoff)
		f = futility{until: now.Add(rest), rest: rest}
	}
	for _, host := range c.hosts {
		t := trial{host: host, at: r.tick()}
		for e := range maps.Values(r.nodes) {
			// A node that stayed although it looks idle would be picked again at once if it counted.
			stayed := slices.Contains(c.nodes, e.ID) && !e.load.Busy
			if e.Host == host && !stayed {
				t.beside.add(e.Resources)
			}
		}
		f.trials = append(f.trials, t)
	}
	r.futilities[key] = f
}

// roomMayHaveFreed has the requests that lacked room tried again at once.
func (r *roster) roomMayHaveFreed() {
	maps.DeleteFunc(r.setbacks, func(_ shape, s setback) bool { return s.full })
}
