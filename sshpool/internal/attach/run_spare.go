package attach

import (
	"context"
	"sync"
	"time"

	"github.com/pool/pool/sshpool/internal/agent/wire"
	"github.com/pool/pool/sshpool/internal/fleet"
	"github.com/pool/pool/sshpool/internal/launch"
	"github.com/pool/pool/sshpool/internal/remote"
)

// spareEvery is well within the least wire.SpareTerm.
const spareEvery = 30 * time.Second

// spareFromClean keeps a clean from the run's nodes until done is called.
func (r *run) spareFromClean(ctx context.Context) (done func()) {
	var renewing sync.WaitGroup
	running, end := context.WithCancel(ctx)
	renewing.Go(func() {
		for r.fleet.Tasks.Pause(running, spareEvery) == nil {
			r.spare(running, wire.SpareArgs{}, func(*member) bool { return true })
		}
	})
	return func() {
		end()
		renewing.Wait()
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), launch.CleanupTime)
		defer cancel()
		// On a host that is away the sparing runs out by itself. So it is left to after a failed
		// fetch, which gives the user time for pool cp.
		r.spare(ctx, wire.SpareArgs{Done: true}, func(m *member) bool { return !m.unfetched && m.Host.State().Connected })
	}
}

func (r *run) spare(ctx context.Context, how wire.SpareArgs, concerns func(*member) bool) {
	members, _ := r.listMembers()
	var handles []fleet.Handle
	for _, m := range fleet.Where(members, concerns) {
		handles = append(handles, m.Handle())
	}
	fleet.Each(fleet.ByHost(handles), func(_ int, share *fleet.HostShare) error {
		args := how
		for _, ref := range share.Refs {
			args.Tokens = append(args.Tokens, ref.Token)
		}
		if _, err := remote.Call(ctx, share.Host.Host, wire.Spare, args, 0); err != nil {
			r.fleet.Log.DebugContext(ctx, "cannot tell the host which nodes a clean must spare", "error", err)
		}
		return nil
	})
}
