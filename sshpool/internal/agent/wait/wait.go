// Package wait is the few ways in which the master and the agent wait: a pause, a backoff,
// a broadcast, and a lock that may be held meanwhile.
package wait

import (
	"context"
	"sync"
	"time"
)

// Pause waits for the duration, and reports false if the context ends first.
func Pause(ctx context.Context, d time.Duration) bool { return For(ctx, nil, d) }

// For waits for an event, for the limit at most. It reports false if the context has ended.
func For(ctx context.Context, event <-chan struct{}, limit time.Duration) bool {
	timer := time.NewTimer(limit)
	defer timer.Stop()
	select {
	case <-event:
	case <-timer.C:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// Wake leaves a value in a channel that has room for one, unless it holds one already.
func Wake(waiter chan<- struct{}) {
	select {
	case waiter <- struct{}{}:
	default:
	}
}

// Backoff gives delays that double from First up to Most.
type Backoff struct {
	First, Most time.Duration

	last time.Duration
}

// Next returns the next delay.
func (b *Backoff) Next() time.Duration {
	b.last = min(max(2*b.last, b.First), b.Most)
	return b.last
}

// Reset makes the next delay First again.
func (b *Backoff) Reset() { b.last = 0 }

// Pause waits for the next delay, and reports false if the context ends first.
func (b *Backoff) Pause(ctx context.Context) bool { return Pause(ctx, b.Next()) }

// Broadcast wakes all who wait for the next change of something. Its zero value is ready for use.
type Broadcast struct {
	mu   sync.Mutex
	next chan struct{}
}

// Next returns a channel that the next Notify closes. A waiter takes it before it reads the
// thing that changes, so that no change falls in between.
func (b *Broadcast) Next() <-chan struct{} {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.next == nil {
		b.next = make(chan struct{})
	}
	return b.next
}

// Notify says that the thing has changed.
func (b *Broadcast) Notify() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.next != nil {
		close(b.next)
		b.next = nil
	}
}

// Mutex is for a lock that is held across a wait or a system call. Under synctest, time stands
// still for as long as anyone waits for a sync.Mutex, so its holder would never wake.
type Mutex struct {
	once sync.Once
	held chan struct{}
}

// Lock waits for the lock.
func (m *Mutex) Lock() {
	m.once.Do(func() { m.held = make(chan struct{}, 1) })
	m.held <- struct{}{}
}

// Unlock lets go of it.
func (m *Mutex) Unlock() { <-m.held }
