package group

import (
	"context"
	"errors"
	"time"

	"github.com/pool/pool/elastic"
	"github.com/pool/pool/sshpool/internal/agent/wait"
	"github.com/pool/pool/sshpool/internal/fleet"
	"github.com/pool/pool/sshpool/internal/launch"
	"github.com/pool/pool/sshpool/internal/placement"
	"github.com/pool/pool/sshpool/internal/remote"
)

// A group that keeps needing repair is repaired ever more slowly, until it has been calm for a while.
const (
	leastRepairGap = 100 * time.Millisecond
	mostRepairGap  = 30 * time.Second
	calmAfter      = time.Minute
)

// Keep adopts the group and holds it at a size, until the context ends or another master adopts it.
// While the group is whole and no host changes, it makes no call but the renewals.
func (g *Group) Keep(ctx context.Context, target placement.Size) error {
	first := g.fleet.Inventory()
	defer g.request.Holder.Resign()
	defer g.request.Holder.Listen()()
	if _, err := g.request.Holder.Adopt(ctx); err != nil && !isPartial(err) {
		return err
	}
	var said string
	var known tokens
	var repairedAt time.Time
	gaps := wait.Backoff{First: leastRepairGap, Most: mostRepairGap}
	for {
		changed, limit := g.fleet.Events.Changed.Next(), remote.Forever
		members, err := g.scaleAsFarAsFits(ctx, target, first)
		switch {
		case hopeless(err) && !g.lacksRoom(err, first):
			return err
		case err == nil:
			said = ""
		default:
			// The changes that the failed try made itself are no reason for another. But a host
			// that comes back, or a card that an outsider leaves, is not announced.
			changed, limit = g.fleet.Events.Changed.Next(), fleet.RetryEvery
			if ctx.Err() == nil && err.Error() != said {
				said = err.Error()
				g.fleet.Log.WarnContext(ctx, said)
			}
		}

		replaced := known != nil && !known.hasAll(members)
		failed := err != nil && !g.lacksRoom(err, first) && !isPartial(err)
		known = tokensOf(members)
		rest := leastRepairGap
		if replaced || failed {
			if time.Since(repairedAt) > calmAfter {
				gaps.Reset()
			}
			rest, repairedAt = gaps.Next(), time.Now()
		}
		if err := g.fleet.Tasks.Pause(ctx, rest); err != nil {
			return err
		}
		if err := g.fleet.Tasks.WaitFor(ctx, changed, limit); err != nil {
			return err
		}
	}
}

// scaleAsFarAsFits grows in steps when not all that is lacking fits. Towards a number of nodes the
// steps halve, so that a large group takes few. Towards a total, a step is one node of the largest size.
func (g *Group) scaleAsFarAsFits(ctx context.Context, target placement.Size, first *fleet.Inventory) ([]fleet.Node, error) {
	members, err := g.Scale(ctx, target)
	step := max((target.Nodes-len(members))/2, 1)
	for step > 0 && g.lacksRoom(err, first) {
		next := len(members) + step
		if target.Nodes > 0 && next >= target.Nodes {
			step /= 2
			continue
		}
		_, failure := g.Scale(ctx, placement.Size{Nodes: next})
		switch {
		case failure == nil:
			members, err = g.Scale(ctx, target)
		case g.lacksRoom(failure, first):
			step /= 2
		default:
			return members, err
		}
	}
	return members, err
}

// lacksRoom counts what no host could ever hold too, once the inventory is no longer the first: the next may have room again.
func (g *Group) lacksRoom(err error, first *fleet.Inventory) bool {
	return errors.Is(err, elastic.ErrNoCapacity) || (errors.Is(err, elastic.ErrUnsatisfiable) && g.fleet.Inventory() != first)
}

// hopeless reports whether no later try could do better.
func hopeless(err error) bool {
	_, badInput := errors.AsType[*launch.InputError](err)
	return badInput || errors.Is(err, elastic.ErrSuperseded) || errors.Is(err, elastic.ErrUnsatisfiable)
}

func isPartial(err error) bool {
	_, ok := errors.AsType[*elastic.PartialError](err)
	return ok
}
