package fleet

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/wire"
	"github.com/pool/pool/sshpool/internal/placement"
	"github.com/pool/pool/sshpool/internal/remote"
	"github.com/pool/pool/sshpool/internal/transport"
)

const (
	// examineTime allows for a profile that hangs, and for nvidia-smi.
	examineTime = 90 * time.Second
	// cleanTime allows for work folders with millions of files.
	cleanTime = 30 * time.Minute
)

// HostOptions are one entry of the inventory.
type HostOptions struct {
	Entry       placement.Entry
	Destination transport.Destination
	// ExtraArgs and Env are given to every worker on the host.
	ExtraArgs []string
	Env       map[string]string
	Wake      []string
}

// Host is one entry of the inventory, with its connection.
type Host struct {
	*remote.Host
	// Uncounted is set from the warning that max_gpus leaves the host out, until it is counted again.
	Uncounted atomic.Bool

	// Sending lets one start send files to the host while the others wait to find them there.
	Sending chan struct{}

	options atomic.Pointer[HostOptions]
	// departure is nil unless one is under way. The fleet's lock guards it.
	departure *departure
	gone      atomic.Bool
	// hasSweeps is set if the account had any on the host as it departed.
	hasSweeps atomic.Bool
	users     atomic.Int32

	warnedOfLogout atomic.Bool

	mu     sync.Mutex
	waking *waking
}

func newHost(shared *remote.Shared, options HostOptions) *Host {
	h := &Host{Host: remote.NewHost(shared, options.Destination, options.Entry.Site), Sending: make(chan struct{}, 1)}
	h.options.Store(&options)
	return h
}

// Options are the current ones. They must not be changed.
func (h *Host) Options() *HostOptions { return h.options.Load() }

// Entry is the current one. It must not be changed.
func (h *Host) Entry() *placement.Entry { return &h.Options().Entry }

// Gone reports whether the host has left the inventory. It still answers calls, on a connection that
// lasts only as long as they do, so whoever makes them in a loop must stop.
func (h *Host) Gone() bool { return h.gone.Load() }

func (h *Host) setGone(gone bool) {
	h.gone.Store(gone)
	h.SetOnDemand(gone)
}

// Use keeps the host in the inventory until done is called, for work that it may not show yet.
func (h *Host) Use() (done func()) {
	h.users.Add(1)
	return func() { h.users.Add(-1) }
}

// Claims are those that the host last showed. They must not be changed.
func (h *Host) Claims() []record.Node {
	if shot := h.State().Snapshot; shot != nil {
		return shot.Claims
	}
	return nil
}

// History lists the account's nodes by their records. One that has died is there before its end is recorded, when no claim shows it.
func (h *Host) History(ctx context.Context) ([]Node, error) {
	history, err := remote.Call(ctx, h.Host, wire.History, false, wire.Poll)
	return h.Nodes(history), err
}

// Nodes places claims on the host.
func (h *Host) Nodes(claims []record.Node) []Node {
	nodes := make([]Node, len(claims))
	for i := range claims {
		nodes[i] = Node{Node: claims[i], Host: h}
	}
	return nodes
}

// Measure gives what each live node really uses, by token.
func (h *Host) Measure(ctx context.Context) (map[string]wire.Usage, error) {
	return remote.Call(ctx, h.Host, wire.Measure, false, wire.GPUGlance)
}

// SetMark sets or clears the account's mark, and returns the host as it then is.
func (h *Host) SetMark(ctx context.Context, args wire.MarkArgs) (wire.Snapshot, error) {
	return remote.Call(ctx, h.Host, wire.SetMark, args, 0)
}

// Examine looks for what would trouble nodes on the host.
func (h *Host) Examine(ctx context.Context, args wire.ExamineArgs) (wire.Examination, error) {
	return remote.Call(ctx, h.Host, wire.Examine, args, examineTime)
}

// Clean removes what ended nodes left. It is not repeated, as a repeat would not list what went.
func (h *Host) Clean(ctx context.Context, args wire.CleanArgs) (wire.CleanReply, error) {
	return remote.Once(ctx, h.Host, wire.Clean, args, cleanTime)
}

// errorOf names the host in an error.
func (h *Host) errorOf(err error) error { return &remote.Error{Host: h.Name(), Err: err} }

var errNonsense = errors.New("its reply makes no sense")
