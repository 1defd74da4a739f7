package group

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/pool/pool/elastic"
	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/wire"
	"github.com/pool/pool/sshpool/internal/fleet"
	"github.com/pool/pool/sshpool/internal/lease"
	"github.com/pool/pool/sshpool/internal/remote"
)

// watcher turns what the hosts announce of a group into events.
type watcher struct {
	holder *lease.Holder
	report func(elastic.EventKind, fleet.Node)
	// seen holds the members as they were last reported, by token.
	seen map[string]fleet.Node
}

// Watch reports the events of the holder's group, until the context ends or the group is lost.
func Watch(ctx context.Context, f *fleet.Fleet, holder *lease.Holder, report func(elastic.EventKind, fleet.Node)) error {
	w := &watcher{holder: holder, report: report, seen: map[string]fleet.Node{}}
	defer holder.Listen()()
	for {
		changed := f.Events.Changed.Next()
		if err := holder.Err(); err != nil {
			return err
		}
		allConnected := redial(f.Hosts())
		allAccountedFor := w.reportEnds(ctx, w.reportChanges(fleet.LastSeen(f.Hosts())))
		limit := remote.Forever
		if !allConnected || !allAccountedFor {
			// No host announces its return, nor the end of a node whose claim is gone already.
			limit = time.Second
		}
		if err := f.Tasks.WaitFor(ctx, changed, limit); err != nil {
			return err
		}
	}
}

func redial(hosts []*fleet.Host) (allConnected bool) {
	allConnected = true
	for _, host := range hosts {
		state := host.State()
		allConnected = allConnected && state.Connected
		if !state.Connected && time.Since(state.FailedAt) > fleet.RetryEvery {
			host.Dial(wire.LookArgs{})
		}
	}
	return allConnected
}

// reportChanges returns the members that the survey no longer shows.
func (w *watcher) reportChanges(survey fleet.Survey) (gone []fleet.Node) {
	members := w.holder.Members(survey)
	for _, node := range members {
		if node.Unknown && !node.Host.State().Down() {
			// The connection broke, and a new one may be only a moment away.
			continue
		}
		before, known := w.seen[node.Token]
		w.seen[node.Token] = node
		for _, kind := range eventsBetween(before, known, node) {
			w.report(kind, node)
		}
	}
	shown := tokensOf(members)
	for token, node := range w.seen {
		if !shown[token] {
			gone = append(gone, node)
		}
	}
	slices.SortFunc(gone, func(a, b fleet.Node) int { return strings.Compare(a.Token, b.Token) })
	return gone
}

func eventsBetween(before fleet.Node, known bool, now fleet.Node) (kinds []elastic.EventKind) {
	running := func(n fleet.Node) bool { return !n.Unknown && n.Status.State == record.StateRunning }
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

// reportEnds asks what became of the nodes that are gone, and reports whether all had ended.
// One whose claim was deleted lives on.
func (w *watcher) reportEnds(ctx context.Context, gone []fleet.Node) (allEnded bool) {
	allEnded = true
	for i, found := range fleet.Find(ctx, fleet.Handles(gone), wire.Ended) {
		last, ended := gone[i], found.Node
		if ctx.Err() != nil || (found.Err == nil && ended.End == nil) {
			allEnded = false
			continue
		}
		if found.Err != nil {
			ended = fleet.Node{Node: last.Node, Host: last.Host}
			ended.End = &record.End{Time: time.Now(), Cause: record.CauseLost, Reason: "its record could not be read", ExitCode: record.NoExitCode}
		}
		delete(w.seen, last.Token)
		if ended.Status.WasReady && !last.Status.WasReady {
			w.report(elastic.NodeReady, ended)
		}
		w.report(elastic.NodeExited, ended)
	}
	return allEnded
}
