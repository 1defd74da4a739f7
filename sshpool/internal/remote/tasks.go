package remote

import (
	"context"
	"sync"
)

// Tasks are the goroutines that outlive the call that starts them, but not the pool.
type Tasks struct {
	life context.Context //nolint:containedctx // It is the pool's own lifetime.
	end  context.CancelFunc

	mu      sync.RWMutex
	running sync.WaitGroup
}

// NewTasks must be closed.
func NewTasks() *Tasks {
	t := &Tasks{}
	t.life, t.end = context.WithCancel(context.Background())
	return t
}

// Go runs a task, and reports false if the pool is closed.
func (t *Tasks) Go(task func(context.Context)) bool {
	t.mu.RLock()
	defer t.mu.RUnlock()
	if t.life.Err() != nil {
		return false
	}
	t.running.Go(func() { task(t.life) })
	return true
}

// Closed is closed once Close has been called.
func (t *Tasks) Closed() <-chan struct{} { return t.life.Done() }

// Close ends the tasks' context and waits for them.
func (t *Tasks) Close() {
	t.mu.Lock()
	t.end()
	t.mu.Unlock()
	t.running.Wait()
}
