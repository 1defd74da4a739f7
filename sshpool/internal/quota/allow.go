package quota

import (
	"cmp"
	"context"

	"github.com/pool/pool/sshpool/internal/agent/wire"
	"github.com/pool/pool/sshpool/internal/fleet"
	"github.com/pool/pool/sshpool/internal/remote"
)

// Allow makes changes that were planned from the snapshots of a survey. It fails with ErrRival if an allowance
// has changed since, or the hosts no longer leave room for the raises.
func (c Cap) Allow(ctx context.Context, survey fleet.Survey, lower, raise []Change) error {
	err := cmp.Or(fleet.Each(lower, func(_ int, change Change) error {
		return draftOf(survey[change.Host]).put(ctx, change.GPUs, 0)
	})...)
	if err != nil || len(raise) == 0 {
		return err
	}

	drafts := make([]*draft, len(raise))
	asks := fleet.Each(raise, func(i int, change Change) error {
		drafts[i] = draftOf(survey[change.Host])
		if drafts[i].asked == change.GPUs {
			// Another master has the same plan. Whichever is first confirms it.
			return nil
		}
		return drafts[i].put(ctx, drafts[i].gpus, change.GPUs)
	})
	// A reading that the context has cut short leaves out hosts that do answer.
	within := c.excess(c.Look(ctx, wire.LookArgs{})) <= 0 && ctx.Err() == nil
	return cmp.Or(fleet.Each(drafts, func(i int, d *draft) error {
		switch {
		case asks[i] != nil:
			return asks[i]
		case within:
			return d.put(ctx, d.asked, 0)
		}
		return cmp.Or(d.put(ctx, d.gpus, 0), ErrRival)
	})...)
}

// draft is a host's allowance as this master has last seen or written it.
type draft struct {
	host        *fleet.Host
	generation  int64
	gpus, asked int
}

func draftOf(view fleet.View) *draft {
	allowance := view.Snapshot.Allowances[view.Snapshot.UID]
	return &draft{view.Host, allowance.Generation, allowance.GPUs, allowance.Asked}
}

func (d *draft) put(ctx context.Context, gpus, asked int) error {
	// What is asked must outlast a look at a host that does not answer.
	args := wire.AllowArgs{Generation: d.generation, GPUs: gpus, Asked: asked, Within: 3 * d.host.Destination().Timeout}
	reply, err := remote.Call(ctx, d.host.Host, wire.Allow, args, wire.Poll)
	if err == nil && !reply.Done {
		return ErrRival
	}
	d.generation, d.gpus, d.asked = reply.Generation, gpus, asked
	return err
}
