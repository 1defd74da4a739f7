package elastic

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

// situation brings the roster up to date with the queue's answer, nil if it gave none, and
// copies out what decide needs.
func (r *roster) situation(demand *Demand) situation {
	s := situation{
		now:        time.Now(),
		policy:     r.policy,
		blind:      demand == nil,
		starts:     r.starts,
		rangeCPU:   r.rangeCPU,
		setbacks:   r.setbacks,
		lastStep:   r.lastStep,
		clearings:  r.clearings,
		futility:   r.futility,
		starvation: r.starvation,
	}
	r.lastStep = r.tick()
	for _, e := range r.counted() {
		r.resolveLostCreate(e)
		if demand != nil {
			r.noteLoad(e, *demand, s.now)
		} else {
			e.absentSince = s.now
		}
		s.members = append(s.members, e.member)
	}
	for _, c := range r.creates {
		s.members = append(s.members, c.member)
	}
	if demand != nil {
		r.unlisted = r.hidden(demand.Joined)
		s.waiting, s.minNodes, s.members = demand.Waiting, demand.MinNodes, append(s.members, r.unlisted...)
		r.prune(demand.Joined, s.now)
	}
	r.followClearings(s.members, s.now)
	return s
}

// counted lists the nodes, the oldest first, but for those that a Create stands for.
func (r *roster) counted() (counted []*entry) {
	for e := range maps.Values(r.nodes) {
		if e.order != nil || !r.mayBeCreating(e) {
			counted = append(counted, e)
		}
	}
	slices.SortFunc(counted, func(a, b *entry) int { return cmp.Compare(a.seq, b.seq) })
	return counted
}

// resolveLostCreate takes a node that nobody has claimed for that of a Create whose outcome was unknown.
func (r *roster) resolveLostCreate(e *entry) {
	at := slices.IndexFunc(r.creates, func(c *entry) bool { return c.State == Unknown && c.seq < e.seq })
	if e.order == nil && at >= 0 {
		e.order = r.creates[at].order
		r.forget(r.creates[at])
	}
}

func (r *roster) noteLoad(e *entry, demand Demand, now time.Time) {
	load, joined := demand.Joined[e.ID]
	if joined = joined || (demand.Anonymous && e.State == Running); joined {
		e.absentSince = now
	}
	if !e.joined {
		e.idleSince = now
	}
	e.begun = growth(e.load.freeOf(e.Resources), load.freeOf(e.Resources))
	if e.joined, e.load = joined, load; load.Busy {
		load.LastBusy = now
	}
	if load.LastBusy.After(e.busyAt) {
		e.busyAt = load.LastBusy
	}
	if e.busyAt.After(e.idleSince) {
		e.idleSince = e.busyAt
	}
	if e.order == nil || !joined || (e.busyAt.IsZero() && now.Sub(e.createdAt) < youth) {
		return
	}
	// A node that was started after a failure, and works, ends the back-off.
	if key := shapeOf(e.order.reason); r.setbacks[key].at < e.seq {
		delete(r.setbacks, key)
	}
}

// hidden are the nodes that the queue knows and a partial list does not: those of an earlier
// master, on hosts that this one has not heard from.
func (r *roster) hidden(joined map[NodeID]Load) (members []member) {
	if len(r.silent) == 0 {
		return nil
	}
	for _, id := range slices.Sorted(maps.Keys(joined)) {
		if _, ended := r.ended[id]; r.nodes[id] == nil && !ended {
			members = append(members, member{Node: Node{ID: id, State: Unknown}, joined: true, load: joined[id]})
		}
	}
	return members
}

func (r *roster) prune(joined map[NodeID]Load, now time.Time) {
	maps.DeleteFunc(r.setbacks, func(_ shape, s setback) bool { return now.Sub(s.until) > forgetAfter })
	if now.Sub(r.futility.until) > forgetAfter {
		r.futility = futility{}
	}
	maps.DeleteFunc(r.ended, func(id NodeID, end ending) bool {
		_, lingers := joined[id]
		return !lingers && now.Sub(end.at) > forgetAfter
	})
	r.creates = slices.DeleteFunc(r.creates, func(c *entry) bool { return c.writtenOff(now) })
}
