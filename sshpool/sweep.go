package sshpool

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/pool/pool/elastic"
)

// WaitAll waits for the current work of this Pool's owner and account that passes the filter:
// the starts that still have a live node, or else the latest start, and any node that ended
// after those began. So a node that failed early is in the result, and last week's is not.
// If a host was silent the error holds an [*elastic.PartialError].
func (p *Pool) WaitAll(ctx context.Context, filter Filter) ([]elastic.Node, error) {
	filter.Mine, filter.Ended, filter.Usage = true, true, false
	nodes, partial := p.Nodes(ctx, filter)
	ended, err := p.Wait(ctx, idsOf(withoutRetried(latestSweep(nodes)))...)
	return ended, errors.Join(partial, err)
}

func idsOf(nodes []elastic.Node) []elastic.NodeID {
	ids := make([]elastic.NodeID, len(nodes))
	for i, node := range nodes {
		ids[i] = node.ID
	}
	return ids
}

// latestSweep picks, from live and ended nodes, those that a wait would have covered had it
// been called as the current work began. That work is every batch with a live node, or else
// the latest batch. Other nodes count if they ended after it began, which is what joins the
// separate starts of a shell loop, and leaves out the sweeps that were over by then.
func latestSweep(nodes []elastic.Node) []elastic.Node {
	if len(nodes) == 0 {
		return nil
	}
	began := map[string]time.Time{}
	current := map[string]bool{}
	for _, n := range nodes {
		batch := batchOf(n)
		if first, ok := began[batch]; !ok || n.Started.Before(first) {
			began[batch] = n.Started
		}
		if n.State != elastic.Exited {
			current[batch] = true
		}
	}
	if len(current) == 0 {
		latest := slices.MaxFunc(nodes, func(a, b elastic.Node) int { return began[batchOf(a)].Compare(began[batchOf(b)]) })
		current[batchOf(latest)] = true
	}

	var since time.Time
	for batch := range current {
		if since.IsZero() || began[batch].Before(since) {
			since = began[batch]
		}
	}
	return slices.DeleteFunc(slices.Clone(nodes), func(n elastic.Node) bool {
		return !current[batchOf(n)] && (n.Ended == nil || !n.Ended.After(since))
	})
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
