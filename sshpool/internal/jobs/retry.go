package jobs

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/wire"
	"github.com/pool/pool/sshpool/internal/fleet"
	"github.com/pool/pool/sshpool/internal/launch"
	"github.com/pool/pool/sshpool/internal/shipment"
)

// Retry makes the failed and cancelled jobs wait again, and with force the unknown ones too, and those
// that ended on a host which is gone. It returns how many that were, and then makes one pass.
func (w *Watch) Retry(ctx context.Context, lab *Lab, selections []Selection, force bool) (retried int, err error) {
	w.beginOffering()
	var ids []string
	defer func() { w.passFor(ctx, ids...) }()
	// A sweep is older than those that wait for it, which would be cancelled again if they came first.
	slices.SortFunc(selections, func(a, b Selection) int { return a.Compare(&b.Sweep.Sweep) })
	for _, s := range selections {
		if _, broken := w.Lab().judge(s.Sweep); broken != "" {
			err = fleet.Join(err, fmt.Errorf("%s would be cancelled again: %s", s.ID, broken))
			continue
		}
		ids = append(ids, s.ID)
		n, failure := w.retry(ctx, s, force)
		retried, err = retried+n, fleet.Join(err, failure)
		if unknown := s.counts()[Unknown]; unknown > 0 && !force {
			err = fleet.Join(err, fmt.Errorf("%d jobs of %s are unknown; a forced retry gives up on them, and they may then run twice", unknown, s.ID), lab.Partial())
		}
	}
	return retried, err
}

func (w *Watch) retry(ctx context.Context, s Selection, force bool) (retried int, _ error) {
	// A host that is gone would start its jobs at once, on nodes that no listing shows.
	listed := s.find(func(h *Holding) bool { return !h.Host.Gone() })
	if listed == nil {
		return 0, fmt.Errorf("cannot retry %s, as every host that has the sweep has left the config; add one again", s.ID)
	}
	stamp, stranded := s.nextStamp(time.Now().UnixNano()), 0
	edits, jobs := map[*Holding][]wire.Change{}, map[*Holding]int{}
	for _, part := range s.within(s.Spans...) {
		holding, change := part.Holding, wire.Change{Kind: wire.Retry, Run: part.Run}
		state := part.Shown()
		unsuccessful := state == record.Failed || state == record.Cancelled
		onGoneHost := unsuccessful && holding.Host.Gone()
		switch {
		case (state == Unknown || onGoneHost) && force:
			holding, change.Kind = listed, wire.Receive
			change.Job = record.Job{Generation: forced(part.Generation), Attempts: part.Attempts}
		case onGoneHost:
			stranded += part.Len()
			continue
		case !unsuccessful:
			continue
		}
		change.Stamp = stamp
		edits[holding] = append(edits[holding], change)
		jobs[holding] += part.Len()
	}
	var secrets map[string][]byte
	if s.Secrets && len(edits) > 0 {
		order, err := w.order(ctx, s.Sweep)
		if err != nil {
			return 0, err
		}
		if secrets, err = shipment.Secrets(order.Worker.Secrets); err != nil {
			return 0, &launch.InputError{Err: err}
		}
	}
	errs := fleet.Each(s.Holdings, func(_ int, h *Holding) (err error) {
		if edits[h] != nil || h.Misfires.Count > 0 {
			_, err = w.edit(ctx, h, wire.EditArgs{Release: !s.blocked(), Pardon: true, Changes: edits[h], Secrets: secrets})
		}
		return err
	})
	for i, holding := range s.Holdings {
		if errs[i] != nil {
			continue
		}
		retried += jobs[holding]
		if isBarred(holding) {
			w.fleet.Log.InfoContext(ctx, holding.Host.Name()+" gets jobs of "+s.ID+" again")
		}
	}
	if stranded > 0 {
		errs = append(errs, fmt.Errorf("%d jobs of %s ended on a host that has left the config; a forced retry runs them on the others", stranded, s.ID))
	}
	return retried, fleet.Join(errs...)
}

// forced is a generation above any that moves and attempts may have reached from the one last seen.
// It rises with the time, so that the later of two forced retries wins even if it could not see the earlier.
func forced(seen int64) int64 {
	const step = 1 << 24
	return (max(seen/step+1, time.Now().Unix())+1)*step + rand.Int64N(step/2)
}
