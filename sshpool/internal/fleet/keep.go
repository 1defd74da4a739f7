package fleet

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/pool/pool/elastic"
	"github.com/pool/pool/sshpool/internal/placement"
)

// A group that keeps needing repair is repaired ever more slowly, until it has been calm for a while.
const (
	leastRepairGap = 100 * time.Millisecond
	mostRepairGap  = 30 * time.Second
	calmAfter      = time.Minute
)

// Keep holds the group at the job's size until the context ends or another master adopts it.
func (f *Fleet) Keep(ctx context.Context, job Job) error {
	if _, err := job.Holder.Adopt(ctx); err != nil && !isPartial(err) {
		return err
	}
	var said string
	var repairedAt time.Time
	var known *group
	for gap := leastRepairGap; ; {
		members, err := f.scaleAsFarAsFits(ctx, job)
		changed := f.nextChange()
		if _, badInput := errors.AsType[*InputError](err); badInput || errors.Is(err, elastic.ErrSuperseded) || errors.Is(err, elastic.ErrUnsatisfiable) {
			return err
		}
		if err == nil {
			said = ""
		} else if ctx.Err() == nil && err.Error() != said {
			said = err.Error()
			f.Log.WarnContext(ctx, said)
		}
		rest := leastRepairGap
		grew := known != nil && slices.ContainsFunc(members, func(n Node) bool { return !known.tokens[n.Token] })
		if known = groupOf(members); grew || (err != nil && !errors.Is(err, elastic.ErrNoCapacity) && !isPartial(err)) {
			if gap = min(2*gap, mostRepairGap); time.Since(repairedAt) > calmAfter {
				gap = leastRepairGap
			}
			rest, repairedAt = gap, time.Now()
		}
		if err := f.pause(ctx, nil, rest); err != nil {
			return err
		}
		if err := f.pause(ctx, changed, retryEvery); err != nil {
			return err
		}
	}
}

// scaleAsFarAsFits grows a node at a time when not all that is lacking fits.
func (f *Fleet) scaleAsFarAsFits(ctx context.Context, job Job) ([]Node, error) {
	members, err := f.Scale(ctx, job)
	for step := job; errors.Is(err, elastic.ErrNoCapacity) && (job.Size.Nodes == 0 || len(members)+1 < job.Size.Nodes); {
		step.Size = placement.Size{Nodes: len(members) + 1}
		if _, failure := f.Scale(ctx, step); failure != nil {
			break
		}
		members, err = f.Scale(ctx, job)
	}
	return members, err
}

func isPartial(err error) bool {
	_, ok := errors.AsType[*elastic.PartialError](err)
	return ok
}
