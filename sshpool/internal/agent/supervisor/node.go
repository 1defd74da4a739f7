//go:build linux

package supervisor

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/pool/pool/sshpool/internal/agent/ledger"
	"github.com/pool/pool/sshpool/internal/agent/proc"
	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/wire"
)

// node is one supervisor. Its goroutines end with the process.
type node struct {
	orders   Orders
	spec     wire.Spec
	token    string
	ledger   *ledger.Ledger
	children *proc.Children
	output   *output
	console  console
	// stopped ends when the node is told to.
	stopped context.Context //nolint:containedctx // It is the life of the process.
	cancel  context.CancelFunc

	lease, confirm *time.Timer
	reports        chan request
	tunnel         chan net.Conn
	// dismissed ends the lingering.
	dismissed chan struct{}
	outages   outages

	// Only the main goroutine changes these.
	env      []string
	workdir  string
	exitCode int
	tree     proc.Tree

	// recording orders the writes of the record. They sync, which may take too long to hold mu for.
	recording sync.Mutex

	mu      sync.Mutex
	rec     record.Record
	status  record.Status
	worker  *proc.Child
	changed chan struct{}
	// carriers are the agents' ends of the tunnel, with the time at which each agent started.
	carriers map[net.Conn]uint64
	// killAt is zero until the node is told to end.
	killAt time.Time
	ending Ending
	over   bool
	// lingering is set once the node has ended and this process stays on; see conclude.
	lingering bool
}

// Run is the supervisor's main function.
func Run(token string) error {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGTERM, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGHUP)
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return err
	}
	_ = os.WriteFile("/proc/self/comm", []byte("pool-node"), 0)
	listener, err := net.Listen("unix", address(token, os.Getpid()))
	if err != nil {
		return err
	}
	orders, err := takeOrders()
	if err != nil {
		return err
	}
	n, err := newNode(token, orders)
	if err != nil {
		return err
	}
	go n.serve(listener)
	go func() {
		for s := range signals {
			if s != syscall.SIGHUP {
				n.stop(Ending{Cause: record.CauseStop, Reason: "its supervisor got a signal on the host", Grace: wire.OwnGrace})
				n.dismiss()
			}
		}
	}()
	if orders.Heir != nil {
		return n.inherit()
	}
	if err := proc.SetMark(n.tree.Mark); err != nil {
		return err
	}
	go n.upkeep()
	n.stop(n.live())
	return n.finish()
}

func newNode(token string, orders Orders) (*node, error) {
	claim := orders.Record.Claim
	l, err := ledger.Open(orders.Site.StateDir)
	if err != nil {
		return nil, err
	}
	self, err := proc.Read(os.Getpid())
	if err != nil {
		return nil, err
	}
	n := &node{
		orders: orders, spec: orders.Spec, token: token, ledger: l, children: proc.NewChildren(),
		rec: orders.Record, status: orders.Record.Status, changed: make(chan struct{}), exitCode: record.NoExitCode,
		tree:    proc.Tree{Mark: claim.TreeID, Roots: []record.Process{self.Process}},
		output:  newOutput(orders.Record.Folders.Log, claim.Attached && orders.Heir == nil),
		reports: make(chan request), tunnel: make(chan net.Conn), carriers: map[net.Conn]uint64{},
		workdir: orders.Record.Workdir, dismissed: make(chan struct{}, 1),
	}
	n.stopped, n.cancel = context.WithCancel(context.Background())
	if orders.Heir == nil {
		if n.status.State = record.StateStarting; claim.Phase == record.Queued {
			n.status.State = record.StateQueued
		}
		n.lease = n.endAfter(leaseTerm(claim), record.CauseLease, fmt.Sprintf("its master was silent for %v", claim.Lease))
		n.confirm = n.endAfter(n.spec.Confirm, record.CauseGang, "its master went away before the whole gang had started")
	}
	return n, nil
}

func leaseTerm(claim record.Claim) time.Duration {
	if claim.Lease <= 0 {
		return 0
	}
	return claim.Lease + wire.RenewEvery(claim.Lease)
}

// endAfter returns nil for no limit. Timers follow the monotonic clock.
func (n *node) endAfter(limit time.Duration, cause record.Cause, reason string) *time.Timer {
	if limit <= 0 {
		return nil
	}
	return time.AfterFunc(limit, func() { n.stop(Ending{Cause: cause, Reason: reason, Grace: wire.OwnGrace}) })
}

// stop begins the end. The first cause stands; a later call can only bring the KILL nearer.
func (n *node) stop(ending Ending) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if ending.Grace < 0 {
		ending.Grace = n.rec.Claim.Grace
	}
	if at := time.Now().Add(ending.Grace); n.killAt.IsZero() || at.Before(n.killAt) {
		n.killAt = at
	}
	if n.stopped.Err() == nil {
		n.ending = ending
		n.cancel()
	}
}

func (n *node) claim() record.Claim {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.rec.Claim
}

// update changes the status, publishes it, and wakes those who wait for it.
func (n *node) update(change func(*record.Status)) {
	n.mu.Lock()
	defer n.mu.Unlock()
	change(&n.status)
	if n.rec.End == nil {
		// If the disk does not take it, the node carries on, and agents ask this process instead.
		_ = n.ledger.PutStatus(n.token, n.status)
	}
	close(n.changed)
	n.changed = make(chan struct{})
}

// pause reports false if the context ends first.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
