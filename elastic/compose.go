package elastic

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
)

// Compose returns a Factory that creates each node with the first of the factories that can:
// the lab, say, and then a cloud. Their node ids must not collide.
//
// Create moves on after any failure but [ErrOutcomeUnknown] and [ErrSuperseded], and returns
// [ErrUnsatisfiable] or [ErrUnusable] only if all of them do.
// A factory that cannot list its nodes makes the list partial, unless none can.
// The result is an [Adopter] and a [Watcher], whose Watch fails with
// [errors.ErrUnsupported] unless all of the factories are Watchers.
func Compose(factories ...Factory) Factory {
	return &composite{factories: slices.Clone(factories), known: map[NodeID]sighting{}}
}

type composite struct {
	factories []Factory

	mu    sync.Mutex
	clock tick
	// known routes Shutdown, and stands in for a factory that cannot list.
	known map[NodeID]sighting
}

type sighting struct {
	node    Node
	factory int
	heard   tick
}

func (c *composite) Create(ctx context.Context, req Request) (Node, error) {
	var never, unusable, notNow []error
	for i, f := range c.factories {
		node, err := f.Create(ctx, req)
		switch {
		case err == nil:
			c.note(i, node)
			return node, nil
		case ctx.Err() != nil || errors.Is(err, ErrOutcomeUnknown) || errors.Is(err, ErrSuperseded):
			return Node{}, err
		case errors.Is(err, ErrUnsatisfiable):
			never = append(never, err)
		case errors.Is(err, ErrUnusable):
			unusable = append(unusable, err)
		default:
			notNow = append(notNow, err)
		}
	}
	switch {
	case notNow != nil || (unusable != nil && never != nil):
		return Node{}, notNowOf(notNow, unusable)
	case unusable != nil:
		return Node{}, errors.Join(unusable...)
	case never != nil:
		return Node{}, errors.Join(never...)
	}
	return Node{}, fmt.Errorf("there is no factory: %w", ErrUnsatisfiable)
}

// notNowOf joins the failures that may pass. Those of unusable factories are only mentioned, as
// they must not end a Scaler that another factory can serve.
func notNowOf(failures, unusable []error) error {
	var judges []roomJudge
	allJudge := true
	for _, err := range failures {
		if judge := judgeOf(err); judge != nil {
			judges = append(judges, judge)
		} else if errors.Is(err, ErrNoCapacity) {
			allJudge = false
		}
	}
	for _, err := range unusable {
		failures = append(failures, errors.New(err.Error()))
	}
	return &jointRefusalError{error: errors.Join(failures...), judges: judges, allJudge: allJudge}
}

// jointRefusalError is the failures of several factories.
type jointRefusalError struct {
	error
	judges []roomJudge
	// allJudge is false if some factory that lacked room cannot tell what was in the way.
	allJudge bool
}

func (e *jointRefusalError) Unwrap() error { return e.error }

func (e *jointRefusalError) FitsWithout(nodes []NodeID) bool {
	return slices.ContainsFunc(e.judges, func(judge roomJudge) bool { return judge.FitsWithout(nodes) })
}

func (c *composite) Nodes(ctx context.Context) ([]Node, error) {
	return c.gather(ctx, func(ctx context.Context, f Factory) ([]Node, error) { return f.Nodes(ctx) })
}

// Adopt fails if a factory adopts nothing, as a later list would show nodes whose leases nobody renews.
func (c *composite) Adopt(ctx context.Context) ([]Node, error) {
	var mu sync.Mutex
	var failures []error
	nodes, err := c.gather(ctx, func(ctx context.Context, f Factory) ([]Node, error) {
		nodes, err := adoptOrList(ctx, f)
		_, adopts := f.(Adopter)
		if _, failure := silentHosts(err); adopts && failure != nil {
			mu.Lock()
			defer mu.Unlock()
			failures = append(failures, failure)
		}
		return nodes, err
	})
	if failures != nil {
		return nil, errors.Join(failures...)
	}
	return nodes, err
}

func adoptOrList(ctx context.Context, f Factory) ([]Node, error) {
	if adopter, ok := f.(Adopter); ok {
		return adopter.Adopt(ctx)
	}
	return f.Nodes(ctx)
}

func (c *composite) gather(ctx context.Context, list func(context.Context, Factory) ([]Node, error)) ([]Node, error) {
	c.mu.Lock()
	c.clock++
	began := c.clock
	c.mu.Unlock()

	lists, errs := make([][]Node, len(c.factories)), make([]error, len(c.factories))
	var calls sync.WaitGroup
	for i, f := range c.factories {
		calls.Go(func() { lists[i], errs[i] = list(ctx, f) })
	}
	calls.Wait()
	all := errors.Join(errs...)
	if ctx.Err() != nil || errors.Is(all, ErrSuperseded) {
		return nil, errors.Join(ctx.Err(), all)
	}
	var silent []string
	unlisted := 0
	for i := range c.factories {
		if hosts, err := silentHosts(errs[i]); err == nil {
			silent = append(silent, hosts...)
			c.replace(i, lists[i], began)
		} else {
			silent, lists[i] = append(silent, fmt.Sprintf("factory %d", i+1)), c.lastSeen(i)
			unlisted++
		}
	}
	if all != nil && unlisted == len(c.factories) {
		return nil, all
	}
	if all != nil {
		return slices.Concat(lists...), &PartialError{Hosts: silent, Err: all}
	}
	return slices.Concat(lists...), nil
}

// Shutdown succeeds for an id that no factory lists: that node has ended.
func (c *composite) Shutdown(ctx context.Context, id NodeID) error {
	f := c.ownerOf(id)
	if f == nil {
		_, err := c.Nodes(ctx)
		if f = c.ownerOf(id); f == nil {
			return err
		}
	}
	return f.Shutdown(ctx, id)
}

func (c *composite) Watch(ctx context.Context, report func(Event)) error {
	for i, f := range c.factories {
		if _, ok := f.(Watcher); !ok {
			return fmt.Errorf("factory %d cannot be watched: %w", i+1, errors.ErrUnsupported)
		}
	}
	watching, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	var calls sync.WaitGroup
	var turn sync.Mutex
	for i, f := range c.factories {
		calls.Go(func() {
			stop(f.(Watcher).Watch(watching, func(event Event) {
				c.note(i, event.Node)
				turn.Lock()
				defer turn.Unlock()
				report(event)
			}))
		})
	}
	<-watching.Done()
	calls.Wait()
	if err := ctx.Err(); err != nil {
		return err
	}
	return context.Cause(watching)
}
