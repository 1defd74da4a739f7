package sshpool

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/pool/pool/elastic"
)

// WaitAll waits for the nodes that [Pool.CurrentWork] finds, and logs a warning if any of
// those that it leaves out have failed. If a host was silent the error holds an [*elastic.PartialError].
func (p *Pool) WaitAll(ctx context.Context, filter Filter) ([]elastic.Node, error) {
	current, earlier, partial := p.CurrentWork(ctx, filter)
	for _, node := range earlier {
		if node.Failed() {
			p.fleet.Log.WarnContext(ctx, "a node that failed earlier is left out of the wait", "node", node.ID)
		}
	}
	ended, err := p.Wait(ctx, idsOf(current)...)
	return ended, errors.Join(partial, err)
}

// CurrentWork parts the nodes of this Pool's owner and account that pass the filter, live or
// ended, into the current work and what came earlier. The current work is the starts that still
// have a live node, or else the latest start, and any node that ended after those began. So a
// node that failed early is current, and last week's is not. The nodes of jobs are in neither.
//
// With [Filter.Since], the current work is the starts that still have a live node, and any node
// that ended after those began or after that time. The error is as for [Pool.Nodes].
func (p *Pool) CurrentWork(ctx context.Context, filter Filter) (current, earlier []elastic.Node, err error) {
	since := filter.Since
	filter.Mine, filter.Ended, filter.Usage, filter.Since = true, true, false, time.Time{}
	nodes, err := p.Nodes(ctx, filter)
	nodes = slices.DeleteFunc(nodes, func(n elastic.Node) bool { return n.Job != "" })
	current, earlier = splitCurrent(withoutRetried(nodes), since)
	return current, earlier, err
}

func idsOf(nodes []elastic.Node) []elastic.NodeID {
	ids := make([]elastic.NodeID, len(nodes))
	for i, node := range nodes {
		ids[i] = node.ID
	}
	return ids
}

// splitCurrent picks, from live and ended nodes, those that a wait would have covered had it
// been called as the current work began. Nodes of other batches count if they ended after that,
// which is what joins the separate starts of a shell loop, and leaves out the starts that were over by then.
func splitCurrent(nodes []elastic.Node, since time.Time) (current, earlier []elastic.Node) {
	began := map[string]time.Time{}
	going := map[string]bool{}
	for _, n := range nodes {
		batch := batchOf(n)
		if first, ok := began[batch]; !ok || n.Started.Before(first) {
			began[batch] = n.Started
		}
		if n.State != elastic.Exited {
			going[batch] = true
		}
	}
	if len(going) == 0 && len(nodes) > 0 && since.IsZero() {
		latest := slices.MaxFunc(nodes, func(a, b elastic.Node) int { return began[batchOf(a)].Compare(began[batchOf(b)]) })
		going[batchOf(latest)] = true
	}
	for batch := range going {
		if since.IsZero() || began[batch].Before(since) {
			since = began[batch]
		}
	}
	for _, n := range nodes {
		if going[batchOf(n)] || (n.Ended != nil && n.Ended.After(since)) {
			current = append(current, n)
		} else {
			earlier = append(earlier, n)
		}
	}
	return current, earlier
}

func batchOf(n elastic.Node) string { return cmp.Or(n.Batch, string(n.ID)) }

// withoutRetried drops the nodes that failed to start and were replaced on another host:
// their start did not fail.
func withoutRetried(nodes []elastic.Node) []elastic.Node {
	type place struct {
		batch, worker string
		ordinal       int
	}
	placeOf := func(n elastic.Node) place { return place{batchOf(n), n.Worker, *cmp.Or(n.Ordinal, new(-1))} }
	filled := map[place]bool{}
	for _, n := range nodes {
		filled[placeOf(n)] = filled[placeOf(n)] || n.Cause != elastic.CauseStart
	}
	return slices.DeleteFunc(slices.Clone(nodes), func(n elastic.Node) bool { return n.Cause == elastic.CauseStart && filled[placeOf(n)] })
}
