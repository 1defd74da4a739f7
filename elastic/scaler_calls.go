package elastic

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

// tell has Run's goroutine apply a call's result. An err that is ErrSuperseded ends Run instead.
func (r *run) tell(ctx context.Context, err error, apply func()) {
	news := func() {
		if errors.Is(err, ErrSuperseded) {
			r.fatal = err
		} else if ctx.Err() == nil {
			apply()
		}
	}
	select {
	case r.news <- news:
	case <-ctx.Done():
	}
}

func (r *run) watch(ctx context.Context) {
	watcher, ok := r.factory.(Watcher)
	if r.watching = ok; !ok {
		return
	}
	r.calls.Go(func() {
		err := watcher.Watch(ctx, func(event Event) { r.tell(ctx, nil, func() { r.happened(event) }) })
		r.tell(ctx, err, func() {
			if r.watching = false; !errors.Is(err, errors.ErrUnsupported) {
				r.complain(ctx, FailedWatch, "", err)
			}
		})
	})
}

func (r *run) relist(ctx context.Context) {
	every := r.policy.Interval
	if r.watching && !r.frozen() {
		every *= relistEvery
	}
	if r.listing || time.Since(r.listedAt) < every {
		return
	}
	r.listing, r.listedAt = true, time.Now()
	began := r.tick()
	r.calls.Go(func() {
		nodes, err := r.factory.Nodes(ctx)
		silent, err := silentHosts(err)
		r.tell(ctx, err, func() {
			r.listing = false
			if errors.Is(err, ErrUnusable) {
				r.fatal = err
				return
			}
			r.complain(ctx, FailedList, "", err)
			if err == nil {
				r.listed(nodes, silent, began)
				r.unheard = slices.DeleteFunc(r.unheard, func(host string) bool { return !slices.Contains(silent, host) })
			}
		})
	})
}

func (r *run) cordon(ctx context.Context, e *entry, d departure) {
	cordoner, ok := r.queue.(Cordoner)
	if !ok {
		return
	}
	e.inCall, e.whyLeaving = true, d.why
	r.calls.Go(func() {
		bounded, cancel := context.WithTimeout(ctx, queueTimeout)
		defer cancel()
		err := cordoner.Cordon(bounded, d.id)
		r.tell(ctx, nil, func() {
			e.cordoned = err == nil
			if e.cordoned {
				r.policy.Logger.InfoContext(ctx, "cordoned node", "node", d.id, "reason", d.why)
			}
			r.endCall(ctx, e, FailedCordon, err)
		})
	})
}

// stop retires the node, unless an earlier stop got that far, and shuts it down.
func (r *run) stop(ctx context.Context, e *entry, d departure) {
	e.inCall, e.leaving = true, true
	if e.retired {
		r.shutDown(ctx, e)
		return
	}
	e.whyLeaving = d.why
	r.calls.Go(func() {
		bounded, cancel := context.WithTimeout(ctx, queueTimeout)
		defer cancel()
		err := r.queue.Retire(bounded, d.id)
		r.tell(ctx, nil, func() { r.retired(ctx, e, d, err) })
	})
}

func (r *run) retired(ctx context.Context, e *entry, d departure, err error) {
	switch now := time.Now(); {
	case errors.Is(err, ErrBusy):
		e.busyAt, e.absentSince = now, now
		r.endCall(ctx, e, FailedRetire, nil)
		e.retryAt = now.Add(r.policy.Interval)
		return
	case err != nil:
		r.endCall(ctx, e, FailedRetire, err)
		return
	case d.fault:
		r.policy.Logger.WarnContext(ctx, "stopping node", "node", d.id, "reason", d.why)
		r.blame(e, Failure{Kind: FailedJoin, Node: d.id, Err: fmt.Errorf("node %s: %s", d.id, d.why)})
	default:
		r.policy.Logger.InfoContext(ctx, "stopping node", "node", d.id, "reason", d.why)
	}
	e.retired, e.failing = true, nil
	r.shutDown(ctx, e)
}

func (r *run) shutDown(ctx context.Context, e *entry) {
	node := e.Node
	r.calls.Go(func() {
		err := r.factory.Shutdown(ctx, node.ID)
		r.tell(ctx, err, func() {
			r.endCall(ctx, e, FailedStop, err)
			if err == nil && r.nodes[node.ID] == e {
				r.gone(node)
			}
		})
	})
}

func (r *run) endCall(ctx context.Context, e *entry, kind FailureKind, err error) {
	e.failing = r.complain(ctx, kind, e.ID, err)
	if e.inCall, e.leaving = false, false; err != nil {
		e.retryAt = time.Now().Add(5 * r.policy.Backoff)
	}
}
