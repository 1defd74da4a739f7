package group

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/wire"
	"github.com/pool/pool/sshpool/internal/fleet"
	"github.com/pool/pool/sshpool/internal/launch"
	"github.com/pool/pool/sshpool/internal/placement"
)

// census is a group at one moment, held against its target.
type census struct {
	survey fleet.Survey
	// claims are all that the group has, and members those of them that count towards its size.
	claims, members []fleet.Node
	lack            placement.Size
	surplus         []fleet.Node
}

func (g *Group) takeCensus(ctx context.Context, target placement.Size) (census, error) {
	survey := g.fleet.LookToAct(ctx, g.fleet.Hosts())
	if err := errors.Join(ctx.Err(), g.request.Holder.Err()); err != nil {
		return census{}, err
	}
	c := census{survey: survey}
	c.claims = g.claims(c.survey)
	c.members = fleet.Where(c.claims, func(n fleet.Node) bool { return !n.Unknown && !stopping(n) })
	sortByOrdinal(c.members)
	records := make([]record.Node, len(c.members))
	for i := range c.members {
		records[i] = c.members[i].Node
	}
	lack, surplus := placement.Resize(records, target)
	c.lack = lack
	for _, at := range surplus {
		c.surplus = append(c.surplus, c.members[at])
	}
	return c, nil
}

// Scale brings the group to a size, and returns its members by ordinal.
func (g *Group) Scale(ctx context.Context, target placement.Size) ([]fleet.Node, error) {
	name := g.request.Worker.Name
	var newcomers []fleet.Node
	for round := 0; ; round++ {
		changed := g.fleet.Events.Changed.Next()
		c, err := g.takeCensus(ctx, target)
		if err != nil {
			return nil, err
		}
		whole := c.lack == placement.Size{}
		starting := fleet.Where(c.members, func(n fleet.Node) bool { return n.Phase == record.Held && !n.Status.WasReady })
		blind := g.blindSpots(c.survey, c.claims)
		switch {
		case slices.ContainsFunc(c.members, func(n fleet.Node) bool { return !n.Committed() }):
			// Another master is at work on the group.
			err = g.fleet.Tasks.WaitFor(ctx, changed, fleet.RetryEvery)
		case len(c.surplus) > 0:
			how := wire.StopArgs{Grace: wire.OwnGrace, Cause: record.CauseStop, Reason: "its group was scaled down"}
			err = g.request.Holder.Stop(ctx, fleet.Handles(c.surplus), how)
		case whole && len(starting) > 0:
			err = g.awaitReady(ctx, starting)
		case whole && target == placement.Size{}:
			return c.members, fleet.Join(g.retireLeader(ctx, c.survey), blind)
		case whole:
			return c.members, blind
		case !tokensOf(c.claims).hasAll(newcomers):
			return c.members, fmt.Errorf("nodes of %s end as soon as they have started; see: pool ps --all --worker %[1]s", name)
		case blind != nil:
			return c.members, fmt.Errorf("not growing %s, as it may have nodes that cannot be counted (--force grows all the same); %w", name, blind)
		default:
			newcomers, err = g.grow(ctx, c)
			if err == nil && target.Nodes > 0 {
				// The group was whole at this moment, whatever another master does to it next.
				return sortByOrdinal(append(c.members, newcomers...)), nil
			}
			if errors.Is(err, errChanged) {
				err = g.launcher.StandBack(ctx, round)
			}
		}
		if err != nil {
			return c.members, err
		}
	}
}

// grow starts what the group lacks, and returns the new members.
func (g *Group) grow(ctx context.Context, c census) ([]fleet.Node, error) {
	request := g.request
	request.Shape = launch.Members{Size: c.lack}
	request.Ordinals = g.newOrdinals(tokensOf(c.claims))
	nodes, err := g.start(ctx, request)
	return fleet.Where(nodes, func(n fleet.Node) bool { return !n.Leads }), err
}

func sortByOrdinal(nodes []fleet.Node) []fleet.Node {
	slices.SortStableFunc(nodes, func(a, b fleet.Node) int { return a.Ordinal - b.Ordinal })
	return nodes
}
