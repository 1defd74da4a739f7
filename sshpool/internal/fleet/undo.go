package fleet

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/pool/pool/elastic"
	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/wire"
	"github.com/pool/pool/sshpool/internal/remote"
)

// cancelledWait is how long a caller that has given up still waits for its start to be undone.
const cancelledWait = 4 * time.Second

// undo takes back all that the attempt may have done, and returns the error to end it with.
// Only when every host that may have a node has said that it is gone can the start go on.
func (a *attempt) undo(ctx context.Context, cause error) error {
	errs := Each(a.parts, func(_ int, p *part) error {
		if !p.touched {
			return nil
		}
		done := make(chan error, 1)
		// The pool goes on trying for as long as it is open, whoever waits for it.
		if !a.fleet.tasks.Go(func(life context.Context) { done <- a.abort(life, p) }) {
			done <- a.fleet.Closed()
		}
		if !p.sent && !p.host.State().Connected {
			return nil
		}
		if err := awaitUndo(ctx, p, done); p.sent {
			return err
		}
		return nil
	})
	unknown := Join(errs...)
	if unknown == nil {
		return cause
	}
	if errors.Is(cause, errAgain) {
		cause = nil
	}
	return Join(cause, errorOf(elastic.ErrOutcomeUnknown, "%v\n%v: look with pool ps when the host is back", unknown, elastic.ErrOutcomeUnknown))
}

func awaitUndo(ctx context.Context, p *part, done <-chan error) error {
	cancelled, limit := ctx.Done(), (<-chan time.Time)(nil)
	for look := time.Tick(50 * time.Millisecond); ; {
		select {
		case err := <-done:
			return err
		case <-cancelled:
			cancelled, limit = nil, time.After(cancelledWait)
		case <-limit:
			if p.stopping() {
				return nil
			}
			return &remote.Error{Host: p.host.Name(), Err: errors.New("the node has not been seen to end")}
		case <-look:
			if state := p.host.State(); !state.Connected && !state.FailedAt.IsZero() {
				return &remote.Error{Host: p.host.Name(), Err: failureOf(state)}
			}
		}
	}
}

// stopping reports whether the host shows that the order has arrived, and only a teardown takes time.
func (p *part) stopping() bool {
	state, tokens := p.host.State(), p.tokens()
	left := slices.DeleteFunc(slices.Clone(state.Snapshot.Claims), func(n record.Node) bool { return !slices.Contains(tokens, n.Token) })
	return state.Connected && len(left) > 0 && !slices.ContainsFunc(left, func(n record.Node) bool { return n.Status.State != record.StateStopping })
}

func (a *attempt) abort(ctx context.Context, p *part) error {
	outage := Forever
	if !p.sent {
		// A reservation goes by itself.
		outage = 0
	}
	args := wire.AbortArgs{Tokens: p.tokens()}
	if !a.job.gang() {
		// A gang is all or none, whoever has adopted some of it.
		args.Holder = a.job.Holder.id
	}
	for since := time.Now(); ; {
		reply, err := persistFor(ctx, a.fleet, p.host, wire.Abort, args, wire.Poll, outage)
		live := slices.IndexFunc(reply.Nodes, func(n record.Node) bool { return n.Token != "" && n.End == nil })
		if err != nil || live < 0 {
			return err
		}
		if err := overdue(Node{Node: reply.Nodes[live], Host: p.host}, since, 0); err != nil {
			return err
		}
	}
}
