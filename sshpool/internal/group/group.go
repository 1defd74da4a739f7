package group

import (
	"context"
	"slices"
	"time"

	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/wire"
	"github.com/pool/pool/sshpool/internal/fleet"
	"github.com/pool/pool/sshpool/internal/launch"
	"github.com/pool/pool/sshpool/internal/placement"
)

// Group starts and scales the nodes of one worker.
type Group struct {
	launcher *launch.Launcher
	fleet    *fleet.Fleet
	// request is what all of the group's starts have in common.
	request launch.Request
	silence Silence
}

// Silence says what to make of a host that does not answer, and may hold members or the leader.
type Silence int

const (
	// MayHoldMembers starts nothing that might turn out to be one too many.
	MayHoldMembers Silence = iota
	// HoldsNoMembers goes ahead.
	HoldsNoMembers
)

// New is the group of the request's worker. The request needs no Shape, and has no Role or Ordinals.
func New(l *launch.Launcher, request launch.Request, silence Silence) *Group {
	return &Group{launcher: l, fleet: l.Fleet, request: request, silence: silence}
}

// Start starts all of the nodes or none. Several get the lowest free ordinals, and one alone gets
// none. A leader that it had to start comes first.
func (g *Group) Start(ctx context.Context, shape launch.Shape) ([]fleet.Node, error) {
	request := g.request
	request.Shape = shape
	if shape != (launch.Single{}) && shape != (launch.Queue{Nodes: 1}) {
		request.Ordinals = g.newOrdinals(nil)
	}
	return g.start(ctx, request)
}

// claims lists the group's claims, reservations too, except those of runs.
func (g *Group) claims(survey fleet.Survey) []fleet.Node {
	return fleet.Where(survey.ClaimsOf(g.fleet.Owner, g.request.Worker.Name), func(n fleet.Node) bool { return !n.Attached })
}

// blindSpots names the silent hosts that could hold the worker's nodes, or were seen to. Removing a host
// from the config is how a user says to do without it.
func (g *Group) blindSpots(survey fleet.Survey, claims []fleet.Node) error {
	if g.silence == HoldsNoMembers {
		return nil
	}
	mayHold := map[*fleet.Host]bool{}
	for _, host := range g.launcher.Candidates(g.request.Worker) {
		mayHold[host] = true
	}
	for i := range claims {
		mayHold[claims[i].Host] = claims[i].Host.Entry().Departure != placement.Removed
	}
	return fleet.Survey(fleet.Where(survey, func(view fleet.View) bool { return mayHold[view.Host] })).Partial()
}

// awaitReady waits a while for nodes that another master is starting. The next survey shows what came of them.
func (g *Group) awaitReady(ctx context.Context, nodes []fleet.Node) error {
	changed := g.fleet.Events.Changed.Next()
	fleet.Find(ctx, fleet.Handles(nodes), wire.Ready)
	// The call returns at once if it fails, or if the node has not been committed yet.
	return g.fleet.Tasks.WaitFor(ctx, changed, 200*time.Millisecond)
}

// tokens is a set of nodes.
type tokens map[string]bool

func tokensOf(nodes []fleet.Node) tokens {
	set := tokens{}
	for i := range nodes {
		set[nodes[i].Token] = true
	}
	return set
}

func (t tokens) hasAll(nodes []fleet.Node) bool {
	return !slices.ContainsFunc(nodes, func(n fleet.Node) bool { return !t[n.Token] })
}

func stopping(n fleet.Node) bool { return n.Status.State == record.StateStopping }
