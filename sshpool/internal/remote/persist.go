package remote

import (
	"context"
	"errors"
	"math"
	"time"

	"github.com/pool/pool/sshpool/internal/agent/wait"
	"github.com/pool/pool/sshpool/internal/agent/wire"
	"github.com/pool/pool/sshpool/internal/transport"
)

// Forever as an outage is ridden out until the context ends.
const Forever = time.Duration(math.MaxInt64)

// Retries is the backoff between tries at a host that is out of reach.
func Retries() wait.Backoff {
	return wait.Backoff{First: 20 * time.Millisecond, Most: 2 * time.Second}
}

// Persist is Call, repeated through an outage of up to the given length. Of the calls that
// ride out one outage, one tells the user of it.
func Persist[A, R any](ctx context.Context, h *Host, method wire.Method[A, R], args A, takes, outage time.Duration) (R, error) {
	var since time.Time
	warned := false
	defer func() {
		if warned {
			h.outageTold.Store(false)
		}
	}()
	retries := Retries()
	for {
		reply, err := Call(ctx, h, method, args, takes)
		if err == nil && warned {
			h.shared.Log.InfoContext(ctx, h.Name()+": connected again")
		}
		if err == nil || IsAnswer(err) || errors.Is(err, transport.ErrClosed) || ctx.Err() != nil {
			return reply, err
		}
		if since.IsZero() {
			since = time.Now()
		}
		if time.Since(since) >= outage {
			return reply, err
		}
		if outage > h.Destination().Timeout && time.Since(since) > time.Second && !h.outageTold.Swap(true) {
			warned = true
			h.shared.Log.WarnContext(ctx, err.Error()+"; trying again")
		}
		if err := h.shared.Tasks.Pause(ctx, retries.Next()); err != nil {
			return reply, &Error{Host: h.Name(), Err: err}
		}
	}
}
