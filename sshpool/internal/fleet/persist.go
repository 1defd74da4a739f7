package fleet

import (
	"context"
	"errors"
	"math"
	"time"

	"github.com/pool/pool/sshpool/internal/agent/wire"
	"github.com/pool/pool/sshpool/internal/remote"
	"github.com/pool/pool/sshpool/internal/transport"
)

// Forever as an outage is ridden out until the context ends.
const Forever = time.Duration(math.MaxInt64)

// persistFor repeats a call through an outage of up to the given length. Wait is as for remote.Call.
func persistFor[A, R any](ctx context.Context, f *Fleet, host *Host, method wire.Method[A, R], args A, wait, outage time.Duration) (R, error) {
	var since time.Time
	warned := false
	for delay := 20 * time.Millisecond; ; delay = min(2*delay, 2*time.Second) {
		reply, err := remote.Call(ctx, host.Host, method, args, wait)
		if err == nil || remote.IsAnswer(err) || errors.Is(err, transport.ErrClosed) || ctx.Err() != nil {
			if warned && err == nil {
				f.Log.InfoContext(ctx, host.Name()+": connected again")
			}
			return reply, err
		}
		if since.IsZero() {
			since = time.Now()
		}
		if time.Since(since) >= outage {
			return reply, err
		}
		if !warned && outage > host.Target.Timeout && time.Since(since) > time.Second {
			warned = true
			f.Log.WarnContext(ctx, err.Error()+"; trying again")
		}
		if f.pause(ctx, nil, delay) != nil {
			return reply, &remote.Error{Host: host.Name(), Err: errors.Join(ctx.Err(), f.Closed())}
		}
	}
}
