package group

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/wire"
	"github.com/pool/pool/sshpool/internal/fleet"
	"github.com/pool/pool/sshpool/internal/launch"
	"github.com/pool/pool/sshpool/internal/placement"
)

// start starts the worker's leader first if none runs, and takes that back if the request fails.
func (g *Group) start(ctx context.Context, request launch.Request) ([]fleet.Node, error) {
	if request.Worker.Leader == nil {
		return g.launcher.Start(ctx, request)
	}
	leader, started, err := g.leaders().ensureLeader(ctx)
	if err != nil {
		return nil, fmt.Errorf("leader %s: %w", request.Worker.Leader.Name, err)
	}
	request.Role = launch.Follower{Of: leader}
	nodes, err := g.launcher.Start(ctx, request)
	switch {
	case !started:
		return nodes, err
	case err == nil:
		return slices.Insert(nodes, 0, leader), nil
	case errors.Is(err, errChanged):
		// A rival's nodes now follow the leader.
		return nil, err
	}
	return nil, fleet.Join(err, g.dismissLeader(ctx, leader))
}

// leaders is the group of the worker's leader.
func (g *Group) leaders() *Group {
	followers := g.request
	request := launch.Request{
		Worker: *followers.Worker.Leader,
		Holder: followers.Holder.Leader,
		Wait:   followers.Wait,
		Role:   launch.Leader{},
	}
	request.Worker.Lease = cmp.Or(request.Worker.Lease, followers.Worker.Lease)
	if followers.Foreground != nil {
		request.Foreground = &launch.Foreground{Committed: followers.Foreground.Committed}
	}
	return New(g.launcher, request, g.silence)
}

// ensureLeader returns the ready node of a group of leaders, which it starts if there is none.
func (g *Group) ensureLeader(ctx context.Context) (leader fleet.Node, started bool, err error) {
	if g.request.Foreground != nil {
		// A run has a leader of its own, which ends with it.
		leader, err = g.startLeader(ctx, launch.Single{}, nil)
		return leader, true, err
	}
	for round := 0; err == nil; round++ {
		survey := fleet.Look(ctx, g.fleet.Hosts(), wire.LookArgs{})
		claims := g.claims(survey)
		live := fleet.Where(claims, func(n fleet.Node) bool { return !stopping(n) })
		switch {
		case len(live) == 0:
			if blind := g.blindSpots(survey, claims); blind != nil {
				return leader, false, fmt.Errorf("none is seen, but one may run where it cannot be seen (to do without that host, disable it in the config); %w", blind)
			}
			one := launch.Members{Size: placement.Size{Nodes: 1}}
			leader, err = g.startLeader(ctx, one, leaderOrdinal{g.newOrdinals(tokensOf(claims))})
			if !errors.Is(err, errChanged) {
				return leader, true, err
			}
			err = g.launcher.StandBack(ctx, round)
		case live[0].Unknown:
			err = fmt.Errorf("it was last seen as %s, whose host does not answer", live[0].ID())
		case live[0].Status.WasReady:
			return live[0], false, nil
		default:
			err = g.awaitReady(ctx, live[:1])
		}
	}
	return leader, false, err
}

func (g *Group) startLeader(ctx context.Context, shape launch.Shape, ordinals launch.Ordinals) (fleet.Node, error) {
	request := g.request
	request.Shape, request.Ordinals = shape, ordinals
	nodes, err := g.launcher.Start(ctx, request)
	if err != nil {
		return fleet.Node{}, err
	}
	return nodes[0], nil
}

// dismissLeader spares a leader that another start has come to rely on meanwhile.
func (g *Group) dismissLeader(ctx context.Context, leader fleet.Node) error {
	limit := wire.TeardownLimit
	if ctx.Err() != nil {
		limit = launch.CleanupTime
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), limit)
	defer cancel()
	handles := []fleet.Handle{leader.Handle()}
	how := wire.StopArgs{Grace: time.Second, Cause: record.CauseStop, Reason: "its followers could not be started"}
	if leader.Attached {
		_, err := fleet.Stop(ctx, handles, how)
		return err
	}
	if len(fleet.LastSeen(g.fleet.Hosts()).ClaimsOf(g.fleet.Owner, g.request.Worker.Name)) > 0 {
		return nil
	}
	return g.request.Holder.Leader.Stop(ctx, handles, how)
}

// retireLeader stops the leader of a group that has been scaled to nothing.
func (g *Group) retireLeader(ctx context.Context, survey fleet.Survey) error {
	if g.request.Worker.Leader == nil {
		return nil
	}
	leaders := fleet.Where(g.leaders().claims(survey), func(n fleet.Node) bool { return n.Leads && n.Committed() && !n.Unknown })
	how := wire.StopArgs{Grace: wire.OwnGrace, Cause: record.CauseStop, Reason: "its group was scaled to nothing"}
	return g.request.Holder.Leader.Stop(ctx, fleet.Handles(leaders), how)
}
