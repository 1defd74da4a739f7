package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/pool/pool/sshpool/internal/agent/wire"
	"github.com/pool/pool/sshpool/internal/shipment"
)

// Foreground ties a job to its caller.
type Foreground struct {
	Stdin   io.Reader
	Output  func(Node) (stdout, stderr io.Writer)
	Ready   func([]Node)
	Signals <-chan os.Signal
	Resize  func(context.Context) (wire.Terminal, bool)
}

// run is a job in the foreground.
type run struct {
	fleet *Fleet
	Foreground
	helpers sync.WaitGroup

	mu sync.Mutex
	// read has a channel for each log's reader, closed when it is done. Readers outlast a
	// cancelled run, for what the worker says as it stops.
	read map[string]chan struct{}
}

// Run starts the job and stays with it. It returns the nodes once all have ended, the one
// that failed first before the others. One member's failure stops the rest.
func (f *Fleet) Run(ctx context.Context, job Job, fg Foreground) ([]Node, error) {
	r := &run{fleet: f, Foreground: fg, read: map[string]chan struct{}{}}
	reading, stopReading := context.WithCancel(context.WithoutCancel(ctx))
	ctx, cancel := context.WithCancelCause(ctx)
	defer func() {
		cancel(nil)
		stopReading()
		r.helpers.Wait()
		r.awaitReadersBriefly()
	}()

	job.Attached, job.Stdin = true, fg.Stdin != nil
	job.Committed = func(node Node, _ *shipment.Shipment) { r.follow(reading, node, cancel) }
	nodes, err := r.start(ctx, job)
	if err != nil {
		r.awaitReadersBriefly()
		return nil, err
	}
	members := slices.DeleteFunc(slices.Clone(nodes), func(n Node) bool { return n.Leads })
	if fg.Stdin != nil {
		r.helpers.Go(func() { f.feed(ctx, members[0], fg.Stdin) })
	}
	r.helpers.Go(func() { r.relaySignals(ctx, members) })
	r.helpers.Go(func() {
		for size, ok := fg.Resize(ctx); ok; size, ok = fg.Resize(ctx) {
			f.signal(ctx, members[:1], wire.SignalArgs{Resize: size})
		}
	})
	fg.Ready(nodes)
	return r.await(ctx, reading, nodes)
}

// start is cancelled by a signal: there is no worker yet to pass it to.
func (r *run) start(ctx context.Context, job Job) ([]Node, error) {
	starting, cancel := context.WithCancel(ctx)
	var listening sync.WaitGroup
	interrupted := false
	listening.Go(func() {
		select {
		case <-r.Signals:
			interrupted = true
			cancel()
		case <-starting.Done():
		}
	})
	nodes, err := r.fleet.Start(starting, job)
	cancel()
	listening.Wait()
	if err == nil && interrupted {
		return nil, Join(context.Canceled, r.stop(context.WithoutCancel(ctx), nodes, "its start was called off"))
	}
	if errors.Is(err, context.Canceled) && !errors.Is(context.Cause(ctx), context.Canceled) {
		return nil, Join(context.Cause(ctx), err)
	}
	return nodes, err
}

// outage is how long a host may be away before the node has certainly stopped itself.
func outage(node Node) time.Duration {
	if node.Lease == 0 {
		return Forever
	}
	return node.Lease + wire.RenewEvery(node.Lease) + node.Grace
}

func (r *run) follow(ctx context.Context, node Node, fail context.CancelCauseFunc) {
	done := make(chan struct{})
	r.mu.Lock()
	r.read[node.Token] = done
	stdout, stderr := r.Output(node)
	r.mu.Unlock()
	go func() {
		defer close(done)
		how := Reading{Stdout: stdout, Stderr: stderr, Follow: true, Consume: true, Outage: outage(node)}
		if err := r.fleet.ReadLog(ctx, node.Target(), how); err != nil {
			fail(fmt.Errorf("the output of %s: %w", node.ID(), err))
		}
	}()
}

func (r *run) awaitReaders(ctx context.Context) {
	for _, done := range r.read {
		select {
		case <-done:
		case <-ctx.Done():
			return
		}
	}
}

// awaitReadersBriefly leaves behind a reader that is blocked in the caller's Write.
func (r *run) awaitReadersBriefly() {
	ctx, cancel := context.WithTimeout(context.Background(), 500*time.Millisecond)
	defer cancel()
	r.awaitReaders(ctx)
}

func (r *run) relaySignals(ctx context.Context, members []Node) {
	for {
		select {
		case <-ctx.Done():
			return
		case s, open := <-r.Signals:
			if !open {
				return
			}
			if number, ok := s.(syscall.Signal); ok {
				r.fleet.signal(ctx, members, wire.SignalArgs{Signal: unix.SignalName(number)})
			}
		}
	}
}

func (r *run) stop(ctx context.Context, nodes []Node, reason string) error {
	targets := make([]Target, len(nodes))
	for i, node := range nodes {
		targets[i] = node.Target()
	}
	_, err := r.fleet.Stop(ctx, targets, wire.StopArgs{Grace: wire.OwnGrace, Cause: wire.CauseStop, Reason: reason})
	return err
}

func (r *run) await(ctx, reading context.Context, nodes []Node) ([]Node, error) {
	type result struct {
		at   int
		node Node
		err  error
	}
	results := make(chan result, len(nodes))
	waiting, giveUp := context.WithCancel(reading)
	defer giveUp()
	for i, node := range nodes {
		r.helpers.Go(func() {
			ended, err := r.fleet.awaitEnd(waiting, node.Target(), outage(node))
			results <- result{i, ended, err}
		})
	}
	nodes = slices.Clone(nodes)
	first, working := -1, len(slices.DeleteFunc(slices.Clone(nodes), func(n Node) bool { return n.Leads }))
	var failure error
	for reason, left := "", len(nodes); left > 0; left-- {
		var got result
		select {
		case got = <-results:
		case <-doneUnless(ctx, reason != ""):
			left++
			got.at, failure = -1, context.Cause(ctx)
		}
		if got.at >= 0 && got.err == nil {
			if nodes[got.at] = got.node; !got.node.Leads {
				working--
			}
		}
		if failure = cmp.Or(failure, got.err); reason != "" {
			continue
		}
		switch {
		case failure != nil:
			reason = "its run was called off"
		case got.node.Failed():
			first, reason = got.at, string(got.node.ID())+" of its gang failed"
		case working == 0:
			reason = "its followers have ended"
		default:
			continue
		}
		if err := r.stop(reading, slices.DeleteFunc(slices.Clone(nodes), func(n Node) bool { return n.End != nil }), reason); err != nil {
			return nodes, Join(failure, err)
		}
	}
	if failure == nil {
		r.awaitReaders(ctx)
		failure = context.Cause(ctx)
	} else {
		r.awaitReadersBriefly()
	}
	return resultOrder(nodes, first), failure
}

func doneUnless(ctx context.Context, handled bool) <-chan struct{} {
	if handled {
		return nil
	}
	return ctx.Done()
}

// resultOrder puts the first failure first, and else the leader last: it was stopped, and did not fail.
func resultOrder(nodes []Node, first int) []Node {
	if first >= 0 {
		failed := nodes[first]
		return slices.Insert(slices.Delete(nodes, first, first+1), 0, failed)
	}
	if nodes[0].Leads {
		return append(nodes[1:], nodes[0])
	}
	return nodes
}
