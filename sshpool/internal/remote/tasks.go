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
	// whole is nil unless these are a Subset.
	whole *Tasks

	mu      sync.RWMutex
	running sync.WaitGroup
}

// NewTasks must be closed.
func NewTasks() *Tasks {
	t := &Tasks{}
	t.life, t.end = context.WithCancel(context.Background())
	return t
}

// Subset returns tasks that end with these, or earlier if they are closed themselves. Nothing refers
// to a subset in which no task runs, so it need not be closed.
func (t *Tasks) Subset() *Tasks {
	subset := NewTasks()
	subset.whole = t
	return subset
}

// Go runs a task, and reports false if the tasks are closed.
func (t *Tasks) Go(task func(context.Context)) bool {
	t.mu.RLock()
	defer t.mu.RUnlock()
	if t.life.Err() != nil {
		return false
	}
	if t.whole == nil {
		t.running.Go(func() { task(t.life) })
		return true
	}
	t.running.Add(1)
	started := t.whole.Go(func(life context.Context) {
		defer t.running.Done()
		ctx, cancel := t.UntilClosed(life)
		defer cancel()
		task(ctx)
	})
	if !started {
		t.running.Done()
	}
	return started
}

// UntilClosed returns a context that Close ends too. The Close of a subset's whole does not.
func (t *Tasks) UntilClosed(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(t.life, cancel)
	return ctx, func() {
		stop()
		cancel()
	}
}

// Err is transport.ErrClosed once Close has been called on these very tasks.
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
	both, cancel := t.UntilClosed(ctx)
	defer cancel()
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
