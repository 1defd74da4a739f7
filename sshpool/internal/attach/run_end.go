package attach

import (
	"cmp"
	"context"
	"slices"

	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/wire"
	"github.com/pool/pool/sshpool/internal/fleet"
)

// ending is what a run has heard of the ends of its nodes.
type ending struct {
	nodes []fleet.Node
	// followersLeft counts the live nodes other than the leader.
	followersLeft int
	// firstFailed is the token of the node whose failure is the run's, if there is one.
	firstFailed string
	// failure is why the run itself cannot go on.
	failure error
	// stopping is set once the other nodes have been told to stop.
	stopping bool
}

// awaitEnds returns the nodes once all have ended, and their output has been passed on. When ctx
// ends it stops them, and waits on under the lasting context.
func (r *run) awaitEnds(ctx, lasting context.Context, nodes []fleet.Node) ([]fleet.Node, error) {
	ends, stopWaiting := fleet.Await(lasting, nodes, wire.Ended, untilExpired)
	defer stopWaiting()
	e := ending{nodes: slices.Clone(nodes), followersLeft: len(withoutLeader(nodes))}
	cancelled := ctx.Done()
	for heard := 0; heard < len(nodes); {
		var reason string
		select {
		case end := <-ends:
			heard++
			e.failure = cmp.Or(e.failure, end.Err)
			if end.Err == nil {
				reason = e.note(end.Index, end.Node)
			}
		case <-cancelled:
			e.failure = context.Cause(ctx)
		}
		if e.failure != nil {
			reason = "its run was called off"
		}
		if reason == "" || e.stopping {
			continue
		}
		e.stopping, cancelled = true, nil
		live := fleet.Where(e.nodes, func(n fleet.Node) bool { return n.End == nil })
		if err := stop(lasting, live, reason); err != nil {
			return e.nodes, fleet.Join(e.failure, err)
		}
	}
	if e.failure != nil {
		r.awaitReadersBriefly()
		return e.ordered(), e.failure
	}
	r.awaitReaders(ctx)
	return e.ordered(), context.Cause(ctx)
}

// note takes in the end of a node, and says why the others must stop, if they must.
func (e *ending) note(at int, node fleet.Node) (reason string) {
	e.nodes[at] = node
	if !node.Leads {
		e.followersLeft--
	}
	// A leader that the run has stopped is no failure of the run's. A member is, as it was cut short.
	if node.Failed() && e.firstFailed == "" && (!node.Leads || !e.stopping) {
		e.firstFailed = node.Token
	}
	switch {
	case node.Failed():
		return string(node.ID()) + " of its gang failed"
	case node.End.Cause == record.CauseStop:
		// It has not failed, but the others would wait for it in vain.
		return string(node.ID()) + " of its gang was stopped"
	case e.followersLeft == 0:
		return "its followers have ended"
	}
	return ""
}

// ordered puts the first failure first, and else the leader last.
func (e *ending) ordered() []fleet.Node {
	nodes := slices.Clone(e.nodes)
	if at := slices.IndexFunc(nodes, func(n fleet.Node) bool { return n.Token == e.firstFailed }); at >= 0 {
		return slices.Insert(slices.Delete(nodes, at, at+1), 0, e.nodes[at])
	}
	if nodes[0].Leads {
		return append(nodes[1:], nodes[0])
	}
	return nodes
}
