package launch

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/pool/pool/elastic"
	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/wait"
	"github.com/pool/pool/sshpool/internal/agent/wire"
	"github.com/pool/pool/sshpool/internal/fleet"
	"github.com/pool/pool/sshpool/internal/remote"
)

// CleanupTime is how long a caller that has given up still waits for what it began to be undone.
const CleanupTime = 4 * time.Second

// undo takes back all that the attempt may have done, and returns the error to end it with.
// Only when every host that may have a node has said that it is gone can the start go on.
func (a *attempt) undo(ctx context.Context, cause error) error {
	unknown := fleet.Join(fleet.Each(a.parts, func(_ int, p *part) error { return a.undoPart(ctx, p) })...)
	if unknown == nil {
		return cause
	}
	if isRetry(cause) {
		cause = nil
	}
	return fleet.Join(cause, fmt.Errorf("%s\n%w: look with pool ps when the host is back", unknown.Error(), elastic.ErrOutcomeUnknown))
}

// undoPart fails if a worker may be left. A reservation that is left lapses by itself.
func (a *attempt) undoPart(ctx context.Context, p *part) error {
	if p.mayHold == nothing {
		return nil
	}
	// The pool goes on trying for as long as it is open, whoever waits for it.
	done := make(chan error, 1)
	if !a.Fleet.Tasks.Go(func(life context.Context) { a.keepAborting(life, p, done) }) {
		done <- a.Fleet.Closed()
	}
	if p.mayHold == workers {
		return p.awaitAbort(ctx, done)
	}
	if p.host.State().Connected {
		_ = p.awaitAbort(ctx, done)
	}
	return nil
}

// awaitAbort gives up when the host cannot be reached, or some time after the context has ended.
func (p *part) awaitAbort(ctx context.Context, done <-chan error) error {
	cancelled := ctx.Done()
	var limit <-chan time.Time
	for {
		changed := p.host.NextChange()
		if state := p.host.State(); state.Down() {
			return &remote.Error{Host: p.host.Name(), Err: state.WhyNotConnected()}
		}
		select {
		case err := <-done:
			return err
		case <-changed:
		case <-cancelled:
			cancelled, limit = nil, time.After(CleanupTime)
		case <-limit:
			if p.stopping() {
				return nil
			}
			return &remote.Error{Host: p.host.Name(), Err: errors.New("the node has not been seen to end")}
		}
	}
}

// stopping reports whether the host shows that the order has arrived, and only a teardown takes time.
func (p *part) stopping() bool {
	left := fleet.Where(p.host.Claims(), func(n record.Node) bool { return n.Batch == p.claims[0].Batch })
	runsOn := slices.ContainsFunc(left, func(n record.Node) bool { return n.Status.State != record.StateStopping })
	return p.host.State().Connected && len(left) > 0 && !runsOn
}

// keepAborting sends the first outcome. A host may refuse, for one because its disk is full,
// and start the worker all the same once that has passed, so it is asked until it agrees.
func (a *attempt) keepAborting(ctx context.Context, p *part, first chan<- error) {
	err := a.abort(ctx, p)
	first <- err
	for p.mayHold == workers && remote.IsAnswer(err) && wait.Pause(ctx, fleet.RetryEvery) {
		err = a.abort(ctx, p)
	}
}

func (a *attempt) abort(ctx context.Context, p *part) error {
	var outage time.Duration
	if p.mayHold == workers {
		outage = remote.Forever
	}
	args := wire.AbortArgs{Tokens: p.tokens(), Unanswered: p.unanswered}
	if !a.undoAdopted {
		args.Holder = a.Holder.ID
	}
	since := time.Now()
	for {
		reply, err := remote.Persist(ctx, p.host.Host, wire.Abort, args, wire.Poll+p.callTime(), outage)
		live := slices.IndexFunc(reply.Nodes, func(n record.Node) bool { return n.Token != "" && n.End == nil })
		if err != nil || live < 0 {
			return err
		}
		node := fleet.Node{Node: reply.Nodes[live], Host: p.host}
		if err := node.Overdue(since, 0); err != nil {
			return err
		}
	}
}
