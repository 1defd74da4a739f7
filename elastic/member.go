package elastic

import "time"

// noticeLag is how long a host may have been silent before its nodes show as Unknown.
const noticeLag = time.Minute

// member is a node with what the Scaler knows of it. A Create that has not returned is a member
// too, Starting and with no ID; if its outcome is lost, it is Unknown.
type member struct {
	Node
	// seq orders members by when the Scaler first knew of them.
	seq tick
	// order is nil for a node that this Run did not create.
	order *order
	// createdAt is when its Create returned or, until then, when that began.
	createdAt time.Time

	joined bool
	load   Load
	// begun is what tasks have taken of it since the Demand before. Its CPU is positive if any has.
	begun Resources
	// absentSince is when a running node last could have joined; idleSince when it was last needed.
	absentSince, idleSince time.Time
	// busyAt is when it last had work. lostAt is when it became Unknown.
	busyAt, lostAt time.Time
	// spareAt is when it was last beyond the number of nodes that the queue counts.
	spareAt time.Time

	cordoned, retired bool
	// whyLeaving is the reason for the latest attempt to cordon or retire it.
	whyLeaving string
	// inCall is set while the queue or the Factory is being called about it, and leaving
	// if that call is to stop it. A call that failed is not repeated before retryAt.
	inCall, leaving bool
	retryAt         time.Time
}

// writtenOff reports whether the node must have stopped itself by now.
func (m *member) writtenOff(now time.Time) bool {
	return m.State == Unknown && m.Expiry > 0 && now.Sub(m.lostAt) >= m.Expiry
}

// spareWhenLost reports whether an unknown node can be taken to have none of the queue's work.
func (m *member) spareWhenLost() bool {
	return m.State == Unknown && !m.load.Busy && !m.spareAt.IsZero() && m.lostAt.Sub(m.spareAt) < noticeLag
}

// oversized reports whether the node was asked to be larger than a node of the floor.
func (m *member) oversized(size Request) bool {
	if m.order == nil {
		return false
	}
	ask := m.order.ask
	return max(ask.CPU, ask.MaxCPU) > max(size.CPU, size.MaxCPU, 1) || ask.GPU > size.GPU ||
		ask.Memory > size.Memory || ask.Scratch > size.Scratch || (ask.Exclusive && !size.Exclusive)
}

// asked is what this Run asked of the Factory for the node, if anything.
func (m *member) asked() Request {
	if m.order == nil {
		return Request{}
	}
	return m.order.ask
}

// couldHold reports whether the request would fit on the node if that had no work.
func (m *member) couldHold(req Request) bool {
	return req.Fits(m.Resources) && req.suits(&m.Node, m.asked(), false)
}

func (m *member) atWork() bool { return m.State == Running && m.joined }

// movable reports whether the node's end would free room that a new node may have.
func (m *member) movable() bool { return m.State == Running && !m.going() && !m.Draining }

func (m *member) going() bool { return m.leaving || m.retired || m.State == Stopping }

func (m *member) arriving() bool {
	return m.State == Queued || m.State == Starting || (m.State == Running && !m.joined && !m.going())
}

// mustMove says why the node has to go whatever the demand, or nothing. Only inherited nodes
// count as outdated: were a worker's files to change all the time, each start would outdate the last.
func (m *member) mustMove() string {
	switch {
	case m.State != Running:
		return ""
	case m.Draining:
		return "its host is draining"
	case m.Outdated && m.order == nil:
		return "it runs an older worker"
	case m.cordoned:
		return "it was cordoned"
	}
	return ""
}
