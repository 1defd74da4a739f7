package jobs

import (
	"context"
	"fmt"
	"time"

	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/wire"
	"github.com/pool/pool/sshpool/internal/launch"
	"github.com/pool/pool/sshpool/internal/remote"
)

// step is one thing that balancing does.
type step interface {
	// key is the same for steps that should not run at once, nor within rest of each other.
	key() (key string, rest time.Duration)
	do(context.Context, *Watch) error
}

// shortRest gives the hosts the time to show what a step has done.
const shortRest = 50 * time.Millisecond

// readOrder comes before anything that turns on what a sweep's jobs need.
type readOrder struct{ sweep *Sweep }

func (s readOrder) key() (string, time.Duration) { return "read " + s.sweep.ID, 0 }

func (s readOrder) do(ctx context.Context, w *Watch) error {
	_, err := w.order(ctx, s.sweep)
	return err
}

type readCards struct{ host *Host }

// A host trusts its reading for three times as long.
func (s readCards) key() (string, time.Duration) { return "cards " + s.host.Name(), 10 * time.Second }

func (s readCards) do(ctx context.Context, w *Watch) error {
	w.readCards(ctx, s.host.Host, wire.GPUStudy)
	return nil
}

// amend brings a holding up to date with what the other hosts know.
type amend struct {
	holding *Holding
	edit    wire.EditArgs
}

func (s amend) key() (string, time.Duration) {
	return fmt.Sprint("amend ", s.holding.ID, " ", s.holding.Revision), shortRest
}

func (s amend) do(ctx context.Context, w *Watch) error {
	_, err := w.edit(ctx, s.holding, s.edit)
	return err
}

// install gives a host a sweep's description and files, and so makes it a place that jobs can be sent to.
type install struct {
	sweep *Sweep
	host  *Host
}

func (s install) key() (string, time.Duration) {
	return "install " + s.sweep.ID + " " + s.host.Name(), shortRest
}

func (s install) do(ctx context.Context, w *Watch) error {
	defer s.host.Use()()
	order := w.knownOrder(s.sweep.ID)
	list, err := w.list(ctx, s.sweep)
	if err != nil {
		return err
	}
	args := installArgs(s.sweep.Sweep, order, list, s.host)
	// This machine's files spare a download, unless they have changed since the submit.
	var sources []launch.Content
	if order.content != nil {
		sources = append(sources, order.content)
	}
	for _, holding := range s.sweep.Holdings {
		sources = append(sources, contentOn(ctx, holding))
	}
	for _, source := range sources {
		if err = w.launcher.Send(ctx, s.host.Host, args.Blobs, source); err == nil {
			break
		}
	}
	if err != nil {
		return err
	}
	holding, err := remote.Call(ctx, s.host.Host.Host, wire.Install, args, installTime(args.Blobs))
	if err == nil {
		w.noteHolding(s.host.Host, holding)
	}
	return err
}

// send begins a move. From then on the jobs cannot start where they are.
type send struct {
	from, to *Holding
	jobs     []record.Run
}

func (s send) key() (string, time.Duration) { return "send " + s.from.ID + " " + s.to.ID, shortRest }

func (s send) do(ctx context.Context, w *Watch) error {
	edit := wire.EditArgs{Changes: changes(wire.Send, s.jobs)}
	for i := range edit.Changes {
		edit.Changes[i].Destination = s.to.ID
	}
	_, err := w.edit(ctx, s.from, edit)
	return err
}

// deliver gives jobs that are leaving to their destination. Once that shows them, they outrank the
// source's copies, which an amend then drops.
type deliver struct {
	sweep    *Sweep
	from, to *Holding
	jobs     []record.Run
}

func (s deliver) key() (string, time.Duration) {
	return fmt.Sprint("deliver ", s.from.ID, " ", s.to.ID, " ", s.jobs[0].Span, s.jobs[0].Generation), shortRest
}

func (s deliver) do(ctx context.Context, w *Watch) error {
	secrets, err := secretsOn(ctx, s.from)
	if err != nil {
		// Another master may have finished the move, and the source has then dropped them.
		return quietIf(remote.IsAnswer(err), err)
	}
	edit := wire.EditArgs{Stops: s.sweep.stopsLacking(s.to), Release: !s.from.Blocked(), Changes: changes(wire.Receive, s.jobs), Secrets: secrets}
	_, err = w.edit(ctx, s.to, edit)
	return err
}

func changes(kind wire.ChangeKind, jobs []record.Run) []wire.Change {
	all := make([]wire.Change, len(jobs))
	for i, run := range jobs {
		all[i] = wire.Change{Kind: kind, Run: run}
	}
	return all
}

// stopStray ends a node whose job has gone on without it.
type stopStray struct {
	host  *Host
	token string
}

func (s stopStray) key() (string, time.Duration) { return "stop " + s.token, time.Second }

func (s stopStray) do(ctx context.Context, _ *Watch) error {
	return stopNodes(ctx, s.host, []wire.Ref{{Token: s.token}}, wire.OwnGrace, "a forced retry has replaced it")
}

// stopNodes waits for wire.Poll at most.
func stopNodes(ctx context.Context, host *Host, refs []wire.Ref, grace time.Duration, reason string) error {
	args := wire.StopArgs{Refs: refs, Grace: grace, Cause: record.CauseStop, Reason: reason}
	_, err := remote.Call(ctx, host.Host.Host, wire.Stop, args, wire.Poll+remote.TimeFor(len(refs)))
	return err
}

// retire finishes a clean that did not reach every host.
type retire struct{ holding *Holding }

func (s retire) key() (string, time.Duration) { return "retire " + s.holding.ID, time.Second }

func (s retire) do(ctx context.Context, _ *Watch) error {
	_, err := s.holding.retire(ctx, false)
	return err
}
