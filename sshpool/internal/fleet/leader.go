package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/wire"
	"github.com/pool/pool/sshpool/internal/placement"
)

// startFollowing starts the job's leader if none runs, and takes that back if the job fails.
func (f *Fleet) startFollowing(ctx context.Context, job *Job) ([]Node, error) {
	leader, started, err := f.ensureLeader(ctx, job)
	if err != nil {
		return nil, fmt.Errorf("leader %s: %w", job.Worker.Leader.Name, err)
	}
	job.leader = &leader
	nodes, err := f.start(ctx, job)
	switch {
	case !started:
		return nodes, err
	case err == nil:
		return slices.Insert(nodes, 0, leader), nil
	case errors.Is(err, errGroupChanged):
		// A rival's nodes now follow it.
		return nil, err
	}
	return nil, Join(err, f.dismissLeader(ctx, job, leader))
}

// dismissLeader spares a leader that another start has come to rely on meanwhile.
func (f *Fleet) dismissLeader(ctx context.Context, job *Job, leader Node) error {
	limit := wire.TeardownLimit
	if ctx.Err() != nil {
		limit = cancelledWait
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), limit)
	defer cancel()
	if !job.Attached && len(f.kin(recall(f.Hosts), job.Worker.Name)) > 0 {
		return nil
	}
	how := wire.StopArgs{Grace: time.Second, Cause: record.CauseStop, Reason: "its followers could not be started"}
	if !job.Attached {
		return job.Holder.leader.Stop(ctx, []Target{leader.Target()}, how)
	}
	_, err := f.Stop(ctx, []Target{leader.Target()}, how)
	return err
}

func (f *Fleet) ensureLeader(ctx context.Context, followers *Job) (leader Node, started bool, err error) {
	job := &Job{
		Worker: *followers.Worker.Leader, Holder: followers.Holder.leader, Size: placement.Size{Nodes: 1}, Wait: followers.Wait,
		Attached: followers.Attached, Committed: followers.Committed, leads: true,
	}
	job.Worker.Lease = cmp.Or(job.Worker.Lease, followers.Worker.Lease)
	for round := 0; ; round++ {
		// A run has a leader of its own, which ends with it.
		if !job.Attached {
			survey := f.Survey(ctx, f.Hosts, wire.LookArgs{})
			kin := slices.DeleteFunc(f.kin(survey, job.Worker.Name), func(n Node) bool { return n.Attached })
			live := slices.DeleteFunc(slices.Clone(kin), func(n Node) bool { return n.Status.State == record.StateStopping })
			switch blind := f.blindSpots(survey, job, kin); {
			case len(live) == 0 && blind != nil && !followers.Force:
				return Node{}, false, fmt.Errorf("none is seen, but one may run where it cannot be seen (to do without that host, disable it in the config); %w", blind)
			case len(live) == 0:
				job.group = groupOf(kin)
			case live[0].Unknown:
				return Node{}, false, fmt.Errorf("it was last seen as %s, whose host does not answer", live[0].ID())
			case live[0].Status.WasReady:
				return live[0], false, nil
			default:
				if err := f.awaitMember(ctx, live[0]); err != nil {
					return Node{}, false, err
				}
				continue
			}
		}
		nodes, err := f.start(ctx, job)
		if err == nil {
			return nodes[0], true, nil
		}
		if !errors.Is(err, errGroupChanged) {
			return Node{}, false, err
		}
		if err := f.pause(ctx, nil, jitter(round)); err != nil {
			return Node{}, false, err
		}
	}
}
