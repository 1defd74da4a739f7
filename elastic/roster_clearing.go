package elastic

import (
	"errors"
	"maps"
	"slices"
	"time"
)

// followClearings notes when each clearing's nodes have ended or been kept, and when it has settled.
func (r *roster) followClearings(members []member, now time.Time) {
	floorStarting := slices.ContainsFunc(members, func(m member) bool { return m.arriving() && m.order != nil && m.order.floor })
	for _, c := range r.clearings {
		if c.settled > 0 || slices.ContainsFunc(members, func(m member) bool { return m.leaving && slices.Contains(c.nodes, m.ID) }) {
			continue
		}
		if c.emptiedAt.IsZero() {
			c.emptiedAt = now
		}
		if !floorStarting {
			c.settled = r.tick()
			r.roomMayHaveFreed()
		}
	}
}

// planned takes in what a plan has decided about clearings.
func (r *roster) planned(p plan) {
	r.clearings, r.starvation = p.ongoing, p.starved
	for _, c := range p.placeless {
		r.futility.add(c.owner, failure{trials: r.trialsOf(c), placeless: true}, time.Now(), r.policy.Backoff)
	}
}

// settledClearings are those whose room a Create that begins now would find free.
func (r *roster) settledClearings() (settled []*clearing) {
	for _, c := range r.clearings {
		if c.settled > 0 {
			settled = append(settled, c)
		}
	}
	return settled
}

// startedFor ends the clearing that a new node was waiting for.
func (r *roster) startedFor(create *entry, host string) {
	key := shapeOf(create.order.reason)
	r.clearings = slices.DeleteFunc(r.clearings, func(c *clearing) bool { return c.owner == key })
	delete(r.starvation.delays, key)
	r.futility.started(key, host, create.seq)
}

// failedFor notes that the room which the Create found cleared was of no use to it. A node of the
// floor proves nothing, as it does not settle for less than NodeSize.
func (r *roster) failedFor(create *entry, err error) {
	key, now := shapeOf(create.order.reason), time.Now()
	for _, c := range create.cleared {
		if create.order.floor || c.failed[key] || (key != c.owner && !errors.Is(err, ErrNoCapacity)) {
			continue
		}
		c.failed[key], c.failedAt = true, now
		r.futility.add(key, failure{trials: r.trialsOf(c)}, now, r.policy.Backoff)
	}
}

// trialsOf describes what is left on the clearing's hosts.
func (r *roster) trialsOf(c *clearing) (trials []trial) {
	for _, host := range c.hosts {
		t := trial{host: host, at: r.tick()}
		for _, e := range r.nodes {
			// A node that stayed although it looks idle would be picked again at once if it counted.
			stayed := slices.Contains(c.nodes, e.ID) && !e.load.Busy
			if e.Host == host && !stayed {
				t.beside.add(e.Resources)
			}
		}
		trials = append(trials, t)
	}
	return trials
}

// roomMayHaveFreed has the requests that lacked room tried again at once.
func (r *roster) roomMayHaveFreed() {
	maps.DeleteFunc(r.setbacks, func(_ shape, s setback) bool { return s.full })
}
