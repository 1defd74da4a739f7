package fleet

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/wire"
	"github.com/pool/pool/sshpool/internal/remote"
)

// A gang's own timers leave one gap: a master that dies between confirming some members and the
// rest. The rest then end, and their hosts list the gang as abandoned. Those that were confirmed
// run on until a master that has come to change something, and not just to look, sees both.

// searchPatience is how long the search for an abandoned gang waits for a host to accept a login.
const searchPatience = time.Second

// EndAbandonedGangs stops what is left of the account's abandoned gangs, as far as the connected
// hosts show them. It dials no host, and reports whether it found any. What it fails to stop is
// left to the next master.
func (f *Fleet) EndAbandonedGangs(ctx context.Context) bool {
	abandoned := abandonedBatches(f.Hosts())
	if len(abandoned) == 0 {
		return false
	}
	left := LastSeen(f.Hosts()).claims(func(claim *record.Node) bool {
		return claim.Mine && claim.Committed() && abandoned[claim.Batch] && claim.Status.State != record.StateStopping
	})
	left = Where(left, func(n Node) bool { return !n.Unknown })
	Each(ByHost(Handles(left)), func(_ int, share *HostShare) error {
		args := wire.StopArgs{
			Refs:   share.Refs,
			Grace:  wire.OwnGrace,
			Cause:  record.CauseGang,
			Reason: "its master went away before the whole gang had started",
		}
		_, err := remote.Call(ctx, share.Host.Host, wire.Stop, args, wire.Poll+remote.TimeFor(len(args.Refs)))
		return err
	})
	return len(left) > 0
}

// LookToAct is Look for a master that has come to start or stop nodes. It shows the hosts after
// their abandoned gangs have been ended.
func (f *Fleet) LookToAct(ctx context.Context, hosts []*Host) Survey {
	survey := Look(ctx, hosts, wire.LookArgs{})
	if f.EndAbandonedGangs(ctx) {
		for i := range survey {
			survey[i].Snapshot = survey[i].Host.State().Snapshot
		}
	}
	return survey
}

func abandonedBatches(hosts []*Host) map[string]bool {
	abandoned := map[string]bool{}
	for _, host := range hosts {
		if state := host.State(); state.Connected {
			for _, batch := range state.Snapshot.Abandoned {
				abandoned[batch] = true
			}
		}
	}
	return abandoned
}

// WatchForAbandonedGangs ends abandoned gangs while its caller works on some nodes. It begins
// with a search from the hosts of those nodes. The returned function waits for that, and then ends the watch.
func (f *Fleet) WatchForAbandonedGangs(ctx context.Context, handles []Handle) (finish func()) {
	watching, stop := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() {
		Each(ByHost(handles), func(_ int, share *HostShare) error { return share.Host.Connect(ctx) })
		f.SearchForAbandonedGangs(ctx)
		for {
			changed := f.Events.Changed.Next()
			f.EndAbandonedGangs(ctx)
			if f.Tasks.WaitFor(watching, changed, remote.Forever) != nil {
				return
			}
		}
	})
	return func() {
		stop()
		running.Wait()
	}
}

// SearchForAbandonedGangs dials the other hosts if the connected ones show a sign of such a gang.
func (f *Fleet) SearchForAbandonedGangs(ctx context.Context) {
	if len(abandonedBatches(f.Hosts())) > 0 || f.seesPartOfAGang() {
		f.dialAll(ctx)
	}
}

// seesPartOfAGang reports whether the hosts show some members of one of the account's gangs, and
// not all. Members of a gang always have ports, which tells them from most queued nodes.
func (f *Fleet) seesPartOfAGang() bool {
	members := LastSeen(f.Hosts()).claims(func(claim *record.Node) bool {
		return claim.Mine && claim.Size > 1 && claim.Want.Port != 0
	})
	seen := map[string]int{}
	for i := range members {
		seen[members[i].Batch]++
	}
	return slices.ContainsFunc(members, func(n Node) bool { return seen[n.Batch] < n.Size })
}

// dialAll returns when each host has answered or failed, or has not accepted a login in good time.
func (f *Fleet) dialAll(ctx context.Context) {
	for _, host := range f.Hosts() {
		if !host.State().Down() {
			host.Dial(wire.LookArgs{})
		}
	}
	began := time.Now()
	for {
		progressed := f.Events.Progressed.Next()
		awaited := slices.ContainsFunc(f.Hosts(), func(host *Host) bool {
			state := host.State()
			return state.Dialing() && (state.LoggedIn || time.Since(began) < searchPatience)
		})
		if !awaited || f.Tasks.WaitFor(ctx, progressed, searchPatience) != nil {
			return
		}
	}
}
