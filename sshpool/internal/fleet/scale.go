package fleet

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/wire"
	"github.com/pool/pool/sshpool/internal/placement"
	"github.com/pool/pool/sshpool/internal/remote"
)

// Scale brings the job's worker to the job's size, and returns the members. Unless forced,
// it does not grow while a host that could hold members is silent.
func (f *Fleet) Scale(ctx context.Context, job Job) ([]Node, error) {
	target := job.Size
	for round, grown := 0, false; ; round++ {
		survey := f.Survey(ctx, f.Hosts, wire.LookArgs{})
		if err := errors.Join(ctx.Err(), job.Holder.Err()); err != nil {
			return nil, err
		}
		kin := slices.DeleteFunc(f.kin(survey, job.Worker.Name), func(n Node) bool { return n.Attached })
		members := slices.DeleteFunc(slices.Clone(kin), func(n Node) bool { return n.Unknown || n.Status.State == record.StateStopping })
		claims := make([]record.Node, len(members))
		for i := range members {
			claims[i] = members[i].Node
		}
		lack, surplus := placement.Resize(claims, target)
		blind := f.blindSpots(survey, &job, kin)
		var err error
		switch {
		case slices.ContainsFunc(members, func(n Node) bool { return !n.Committed() }):
			// Another master is at work on the group.
			err = f.pause(ctx, nil, 20*time.Millisecond+jitter(round)/4)
		case len(surplus) > 0:
			err = shrink(ctx, job.Holder, members, surplus)
		case lack == placement.Size{} && slices.ContainsFunc(members, starting):
			err = f.awaitMember(ctx, members[slices.IndexFunc(members, starting)])
		case lack == placement.Size{}:
			return sortByOrdinal(members), Join(f.retireLeader(ctx, survey, &job), unless(job.Force, blind))
		case grown:
			return sortByOrdinal(members), fmt.Errorf("nodes of %s end as soon as they have started; see: pool ps --all --worker %[1]s", job.Worker.Name)
		case blind != nil && !job.Force:
			return sortByOrdinal(members), fmt.Errorf("not growing %s, as it may have nodes that cannot be counted (--force grows all the same); %w", job.Worker.Name, blind)
		default:
			growth := job
			growth.Size, growth.group = lack, groupOf(kin)
			var nodes []Node
			if nodes, err = f.Start(ctx, growth); errors.Is(err, errGroupChanged) {
				err = f.pause(ctx, nil, jitter(round))
			} else if err == nil && target.Nodes > 0 {
				// The group was whole at this moment, whatever another master does to it next.
				grownBy := slices.DeleteFunc(nodes, func(n Node) bool { return n.Leads })
				return sortByOrdinal(append(members, grownBy...)), nil
			} else {
				grown = anyEnded(nodes)
			}
		}
		if err != nil {
			return sortByOrdinal(members), err
		}
	}
}

func starting(n Node) bool { return n.Phase == record.Held && !n.Status.WasReady }

// awaitMember waits a while for a node that another master is starting. The next survey shows what came of it.
func (f *Fleet) awaitMember(ctx context.Context, node Node) error {
	_, _ = remote.Call(ctx, node.Host.Host, wire.Await, wire.AwaitArgs{Ref: node.Ref(), Until: wire.Ready}, wire.Poll)
	return f.pause(ctx, nil, 50*time.Millisecond)
}

func anyEnded(nodes []Node) bool {
	return slices.ContainsFunc(nodes, func(n Node) bool {
		return !slices.ContainsFunc(n.Host.State().Snapshot.Claims, func(c record.Node) bool { return c.Token == n.Token })
	})
}

func unless(ignored bool, err error) error {
	if ignored {
		return nil
	}
	return err
}

func sortByOrdinal(nodes []Node) []Node {
	slices.SortStableFunc(nodes, func(a, b Node) int { return a.Ordinal - b.Ordinal })
	return nodes
}

// blindSpots names the silent hosts that could hold the worker's nodes, or were seen to.
func (f *Fleet) blindSpots(survey Survey, job *Job, kin []Node) error {
	demand := f.demand(job)
	return slices.DeleteFunc(slices.Clone(survey), func(view View) bool {
		return !demand.Candidate(view.Host.Entry) && !slices.ContainsFunc(kin, func(n Node) bool { return n.Host == view.Host })
	}).Partial()
}

func shrink(ctx context.Context, holder *Holder, members []Node, surplus []int) error {
	targets := make([]Target, len(surplus))
	for i, at := range surplus {
		targets[i] = members[at].Target()
	}
	return holder.Stop(ctx, targets, wire.StopArgs{Grace: wire.OwnGrace, Cause: record.CauseStop, Reason: "its group was scaled down"})
}

// retireLeader stops the leader of a group that has been scaled to nothing.
func (f *Fleet) retireLeader(ctx context.Context, survey Survey, job *Job) error {
	if job.Worker.Leader == nil || job.Size != (placement.Size{}) {
		return nil
	}
	var leaders []Target
	for _, node := range f.kin(survey, job.Worker.Leader.Name) {
		if node.Leads && node.Committed() && !node.Attached && !node.Unknown {
			leaders = append(leaders, node.Target())
		}
	}
	return job.Holder.leader.Stop(ctx, leaders, wire.StopArgs{Grace: wire.OwnGrace, Cause: record.CauseStop, Reason: "its group was scaled to nothing"})
}
