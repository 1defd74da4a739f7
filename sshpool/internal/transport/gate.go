package transport

import (
	"context"
	"sync"
)

// gate lets a fixed number of callers in at a time. Of width one, it is a lock that obeys a context.
type gate chan struct{}

func newGate(width int) gate { return make(gate, width) }

// enter waits for room. The function that it returns leaves, and may be called more than once.
func (g gate) enter(ctx context.Context) (leave func(), err error) {
	if ctx.Err() == nil {
		select {
		case g <- struct{}{}:
			return sync.OnceFunc(func() { <-g }), nil
		case <-ctx.Done():
		}
	}
	return nil, context.Cause(ctx)
}

// gates is a gate for each key.
type gates struct {
	mu    sync.Mutex
	byKey map[string]gate
}

func (g *gates) get(key string, width int) gate {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.byKey == nil {
		g.byKey = map[string]gate{}
	}
	if g.byKey[key] == nil {
		g.byKey[key] = newGate(width)
	}
	return g.byKey[key]
}
