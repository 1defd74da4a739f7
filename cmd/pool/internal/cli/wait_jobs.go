package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/pool/pool/cmd/pool/internal/render"
	"github.com/pool/pool/sshpool"
)

// mostEndings is how many jobs that are not done a wait lists.
const mostEndings = 20

// awaitJobs returns the jobs once they have ended or, at the timeout, as they then are. It fails unless all are done.
func (w *waiter) awaitJobs(ctx context.Context, pool *sshpool.Pool, ids []sshpool.JobID) (sshpool.JobList, error) {
	limited := ctx
	if w.timeout > 0 {
		var cancel context.CancelFunc
		limited, cancel = context.WithTimeout(ctx, w.timeout)
		defer cancel()
	}
	list, err := pool.WaitJobs(limited, w.sweepProgress(), ids...)
	timedOut := err != nil && limited.Err() != nil && ctx.Err() == nil
	if timedOut {
		list, err = pool.Jobs(ctx, ids...)
	}
	for _, sweep := range list.Sweeps {
		if render.AllDone(sweep) {
			continue
		}
		total := render.JobTotal(sweep.Counts)
		short := fmt.Errorf("%s: %d of %s done; %s", sweep.ID, sweep.Counts[sshpool.JobDone], render.Count(total, "job"), render.JobCounts(sweep.Counts, sshpool.JobDone))
		if timedOut && sweep.Counts[sshpool.JobWaiting]+sweep.Counts[sshpool.JobRunning]+sweep.Counts[sshpool.JobUnknown] > 0 {
			short = fmt.Errorf("%w: %w", errTimeout, short)
		}
		err = errors.Join(err, short)
	}
	return list, err
}

// sweepProgress is nil where there is no terminal to draw on.
func (a *app) sweepProgress() func([]sshpool.Sweep) {
	if !render.StyleOf(a.Stderr).Terminal {
		return nil
	}
	return a.console.Sweeps
}

func (w *waiter) jobEndings(result waitResult) string {
	if len(result.Sweeps) == 0 {
		return ""
	}
	text := render.Sweeps(result.Sweeps, time.Now(), w.style())
	bad := failedJobs(result.Jobs)
	if len(bad) > 0 {
		text += "\n" + render.Jobs(bad[:min(len(bad), mostEndings)], w.style())
	}
	if len(bad) > mostEndings {
		text += fmt.Sprintf("and %d more; pool jobs --failed ID lists them\n", len(bad)-mostEndings)
	}
	return text
}
