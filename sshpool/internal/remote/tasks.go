package remote

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/pool/pool/sshpool/internal/agent/wait"
	"github.com/pool/pool/sshpool/internal/transport"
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

// Err is transport.ErrClosed once Close has been called.
func (t *Tasks) Err() error {
	if t.life.Err() != nil {
		return transport.ErrClosed
	}
	return nil
}

// Pause waits for the duration. It fails if the context ends or the pool is closed first.
func (t *Tasks) Pause(ctx context.Context, d time.Duration) error { return t.WaitFor(ctx, nil, d) }

// WaitFor is Pause, cut short by an event.
func (t *Tasks) WaitFor(ctx context.Context, event <-chan struct{}, limit time.Duration) error {
	both, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(t.life, cancel)()
	wait.For(both, event, limit)
	return cmp.Or(ctx.Err(), t.Err())
}

// Close ends the tasks' context and waits for them.
func (t *Tasks) Close() {
	t.mu.Lock()
	t.end()
	t.mu.Unlock()
	t.running.Wait()
}
