package fleet

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/pool/pool/elastic"
	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/wire"
	"github.com/pool/pool/sshpool/internal/remote"
)

// Watch reports the events of the holder's group, from what the hosts announce.
func (h *Holder) Watch(ctx context.Context, report func(elastic.EventKind, Node)) error {
	f, seen := h.fleet, map[string]Node{}
	// A host that was dialled for a status announces nothing until it is asked something.
	for _, host := range f.Hosts {
		if host.State().Connected {
			f.tasks.Go(func(life context.Context) { _, _ = host.Look(life, wire.LookArgs{}) })
		}
	}
	for {
		changed := f.nextChange()
		for _, host := range f.Hosts {
			if state := host.State(); !state.Connected && time.Since(state.FailedAt) > retryEvery {
				host.Dial(wire.LookArgs{})
			}
		}
		now := map[string]Node{}
		for _, node := range h.members(recall(f.Hosts)) {
			before, known := seen[node.Token]
			if node.Unknown && node.Host.State().FailedAt.IsZero() {
				// The connection broke, and a new one may be only a moment away.
				if known {
					now[node.Token] = before
				}
				continue
			}
			now[node.Token] = node
			for _, kind := range eventsBetween(before, known, node) {
				report(kind, node)
			}
		}
		for _, token := range slices.Sorted(maps.Keys(seen)) {
			if _, live := now[token]; !live {
				reportEnd(ctx, seen[token], report)
			}
		}
		seen = now
		if err := Join(f.pause(ctx, changed, time.Second), h.Err()); err != nil {
			return err
		}
	}
}

func eventsBetween(before Node, known bool, now Node) (kinds []elastic.EventKind) {
	running := func(n Node) bool { return !n.Unknown && n.Status.State == record.StateRunning }
	if !known {
		kinds = append(kinds, elastic.NodeStarted)
	}
	if now.Unknown && !before.Unknown {
		kinds = append(kinds, elastic.NodeLost)
	}
	if (running(now) && !running(before)) || (!now.Unknown && now.Status.WasReady && !before.Status.WasReady) {
		kinds = append(kinds, elastic.NodeReady)
	}
	return kinds
}

func reportEnd(ctx context.Context, last Node, report func(elastic.EventKind, Node)) {
	ended, err := remote.Call(ctx, last.Host.Host, wire.Await, wire.AwaitArgs{Ref: last.Ref(), Until: wire.Ended}, wire.Poll)
	if ctx.Err() != nil {
		return
	}
	if err != nil || ended.End == nil {
		ended = last.Node
		ended.End = &record.End{Time: time.Now(), Cause: record.CauseLost, Reason: "its record could not be read", ExitCode: record.NoExitCode}
	}
	if ended.Status.WasReady && !last.Status.WasReady {
		report(elastic.NodeReady, Node{Node: ended, Host: last.Host})
	}
	report(elastic.NodeExited, Node{Node: ended, Host: last.Host})
}
