package lease

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pool/pool/deploy"
	"github.com/pool/pool/elastic"
	"github.com/pool/pool/sshpool/internal/agent/wire"
	"github.com/pool/pool/sshpool/internal/fleet"
	"github.com/pool/pool/sshpool/internal/remote"
)

// Tunnel takes a node's connections until the node or the context ends. It carries each to the address
// of the master, as one of the tasks.
type Tunnel func(ctx context.Context, tasks *remote.Tasks, log *slog.Logger, node fleet.Node, master string)

// Holder is the master of some nodes of one worker. It renews their leases and keeps their
// tunnels open, on each host for as long as it has nodes there. With no node it has no goroutine,
// unless it has yet to adopt a silent host, so it need not be closed.
type Holder struct {
	// ID stands in the claims of the holder's nodes.
	ID string
	// Leader holds the worker's leader, if it has one.
	Leader *Holder
	// Tasks are the renewals and the tunnels, those of the leader too. Closing them lets go of the nodes.
	Tasks *remote.Tasks

	fleet          *fleet.Fleet
	worker, master string
	tunnel         Tunnel
	superseded     atomic.Bool

	mu sync.Mutex
	// epoch is zero until the holder adopts its group.
	epoch int64
	// unasked holds the hosts that an adoption under way has yet to hear from.
	unasked map[*fleet.Host]bool
	// told has the epoch that each host has last been sent. It lacks the hosts that are added.
	told map[*fleet.Host]int64
	// covered is the inventory on all of whose hosts the holder renews, or nil.
	covered *fleet.Inventory
	// resigned is set once the holder is to take over no more hosts.
	resigned bool
	// listeners counts the calls that wait to hear if the group is lost.
	listeners int
	// hasHeld is set once the holder has been on any host, and so has something to lose.
	hasHeld  bool
	renewals map[*fleet.Host]*renewal
	// tunnels ends the tunnel of the node with each token.
	tunnels map[string]context.CancelFunc
}

// NewHolder holds nothing yet.
func NewHolder(f *fleet.Fleet, w deploy.Worker, tunnel Tunnel) *Holder {
	return newHolder(f, f.Tasks.Subset(), w, tunnel)
}

func newHolder(f *fleet.Fleet, tasks *remote.Tasks, w deploy.Worker, tunnel Tunnel) *Holder {
	h := &Holder{
		ID:       fleet.NewToken(),
		Tasks:    tasks,
		fleet:    f,
		worker:   w.Name,
		master:   w.Master,
		tunnel:   tunnel,
		unasked:  map[*fleet.Host]bool{},
		told:     map[*fleet.Host]int64{},
		renewals: map[*fleet.Host]*renewal{},
		tunnels:  map[string]context.CancelFunc{},
	}
	if w.Leader != nil {
		h.Leader = newHolder(f, tasks, *w.Leader, tunnel)
	}
	return h
}

// Err is elastic.ErrSuperseded once the holder is known to have lost its group.
func (h *Holder) Err() error {
	if h.superseded.Load() {
		return elastic.ErrSuperseded
	}
	return nil
}

// Supersede notes that a host has said that the holder has lost its group.
func (h *Holder) Supersede() {
	if h.superseded.Swap(true) {
		return
	}
	h.fleet.Events.Announce()
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, end := range h.tunnels {
		end()
	}
}

// Epoch ranks the holder among those that have adopted the group. It is zero if it has not.
func (h *Holder) Epoch() int64 {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.epoch
}

// Starting renews on a host at least until done is called, for nodes with that lease which the
// host may not show yet.
func (h *Holder) Starting(host *fleet.Host, lease time.Duration) (done func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	r := h.renewalOn(host, lease)
	r.starts++
	h.renewEverywhere()
	return func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		r.starts--
	}
}

// Hold looks after a live node until it has been seen to end.
func (h *Holder) Hold(node fleet.Node) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if node.Lease > 0 {
		h.renewalOn(node.Host, node.Lease).nodes[node.Token] = heldNode{lease: node.Lease, seenAt: time.Now()}
	}
	if node.Tunnel && h.tunnels[node.Token] == nil && h.Err() == nil {
		h.openTunnel(node)
	}
}

// openTunnel needs the lock.
func (h *Holder) openTunnel(node fleet.Node) {
	wanted, end := context.WithCancel(context.Background())
	h.tunnels[node.Token] = end
	h.Tasks.Go(func(life context.Context) {
		defer context.AfterFunc(life, end)()
		h.tunnel(wanted, h.Tasks, h.fleet.Log, node, h.master)
		h.mu.Lock()
		defer h.mu.Unlock()
		delete(h.tunnels, node.Token)
	})
}

// Members are the live nodes of the holder's owner and worker name, except those of a run.
func (h *Holder) Members(survey fleet.Survey) []fleet.Node {
	return fleet.Where(survey.ClaimsOf(h.fleet.Owner, h.worker), func(n fleet.Node) bool { return n.Committed() && !n.Attached })
}

// Nodes lists the group as it is now.
func (h *Holder) Nodes(ctx context.Context) ([]fleet.Node, error) {
	h.mu.Lock()
	h.renewEverywhere()
	h.mu.Unlock()
	var checking sync.WaitGroup
	checking.Go(func() { h.check(ctx) })
	survey := fleet.Look(ctx, h.fleet.Hosts(), wire.LookArgs{})
	checking.Wait()
	if err := fleet.Join(ctx.Err(), h.Err()); err != nil {
		return nil, err
	}
	return h.Members(survey), survey.Partial()
}

func (h *Holder) holdArgs() wire.HoldArgs {
	return wire.HoldArgs{Owner: h.fleet.Owner, Worker: h.worker, Holder: h.ID, Epoch: h.Epoch()}
}

// call makes a Hold call, and heeds a reply which says that the group is lost.
func (h *Holder) call(ctx context.Context, host *fleet.Host, args wire.HoldArgs) error {
	reply, err := remote.Call(ctx, host.Host, wire.Hold, args, 0)
	h.mu.Lock()
	// An adoption under way raises the epoch as hosts answer. Only a refusal of the raised one counts.
	lost := reply.Superseded && args.Epoch == h.epoch && !h.unasked[host] && !h.added(host)
	if err == nil && !args.Peek && args.Epoch > 0 && !h.added(host) {
		h.told[host] = max(h.told[host], args.Epoch)
	}
	h.mu.Unlock()
	if lost {
		h.Supersede()
	}
	return err
}
