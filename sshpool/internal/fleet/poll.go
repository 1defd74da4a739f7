package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/pool/pool/sshpool/internal/agent/wait"
)

// Poll puts one question to the hosts again and again, and keeps the latest answer of each. Every host
// takes its own time, so a silent one holds up no other. It is safe for concurrent use.
type Poll[T any] struct {
	ask      func(context.Context, *Host) (T, error)
	running  sync.WaitGroup
	answered wait.Broadcast

	mu    sync.Mutex
	hosts []*polled[T]
}

// Answer is what one host last said.
type Answer[T any] struct {
	Host *Host
	// Value came at the time At. Both are zero if the host has never answered.
	Value T
	At    time.Time
	// Err is set if Value can no longer be trusted: the host has since failed, or been silent for its timeout.
	Err error
}

type polled[T any] struct {
	Answer[T]
	// askedAt is zero unless a question is under way.
	askedAt time.Time
	// expected is set while that question is of the latest round, and the host did not fail the one before.
	expected bool
	// final is set if the host was gone when it was last asked, so that its answer stands.
	final bool
}

// NewPoll asks nothing yet.
func NewPoll[T any](ask func(context.Context, *Host) (T, error)) *Poll[T] {
	return &Poll[T]{ask: ask}
}

// Ask begins a round of these hosts, and does not wait. A host that still owes an answer is not asked again.
// One that is gone is asked only once more.
func (p *Poll[T]) Ask(ctx context.Context, hosts []*Host) {
	p.mu.Lock()
	defer p.mu.Unlock()
	known := make(map[*Host]*polled[T], len(p.hosts))
	for _, host := range p.hosts {
		known[host.Host] = host
	}
	p.hosts = make([]*polled[T], len(hosts))
	for i := range hosts {
		host := cmp.Or(known[hosts[i]], &polled[T]{Answer: Answer[T]{Host: hosts[i]}})
		p.hosts[i] = host
		if host.final && host.Host.Gone() {
			continue
		}
		if !host.askedAt.IsZero() {
			host.expected = false
			continue
		}
		host.askedAt, host.final = time.Now(), host.Host.Gone()
		host.expected = host.Err == nil
		p.running.Go(func() {
			value, err := p.ask(ctx, host.Host)
			p.note(host, value, err)
		})
	}
}

func (p *Poll[T]) note(host *polled[T], value T, err error) {
	defer p.answered.Notify()
	p.mu.Lock()
	defer p.mu.Unlock()
	host.askedAt, host.expected = time.Time{}, false
	host.Err = err
	if err == nil {
		host.Value, host.At = value, time.Now()
	}
}

// AwaitAny returns once some host has ever answered, or the round is over.
func (p *Poll[T]) AwaitAny(ctx context.Context) {
	p.await(ctx, func() bool {
		return p.roundOver() || slices.ContainsFunc(p.hosts, func(h *polled[T]) bool { return !h.At.IsZero() })
	})
}

// AwaitRound returns once each host has answered or failed, apart from those that were already silent.
func (p *Poll[T]) AwaitRound(ctx context.Context) { p.await(ctx, p.roundOver) }

func (p *Poll[T]) roundOver() bool {
	return !slices.ContainsFunc(p.hosts, func(h *polled[T]) bool { return h.expected })
}

func (p *Poll[T]) await(ctx context.Context, done func() bool) {
	for {
		next := p.answered.Next()
		p.mu.Lock()
		over := done()
		p.mu.Unlock()
		if over {
			return
		}
		select {
		case <-next:
		case <-ctx.Done():
			return
		}
	}
}

// Answers never waits. They are in the order of the hosts.
func (p *Poll[T]) Answers() []Answer[T] {
	p.mu.Lock()
	defer p.mu.Unlock()
	answers := make([]Answer[T], len(p.hosts))
	for i := range p.hosts {
		answers[i] = p.hosts[i].Answer
		if answers[i].Err == nil {
			answers[i].Err = p.hosts[i].overdue()
		}
	}
	return answers
}

// overdue does not wait for the question to fail, which takes several timeouts, as it dials again first.
func (h *polled[T]) overdue() error {
	timeout := h.Host.Destination().Timeout
	switch {
	case !h.askedAt.IsZero() && time.Since(h.askedAt) >= timeout:
		return h.Host.errorOf(fmt.Errorf("no answer for %v", timeout))
	case h.At.IsZero():
		return h.Host.errorOf(errors.New("no answer yet"))
	}
	return nil
}

// Wait returns when no question is under way. Ending the context that Ask was given hastens that.
func (p *Poll[T]) Wait() { p.running.Wait() }
