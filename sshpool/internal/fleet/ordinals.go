package fleet

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/wire"
	"github.com/pool/pool/sshpool/internal/placement"
)

// rivalLimit is how long the winner of a tie waits for its rival to let go.
const rivalLimit = 5 * time.Second

// errGroupChanged ends a start that was sized for a group which has changed since.
var errGroupChanged = errors.New("the group has changed")

// group is the members that a start was sized for.
type group struct{ tokens map[string]bool }

func groupOf(members []Node) *group {
	g := &group{tokens: map[string]bool{}}
	for _, member := range members {
		g.tokens[member.Token] = true
	}
	return g
}

// joinedBy reports whether the node would be a member that the start was not sized for.
func (g *group) joinedBy(n Node) bool { return g != nil && !n.Attached && !g.tokens[n.Token] }

// kin lists the claims of this owner and account that have the worker's name.
func (f *Fleet) kin(survey Survey, worker string) []Node {
	return slices.DeleteFunc(survey.Claims(), func(n Node) bool { return !n.Mine || n.Owner != f.Owner || n.Worker != worker })
}

// number gives the claims the lowest free ordinals, and returns the hosts that it went by.
func (a *attempt) number() []*Host {
	if a.job.leads {
		a.parts[0].claims[0].Ordinal = 0
	}
	if !a.job.numbered() {
		return nil
	}
	survey := recall(a.fleet.Hosts)
	var answering []*Host
	for _, view := range survey {
		if view.Err == nil {
			answering = append(answering, view.Host)
		}
	}
	if a.job.leads {
		return answering
	}
	var taken []record.Node
	for _, node := range a.fleet.kin(survey, a.job.Worker.Name) {
		// A newcomer to a sized group ends this attempt or yields to it, and leaves no gap either way.
		if !a.job.group.joinedBy(node) {
			taken = append(taken, node.Node)
		}
	}
	count, first := 0, 0
	for _, p := range a.parts {
		count += len(p.claims)
	}
	if a.job.leader != nil {
		first = 1
	}
	free := placement.FreeOrdinals(taken, first, count)
	for _, p := range a.parts {
		for i := range p.claims {
			p.claims[i].Ordinal, free = free[0], free[1:]
		}
	}
	return answering
}

// verify reads the hosts again, now that the reservations can be seen. Of two rivals, at
// least one sees the other. If both do, the one with the lower batch stays and the other yields.
func (a *attempt) verify(ctx context.Context, hosts []*Host) error {
	if !a.job.numbered() {
		return nil
	}
	yield := errAgain
	if a.job.group != nil {
		yield = errGroupChanged
	}
	ordinals := map[int]bool{}
	for _, p := range a.parts {
		for _, claim := range p.claims {
			ordinals[claim.Ordinal] = true
		}
	}
	for since := time.Now(); time.Since(since) < rivalLimit; {
		survey := a.fleet.Survey(ctx, hosts, wire.LookArgs{})
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if survey.Partial() != nil {
			return yield
		}
		rivals := slices.DeleteFunc(a.fleet.kin(survey, a.job.Worker.Name), func(n Node) bool {
			return n.Batch == a.batch || (!a.job.group.joinedBy(n) && (!ordinals[n.Ordinal] || a.job.leads))
		})
		if len(rivals) == 0 {
			return nil
		}
		if slices.ContainsFunc(rivals, func(n Node) bool { return n.Committed() || n.Batch < a.batch }) {
			break
		}
		if err := a.fleet.pause(ctx, nil, 20*time.Millisecond); err != nil {
			return err
		}
	}
	return yield
}
