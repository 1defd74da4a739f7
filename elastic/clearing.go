package elastic

import (
	"math"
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

// clearing is idle nodes making way for requests of one shape, its owner. It lasts until the owner
// has been tried in the freed room. If that is in vain, the other waiting shapes are tried there
// too, so that they need no clearing of their own to learn the same.
type clearing struct {
	owner shape
	nodes []NodeID
	// hosts are those on which it makes room. There are none if it only frees places under MaxNodes.
	hosts   []string
	beganAt time.Time
	// floorGap is how many nodes the floor lacked when it began, its own nodes among them.
	// These are not started while it lasts, or the floor would take the room back.
	floorGap int
	// emptiedAt is zero while any of the nodes is being stopped.
	emptiedAt time.Time
	// settled is zero until the floor's starts have ended too. Only a refusal after that counts:
	// such a node may be in the way as well.
	settled tick
	// failed holds the shapes that got no node in the freed room, the latest of them at failedAt.
	failed   map[shape]bool
	failedAt time.Time
}

// guarded reports whether the room is still kept for the owner.
func (c *clearing) guarded(now time.Time) bool {
	if c.emptiedAt.IsZero() {
		return now.Sub(c.beganAt) < longestHold
	}
	return !c.failed[c.owner] && now.Sub(c.emptiedAt) < headStart
}

// heldBack reports whether a start could take cleared room too early, or from its owner.
func (p *planner) heldBack(o order) bool {
	s := shapeOf(o.reason)
	if p.refusedInClearing(s) {
		return true
	}
	if own := p.clearingOf(s); own != nil && !own.failed[s] {
		return own.emptiedAt.IsZero() && own.guarded(p.now)
	}
	return slices.ContainsFunc(p.clearings, func(c *clearing) bool { return c.guarded(p.now) && p.competes(o, c) })
}

// competes is false for a start that can take neither the clearing's room nor its place.
func (p *planner) competes(o order, c *clearing) bool {
	if len(o.ask.Hosts) == 0 || p.policy.MaxNodes != math.MaxInt {
		return true
	}
	return slices.ContainsFunc(o.ask.Hosts, func(host string) bool { return slices.Contains(c.hosts, host) })
}

// refusedInClearing reports whether the shape has found no room in its own clearing, which is not
// over yet. That refusal stands until then, so that the next clearing can follow before the floor starts.
func (p *planner) refusedInClearing(s shape) bool {
	own := p.clearingOf(s)
	return own != nil && own.failed[s] && p.setbacks[s].full
}

func (p *planner) clearingOf(s shape) *clearing {
	for _, c := range p.clearings {
		if c.owner == s {
			return c
		}
	}
	return nil
}

// reviewClearings ends those that have done their work. It runs after the waiting requests have been packed.
func (p *planner) reviewClearings(unplaced []batch) {
	for _, c := range p.clearings {
		switch {
		case c.failed[c.owner]:
			if p.othersAreBeingTried(c, unplaced) {
				p.ongoing = append(p.ongoing, c)
			}
		case p.creating[c.owner] > 0:
			p.ongoing = append(p.ongoing, c)
		case !slices.ContainsFunc(unplaced, func(b batch) bool { return b.shape == c.owner }):
			// The owner has found room on a node, or no longer waits.
		case c.settled > 0 && p.total >= p.policy.MaxNodes:
			p.placeless = append(p.placeless, c)
		default:
			p.ongoing = append(p.ongoing, c)
		}
	}
}

// othersAreBeingTried holds for as long as refusals follow each other closely. A Create that takes
// longer has most likely been placed.
func (p *planner) othersAreBeingTried(c *clearing, unplaced []batch) bool {
	if p.now.Sub(c.failedAt) >= headStart {
		return false
	}
	for s := range p.creating {
		if !c.failed[s] {
			return true
		}
	}
	return slices.ContainsFunc(unplaced, func(b batch) bool {
		return !c.failed[b.shape] && !p.now.Before(p.setbacks[b.shape].until)
	})
}
