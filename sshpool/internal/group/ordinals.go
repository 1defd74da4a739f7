package group

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/wire"
	"github.com/pool/pool/sshpool/internal/fleet"
	"github.com/pool/pool/sshpool/internal/launch"
	"github.com/pool/pool/sshpool/internal/placement"
)

// rivalLimit is how long the winner of a tie waits for its rival to let go.
const rivalLimit = 5 * time.Second

// errChanged ends a start that was sized for a group which has changed since.
var errChanged = errors.New("the group has changed")

// ordinals is the launch.Ordinals of one start.
type ordinals struct {
	fleet  *fleet.Fleet
	worker string
	// first is the lowest to give out.
	first int
	// sizedFor, unless nil, is the claims that the start counted on. Any other must end it.
	sizedFor tokens

	// picked is the last pick, and consulted the hosts that it went by.
	picked    map[int]bool
	consulted []*fleet.Host
}

func (g *Group) newOrdinals(sizedFor tokens) *ordinals {
	o := &ordinals{fleet: g.fleet, worker: g.request.Worker.Name, sizedFor: sizedFor}
	if g.request.Worker.Leader != nil {
		o.first = 1
	}
	return o
}

// uncounted reports whether the node would be a member that the start was not sized for.
func (o *ordinals) uncounted(n fleet.Node) bool {
	return o.sizedFor != nil && !n.Attached && !o.sizedFor[n.Token]
}

// Pick returns the lowest free ordinals.
func (o *ordinals) Pick(count int) []int {
	survey := o.consult()
	var taken []record.Node
	for _, node := range survey.ClaimsOf(o.fleet.Owner, o.worker) {
		// An uncounted claim ends this attempt or yields to it, and leaves no gap either way.
		if !o.uncounted(node) {
			taken = append(taken, node.Node)
		}
	}
	free := placement.FreeOrdinals(taken, o.first, count)
	o.picked = map[int]bool{}
	for _, ordinal := range free {
		o.picked[ordinal] = true
	}
	return free
}

func (o *ordinals) consult() fleet.Survey {
	survey := fleet.LastSeen(o.fleet.Hosts())
	o.consulted = nil
	for _, view := range survey {
		if view.Err == nil {
			o.consulted = append(o.consulted, view.Host)
		}
	}
	return survey
}

// Verify reads the hosts again, now that the reservations can be seen. Of two rivals, at
// least one sees the other. If both do, the one with the lower batch stays and the other yields.
func (o *ordinals) Verify(ctx context.Context, batch string) error {
	yield := launch.ErrRival
	if o.sizedFor != nil {
		yield = errChanged
	}
	until := time.Now().Add(rivalLimit)
	for time.Now().Before(until) {
		changed := o.fleet.Events.Changed.Next()
		survey := fleet.Look(ctx, o.consulted, wire.LookArgs{})
		rivals := fleet.Where(survey.ClaimsOf(o.fleet.Owner, o.worker), func(n fleet.Node) bool {
			return n.Batch != batch && (o.uncounted(n) || o.picked[n.Ordinal])
		})
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case survey.Partial() != nil:
			return yield
		case len(rivals) == 0:
			return nil
		case slices.ContainsFunc(rivals, func(n fleet.Node) bool { return n.Committed() || n.Batch < batch }):
			return yield
		}
		if err := o.fleet.Tasks.WaitFor(ctx, changed, time.Until(until)); err != nil {
			return err
		}
	}
	return yield
}

// leaderOrdinal is the launch.Ordinals of a leader. That is always 0, even beside a leader that is
// stopping or belongs to a run, so only an uncounted claim is a rival.
type leaderOrdinal struct{ *ordinals }

// Pick returns 0.
func (o leaderOrdinal) Pick(int) []int {
	o.consult()
	return []int{0}
}
