package fleet

import (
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

	"github.com/pool/pool/elastic"
	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/wire"
	"github.com/pool/pool/sshpool/internal/remote"
	"github.com/pool/pool/sshpool/internal/shipment"
)

// Foreground ties a job to its caller.
type Foreground struct {
	Stdin   io.Reader
	Output  func(Node) (stdout, stderr io.Writer)
	Ready   func([]Node)
	Signals <-chan os.Signal
	Resize  func(context.Context) (wire.Terminal, bool)
	// Ended is told of the nodes before Fetch is brought back.
	Ended func([]Node)
	Fetch []Fetch
}

// run is a job in the foreground.
type run struct {
	fleet *Fleet
	Foreground
	helpers sync.WaitGroup

	mu sync.Mutex
	// committed has every node of the run by its token, also those that then failed to start.
	committed map[string]*member
}

// member is a node of a run.
type member struct {
	Node
	guard *shipment.Guard
	// unfetched is set if some of its results could not be fetched.
	unfetched bool
	// read is closed when the reader of its log is done, and missing is then how much the log
	// lacked. Readers outlast a cancelled run, for what the worker says as it stops.
	read    chan struct{}
	missing int64
}

// Run starts the job and stays with it. It returns the nodes once all have ended, the one
// that failed first before the others. One member's failure stops the rest.
func (f *Fleet) Run(ctx context.Context, job Job, fg Foreground) ([]Node, error) {
	r := &run{fleet: f, Foreground: fg, committed: map[string]*member{}}
	var sparing sync.WaitGroup
	lasting, end := context.WithCancel(ctx)
	sparing.Go(func() { r.keepSpared(lasting) })
	defer r.endSparing(ctx)
	defer sparing.Wait()
	defer end()

	nodes, err := r.attend(ctx, job)
	if err != nil {
		r.leftOnHosts(ctx, withoutLeader(nodes))
		return nodes, err
	}
	fg.Ended(nodes)
	var failures []error
	for _, node := range nodes {
		if missing := r.committed[node.Token].missing; missing > 0 {
			failures = append(failures, fmt.Errorf("about %v of the output of %s was lost", elastic.Bytes(missing), node.ID()))
		}
	}
	return nodes, Join(append(failures, r.fetchAll(ctx, withoutLeader(nodes)))...)
}

func withoutLeader(nodes []Node) []Node {
	return slices.DeleteFunc(slices.Clone(nodes), func(n Node) bool { return n.Leads })
}

// attend returns when the nodes have ended, and their output has been passed on.
func (r *run) attend(ctx context.Context, job Job) ([]Node, error) {
	reading, stopReading := context.WithCancel(context.WithoutCancel(ctx))
	ctx, cancel := context.WithCancelCause(ctx)
	defer func() {
		cancel(nil)
		stopReading()
		r.helpers.Wait()
		r.awaitReadersBriefly()
	}()

	job.Attached, job.Stdin, job.Fetches = true, r.Stdin != nil, len(r.Fetch) > 0
	job.Committed = func(node Node, files *shipment.Shipment) { r.follow(reading, node, files, cancel) }
	nodes, err := r.start(ctx, job)
	if err != nil {
		// The nodes are gone, and their last words say why, however slow the link or the reader.
		if !errors.Is(err, elastic.ErrOutcomeUnknown) && !errors.Is(err, context.Canceled) {
			r.awaitReadersWhileConnected(ctx)
		}
		r.awaitReadersBriefly()
		return nil, err
	}
	members := withoutLeader(nodes)
	if r.Stdin != nil {
		r.helpers.Go(func() { r.fleet.feed(ctx, members[0], r.Stdin) })
	}
	r.helpers.Go(func() { r.relaySignals(ctx, members) })
	r.helpers.Go(func() {
		for size, ok := r.Resize(ctx); ok; size, ok = r.Resize(ctx) {
			r.fleet.signal(ctx, members[:1], wire.SignalArgs{Resize: size})
		}
	})
	r.Ready(nodes)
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

func (r *run) follow(ctx context.Context, node Node, files *shipment.Shipment, fail context.CancelCauseFunc) {
	m := &member{Node: node, guard: shipment.NewGuard(files, "."+folderName(node)), read: make(chan struct{})}
	r.mu.Lock()
	r.committed[node.Token] = m
	stdout, stderr := r.Output(node)
	r.mu.Unlock()
	go func() {
		defer close(m.read)
		var err error
		how := Reading{Stdout: stdout, Stderr: stderr, Follow: true, Consume: true, Outage: outage(node)}
		m.missing, err = r.fleet.ReadLog(ctx, node.Target(), how)
		if wire.HasCode(err, wire.NoNode) {
			err = errors.New("its record and its log were deleted before all had been read")
		}
		if err != nil {
			fail(fmt.Errorf("the output of %s: %w", node.ID(), err))
		}
	}()
}

func (r *run) awaitReaders(ctx context.Context) {
	for _, m := range r.committed {
		select {
		case <-m.read:
		case <-ctx.Done():
			return
		}
	}
}

// awaitReadersWhileConnected waits for the nodes that have ended. One that has not is stuck, and so is its reader.
func (r *run) awaitReadersWhileConnected(ctx context.Context) {
	for _, m := range r.committed {
		node, err := remote.Call(ctx, m.Host.Host, wire.Await, wire.AwaitArgs{Ref: m.Ref()}, 0)
		for waiting := err == nil && node.End != nil; waiting; {
			changed := r.fleet.nextChange()
			if !m.Host.State().Connected {
				break
			}
			select {
			case <-changed:
			case <-m.read:
				waiting = false
			case <-ctx.Done():
				return
			}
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
	_, err := r.fleet.Stop(ctx, targets, wire.StopArgs{Grace: wire.OwnGrace, Cause: record.CauseStop, Reason: reason})
	return err
}
