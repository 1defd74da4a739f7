package fleet

import (
	"cmp"
	"context"
	"slices"

	"github.com/pool/pool/sshpool/internal/agent/record"
)

// ending is what a run has heard of the ends of its nodes.
type ending struct {
	nodes []Node
	// firstFailed is the token of the node whose failure is the run's, if there is one.
	firstFailed string
	// failure is why the run itself cannot go on.
	failure error
	// stopping is set once the other nodes have been told to stop.
	stopping bool
}

// await returns the nodes once all have ended, and their output has been passed on.
func (r *run) await(ctx, reading context.Context, nodes []Node) ([]Node, error) {
	type result struct {
		at   int
		node Node
		err  error
	}
	results := make(chan result, len(nodes))
	waiting, giveUp := context.WithCancel(reading)
	defer giveUp()
	for i, node := range nodes {
		r.helpers.Go(func() {
			ended, err := r.fleet.awaitEnd(waiting, node.Target(), outage(node))
			results <- result{i, ended, err}
		})
	}
	e := ending{nodes: slices.Clone(nodes)}
	cancelled := ctx.Done()
	for heard := 0; heard < len(nodes); {
		var reason string
		select {
		case got := <-results:
			heard++
			e.failure = cmp.Or(e.failure, got.err)
			if got.err == nil {
				reason = e.note(got.at, got.node)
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
		if err := r.stop(reading, e.live(), reason); err != nil {
			return e.nodes, Join(e.failure, err)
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
func (e *ending) note(at int, node Node) (reason string) {
	e.nodes[at] = node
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
	case !slices.ContainsFunc(e.nodes, func(n Node) bool { return n.End == nil && !n.Leads }):
		return "its followers have ended"
	}
	return ""
}

func (e *ending) live() (nodes []Node) {
	for _, node := range e.nodes {
		if node.End == nil {
			nodes = append(nodes, node)
		}
	}
	return nodes
}

// ordered puts the first failure first, and else the leader last.
func (e *ending) ordered() []Node {
	nodes := slices.Clone(e.nodes)
	if at := slices.IndexFunc(nodes, func(n Node) bool { return n.Token == e.firstFailed }); at >= 0 {
		return slices.Insert(slices.Delete(nodes, at, at+1), 0, e.nodes[at])
	}
	if nodes[0].Leads {
		return append(nodes[1:], nodes[0])
	}
	return nodes
}
