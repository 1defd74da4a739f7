package jobs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/wire"
	"github.com/pool/pool/sshpool/internal/fleet"
	"github.com/pool/pool/sshpool/internal/remote"
)

// checkGang ends a gang as one: it stops the others when a member has not succeeded, and notes the
// outcome when all have ended.
type checkGang struct {
	sweep *Sweep
	job   Part
	// shown counts the members whose claims the hosts show.
	shown int
}

func (s checkGang) key() (string, time.Duration) {
	return fmt.Sprint("check ", s.job.Nodes[0].Token, " ", s.shown, s.job.Stopping), 2 * time.Second
}

func (s checkGang) do(ctx context.Context, w *Watch) error {
	list, err := w.list(ctx, s.sweep)
	if err != nil {
		return err
	}
	// A member on a host that does not answer counts as live.
	outcomes := make([]wire.Outcome, len(s.job.Nodes))
	err = s.eachHost(outcomes, func(host *Host, ranks []int) error {
		var nodes []wire.AttemptNode
		for _, rank := range ranks {
			nodes = append(nodes, wire.AttemptNode{Token: s.job.Nodes[rank].Token, Index: list.Indexes[s.job.From]})
		}
		found, err := remote.Call(ctx, host.Host.Host, wire.Outcomes, nodes, wire.Poll+remote.TimeFor(len(nodes)))
		for i := range min(len(found), len(ranks)) {
			outcomes[ranks[i]] = found[i]
		}
		return err
	})
	outcome, rank := decisive(outcomes)
	switch {
	case !slices.ContainsFunc(outcomes, func(o wire.Outcome) bool { return o.Verdict == wire.Live }):
		return s.finish(ctx, w, outcomes, outcome, rank)
	case s.job.Stopping:
		return errors.Join(err, s.stopLive(ctx, outcomes, s.job.Grace, ""))
	case outcome.Verdict > wire.Succeeded:
		return errors.Join(err, s.stopLive(ctx, outcomes, wire.OwnGrace, wire.PeerEnded))
	}
	return err
}

// eachHost calls do at once for each answering host that has live members.
func (s checkGang) eachHost(outcomes []wire.Outcome, do func(host *Host, ranks []int) error) error {
	ranks := map[*Holding][]int{}
	for rank, node := range s.job.Nodes {
		if holding := s.sweep.holding(node.Holding); holding != nil && outcomes[rank].Verdict == wire.Live {
			ranks[holding] = append(ranks[holding], rank)
		}
	}
	return fleet.Join(fleet.Each(slices.Collect(maps.Keys(ranks)), func(_ int, h *Holding) error { return do(h.Host, ranks[h]) })...)
}

func (s checkGang) stopLive(ctx context.Context, outcomes []wire.Outcome, grace time.Duration, reason string) error {
	return s.eachHost(outcomes, func(host *Host, ranks []int) error {
		var refs []wire.Ref
		for _, rank := range ranks {
			refs = append(refs, wire.Ref{Token: s.job.Nodes[rank].Token})
		}
		return stopNodes(ctx, host, refs, grace, reason)
	})
}

// decisive picks the member whose end is the gang's: the highest verdict and, of equals, the first to end.
func decisive(outcomes []wire.Outcome) (outcome wire.Outcome, rank int) {
	var longest time.Duration
	for i, o := range outcomes {
		longest = max(longest, o.Took)
		if cmp.Or(cmp.Compare(o.Verdict, outcome.Verdict), cmp.Compare(outcome.Took, o.Took)) > 0 {
			outcome, rank = o, i
		}
	}
	outcome.Took = longest
	return outcome, rank
}

func (s checkGang) finish(ctx context.Context, w *Watch, outcomes []wire.Outcome, outcome wire.Outcome, rank int) error {
	run := s.job.Run
	run.Nodes = slices.Clone(run.Nodes)
	for i := range run.Nodes {
		run.Nodes[i].PID = outcomes[i].PID
	}
	cause := outcome.Reason
	if outcome.Verdict != wire.Succeeded {
		outcome.Reason = fmt.Sprintf("rank %d on %s: %s", rank, run.Nodes[rank].Host, cause)
	}
	// The hosts' counts come first, or the job could be tried again before they bar it.
	for _, holding := range s.sweep.Holdings {
		edit := wire.EditArgs{}
		hosted := slices.ContainsFunc(run.Nodes, func(n record.JobNode) bool { return n.Holding == holding.ID })
		switch {
		case outcome.Verdict == wire.Misfired && run.Nodes[rank].Holding == holding.ID:
			edit.Misfire = cause
		case hosted && holding.Misfires.Count > 0 && (outcome.Verdict == wire.Succeeded || outcome.Verdict == wire.Faulted):
			edit.Pardon = true
		default:
			continue
		}
		// A count that is off by one costs an attempt at most.
		_, _ = w.edit(ctx, holding, edit)
	}
	_, err := w.edit(ctx, s.job.Holding, wire.EditArgs{Changes: []wire.Change{{Kind: wire.Finish, Run: run, Outcome: outcome}}})
	return err
}
