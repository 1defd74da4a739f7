package elastic

import (
	"context"
	"errors"
	"time"
)

func (r *run) start(ctx context.Context, o order) {
	c := r.launched(o)
	r.calls.Go(func() {
		node, err := r.create(ctx, c, o)
		r.tell(ctx, err, func() {
			r.noteUsability(err)
			if err != nil {
				r.startFailed(ctx, c, err)
				return
			}
			r.policy.Logger.InfoContext(ctx, "started node", "node", node.ID, "request", c.order.reason.String())
			r.created(c, node)
		})
	})
}

// create asks for the order's node and, if there is no room for that, for smaller ones.
func (r *run) create(ctx context.Context, c *entry, o order) (Node, error) {
	node, refusal := r.factory.Create(ctx, o.ask)
	err := refusal
	for _, smaller := range o.fallbacks(refusal) {
		r.tell(ctx, nil, func() { r.shrunk(c, smaller, refusal) })
		node, err = r.factory.Create(ctx, smaller)
		if !errors.Is(err, ErrNoCapacity) && !errors.Is(err, ErrUnsatisfiable) {
			break
		}
	}
	if errors.Is(err, ErrUnsatisfiable) && errors.Is(refusal, ErrNoCapacity) {
		// A Factory's defaults can make the bare request the larger of the two.
		return node, refusal
	}
	return node, err
}

func (r *run) startFailed(ctx context.Context, c *entry, err error) {
	news := r.failed(c, err)
	switch {
	case !news || r.fatal != nil:
	case errors.Is(err, ErrNoCapacity):
		r.policy.Logger.InfoContext(ctx, "waiting for room", "request", c.order.reason.String(), "error", err)
	case errors.Is(err, ErrUnsatisfiable):
		r.reject(ctx, c.order.reason, err)
	default:
		r.policy.Logger.WarnContext(ctx, FailedStart.callWarning(), "request", c.order.reason.String(), "error", err)
	}
}

// noteUsability ends Run if the Factory has never worked, or has been beyond use for too long.
func (r *run) noteUsability(err error) {
	now := time.Now()
	if !errors.Is(err, ErrUnusable) {
		r.unusableSince, r.unusableAt = time.Time{}, time.Time{}
		return
	}
	// A gap beyond the longest back-off means that no node was wanted, and the fault may have
	// gone unseen. The extra minute is for the failed start itself.
	if now.Sub(r.unusableAt) > longestBackoff*r.policy.Backoff+r.policy.Interval+time.Minute {
		r.unusableSince = now
	}
	r.unusableAt = now
	if !r.worked || now.Sub(r.unusableSince) >= repairTime {
		r.fatal = err
	}
}

// rejectMalformed takes no place and asks no Factory, so that it also works while the pool is full.
func (r *run) rejectMalformed(ctx context.Context, req Request) {
	err := req.rejection()
	key, now := shapeOf(req), r.tick()
	r.setbacks[key] = r.setbacks[key].after(req, err, now, now, time.Now(), r.policy.Backoff)
	r.noteFailure(Failure{Kind: FailedStart, Request: &req, Err: err})
	r.reject(ctx, req, err)
}

func (r *run) reject(ctx context.Context, req Request, cause error) {
	r.policy.Logger.WarnContext(ctx, FailedStart.callWarning(), "request", req.String(), "error", cause)
	if rejecter, ok := r.queue.(Rejecter); ok {
		r.calls.Go(func() { rejecter.Reject(ctx, req, cause) })
	}
}
