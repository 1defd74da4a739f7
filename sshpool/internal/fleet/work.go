package fleet

import (
	"context"
	"errors"
	"time"

	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/wire"
	"github.com/pool/pool/sshpool/internal/remote"
)

// silenceLimit is how long a departing host that is silent is kept for work that no lease ends.
const silenceLimit = 10 * time.Minute

// workWatch finds out whether the account has work on a departing host: a claim, a start under way, or an unfinished job.
type workWatch struct {
	fleet *Fleet
	host  *Host
	// heardAt is when the host last answered, or else when the watch began.
	heardAt time.Time
	// hadJobs is set if some were unfinished when the spool was last read.
	hadJobs bool
}

func (w *workWatch) mayHaveWork(ctx context.Context) bool {
	state := w.host.State()
	switch {
	case w.host.users.Load() > 0:
		return true
	case state.Connected && len(w.claims()) > 0:
		w.heardAt = time.Now()
		return true
	case state.Down() && state.Snapshot == nil:
		return false
	}
	err := w.ask(ctx)
	switch {
	case ctx.Err() != nil:
		return true
	case err != nil:
		return w.worthAwaiting(ctx, err)
	}
	w.heardAt = time.Now()
	return w.hadJobs || len(w.claims()) > 0 || w.host.users.Load() > 0
}

// ask reads the spool before the claims, as a job that has just ended may still have its node.
func (w *workWatch) ask(ctx context.Context) error {
	spool, err := remote.Call(ctx, w.host.Host, wire.Sweeps, wire.SweepsArgs{}, wire.Poll)
	if err != nil {
		return err
	}
	w.hadJobs = record.AnyUnfinished(spool.Holdings)
	w.host.hasSweeps.Store(len(spool.Holdings) > 0)
	shot, err := w.host.Look(ctx, wire.LookArgs{})
	if err == nil && shot.Trouble != "" {
		return errors.New(shot.Trouble)
	}
	return err
}

// claims are the account's as last seen, but for those made under another name that the machine still has.
func (w *workWatch) claims() []Node {
	shot := w.host.State().Snapshot
	return Where(w.host.Nodes(w.host.Claims()), func(n Node) bool {
		other := w.fleet.Host(n.Claim.Host)
		return n.Mine && (other == nil || other == w.host || !sameAccount(other.State().Snapshot, shot))
	})
}

// worthAwaiting reports whether a silent host may still have the work that it was last seen with. It warns when it
// gives up on some that may run on.
func (w *workWatch) worthAwaiting(ctx context.Context, failure error) bool {
	var limit time.Duration
	endless := w.hadJobs
	for _, node := range w.claims() {
		limit = max(limit, node.Expiry())
		endless = endless || node.Expiry() == 0
		if node.Attempt != nil || node.IsSweepPlace() {
			w.host.hasSweeps.Store(true)
		}
	}
	if endless {
		limit = max(limit, silenceLimit)
	}
	if time.Since(w.heardAt) < limit {
		return true
	}
	if endless {
		w.fleet.Log.WarnContext(ctx, "it has left the config and does not answer, so its nodes and jobs are no longer listed; they may still run",
			"host", w.host.Name(), "error", remote.Cause(failure))
	}
	return false
}
