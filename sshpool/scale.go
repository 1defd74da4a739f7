package sshpool

import (
	"context"

	"github.com/pool/pool/deploy"
	"github.com/pool/pool/elastic"
	"github.com/pool/pool/sshpool/internal/fleet"
	"github.com/pool/pool/sshpool/internal/group"
	"github.com/pool/pool/sshpool/internal/placement"
)

// Target is the size of a group: the live nodes of one owner and worker name. At most one
// of the three amounts is set; none means an empty group.
type Target struct {
	// Nodes is an exact number of nodes.
	Nodes int
	// CPU and GPU are totals to reach with no node to spare.
	CPU, GPU int
	// Force grows the group although a host that may hold members is silent. If it does
	// hold some, the group is too large and ordinals are doubled until it is scaled again.
	Force bool
}

// Scale brings a group to the target, and returns its members by ordinal. New members take
// the lowest free ordinals, all or none; the highest go first. Masters that scale at once
// agree on one result. An empty group's leader is stopped.
func (p *Pool) Scale(ctx context.Context, w deploy.Worker, target Target) ([]elastic.Node, error) {
	g, err := p.groupToScale(w, target)
	if err != nil {
		return nil, err
	}
	members, err := g.Scale(ctx, target.size())
	return fleet.Public(members), public(err)
}

// Keep adopts a group and holds it at the target, or as near as fits, until ctx ends or
// another master adopts it. It logs the failures that it can try again.
func (p *Pool) Keep(ctx context.Context, w deploy.Worker, target Target) error {
	g, err := p.groupToScale(w, target)
	if err != nil {
		return err
	}
	return public(g.Keep(ctx, target.size()))
}

func (p *Pool) groupToScale(w deploy.Worker, t Target) (*group.Group, error) {
	switch {
	case min(t.Nodes, t.CPU, t.GPU) < 0:
		return nil, mistake("a target cannot be negative")
	case max(t.Nodes, t.CPU, t.GPU) != t.Nodes+t.CPU+t.GPU:
		return nil, mistake("a target is in nodes, in CPUs or in GPUs, not in several")
	case t.GPU > 0 && w.Request.GPU == 0 && !w.Request.Exclusive:
		return nil, mistake("a target in GPUs needs a worker that asks for GPUs")
	}
	request, err := p.request(w, StartOptions{Count: t.Nodes})
	if err != nil {
		return nil, err
	}
	if t.Force {
		return group.New(p.launcher, request, group.HoldsNoMembers), nil
	}
	return group.New(p.launcher, request, group.MayHoldMembers), nil
}

func (t Target) size() placement.Size { return placement.Size{Nodes: t.Nodes, CPU: t.CPU, GPU: t.GPU} }
