package fleet

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/pool/pool/deploy"
	"github.com/pool/pool/elastic"
	"github.com/pool/pool/internal/workerkey"
	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/wire"
	"github.com/pool/pool/sshpool/internal/remote"
)

// Holder is the master of some nodes of one worker: it renews their leases and carries
// their tunnels, on each host for as long as it has nodes there.
type Holder struct {
	fleet          *Fleet
	id, worker     string
	master         string
	leader         *Holder
	superseded     chan struct{}
	supersededOnce sync.Once

	mu sync.Mutex
	// epoch is zero until the holder adopts its group.
	epoch int64
	// unasked holds the hosts that an adoption under way has yet to hear from.
	unasked map[*Host]bool
	// posted is set once the holder has been on any host, and so has something to lose.
	posted  bool
	posts   map[*Host]*post
	tunnels map[string]bool
}

// post is a holder's presence on one host.
type post struct {
	// starts counts the starts under way, whose nodes the host may not show yet.
	starts int
	lease  time.Duration
	// nudge cuts short the wait for the next renewal.
	nudge chan struct{}
}

func (p *post) renewNow() {
	select {
	case p.nudge <- struct{}{}:
	default:
	}
}

// NewHolder holds nothing yet.
func (f *Fleet) NewHolder(w deploy.Worker) *Holder {
	h := &Holder{
		fleet: f, id: newToken(), worker: w.Name, master: w.Master, superseded: make(chan struct{}),
		unasked: map[*Host]bool{}, posts: map[*Host]*post{}, tunnels: map[string]bool{},
	}
	if w.Leader != nil {
		h.leader = f.NewHolder(*w.Leader)
	}
	return h
}

// Err is elastic.ErrSuperseded once the holder is known to have lost its group.
func (h *Holder) Err() error {
	select {
	case <-h.superseded:
		return elastic.ErrSuperseded
	default:
		return nil
	}
}

func (h *Holder) supersede() {
	h.supersededOnce.Do(func() { close(h.superseded) })
	h.fleet.announce()
}

func (h *Holder) currentEpoch() int64 {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.epoch
}

// hold keeps the holder on a host at least until release is called.
func (h *Holder) hold(host *Host, lease time.Duration) (release func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.posted = true
	p := h.posts[host]
	if p == nil {
		p = &post{lease: lease, nudge: make(chan struct{}, 1)}
		h.posts[host] = p
		h.fleet.tasks.Go(func(ctx context.Context) { h.renew(ctx, host, p) })
	} else if lease > 0 && (p.lease == 0 || lease < p.lease) {
		p.lease = lease
		p.renewNow()
	}
	p.starts++
	return func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		p.starts--
	}
}

func (h *Holder) call(ctx context.Context, host *Host, peek bool) (wire.HoldReply, error) {
	args := wire.HoldArgs{Owner: h.fleet.Owner, Worker: h.worker, Holder: h.id, Epoch: h.currentEpoch(), Peek: peek}
	reply, err := remote.Call(ctx, host.Host, wire.Hold, args, 0)
	h.mu.Lock()
	defer h.mu.Unlock()
	// An adoption under way raises the epoch as hosts answer. Only a verdict on the raised one counts.
	if reply.Superseded && args.Epoch == h.epoch && !h.unasked[host] {
		h.supersede()
	}
	return reply, err
}

// renew has a goroutine for each host, so that a silent one costs no other its leases.
func (h *Holder) renew(ctx context.Context, host *Host, p *post) {
	heard := time.Now()
	for failing := false; ; {
		interval, needed := h.review(host, p, heard)
		if !needed {
			return
		}
		if failing {
			interval = min(interval, retryEvery)
		}
		if h.fleet.pause(ctx, p.nudge, interval) != nil {
			return
		}
		_, err := h.call(ctx, host, false)
		if err == nil && h.showsOtherHolder(host) {
			// This call may have adopted the host's nodes. Their leases and tunnels must be
			// known before the next review, which cannot wait for the host to announce them.
			_, err = host.Look(ctx, wire.LookArgs{})
		}
		if err == nil {
			heard = time.Now()
		} else if !failing && ctx.Err() == nil {
			h.fleet.Log.DebugContext(ctx, "cannot renew leases", "error", err)
		}
		failing = err != nil
	}
}

// showsOtherHolder reports whether the holder has adopted its group, and the host's last snapshot
// has a member under another holder.
func (h *Holder) showsOtherHolder(host *Host) bool {
	return h.currentEpoch() > 0 && slices.ContainsFunc(h.members(recall([]*Host{host})), func(n Node) bool { return n.Holder != h.id })
}

// review says how soon to renew again, and gives up the post when nothing there needs it.
func (h *Holder) review(host *Host, p *post, heard time.Time) (interval time.Duration, needed bool) {
	var held []record.Node
	if shot := host.State().Snapshot; shot != nil {
		held = slices.DeleteFunc(slices.Clone(shot.Claims), func(n record.Node) bool { return !n.Mine || n.Holder != h.id || !n.Committed() })
	}
	for _, node := range held {
		if node.Tunnel {
			h.serveTunnel(host, node.Token)
		}
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, node := range held {
		if node.Lease > 0 && (p.lease == 0 || node.Lease < p.lease) {
			p.lease = node.Lease
		}
		// Past twice its lease, a node on a silent host has long stopped itself.
		needed = needed || (node.Lease > 0 && time.Since(heard) < 2*node.Lease+host.Target.Timeout)
	}
	// A start whose outcome is unknown may have left a node that the last snapshot lacks.
	unsure := !host.State().Connected && time.Since(heard) < p.lease
	if needed = h.Err() == nil && (needed || unsure || p.starts > 0 || h.epoch > 0); !needed {
		delete(h.posts, host)
	}
	if p.lease == 0 {
		return wire.RenewEvery(workerkey.DefaultLease), needed
	}
	return wire.RenewEvery(p.lease), needed
}

// Check asks the hosts where the holder is present whether it has been superseded.
func (h *Holder) Check(ctx context.Context) error {
	h.mu.Lock()
	var hosts []*Host
	for host := range h.posts {
		if host.State().Connected {
			hosts = append(hosts, host)
		}
	}
	h.mu.Unlock()
	Each(hosts, func(_ int, host *Host) error {
		_, err := h.call(ctx, host, true)
		return err
	})
	return h.Err()
}

// members are the live nodes of the holder's owner and worker name, but those of a run.
func (h *Holder) members(survey Survey) []Node {
	return slices.DeleteFunc(h.fleet.kin(survey, h.worker), func(n Node) bool { return n.Attached || !n.Committed() })
}

// Nodes lists the group as it is now.
func (h *Holder) Nodes(ctx context.Context) ([]Node, error) {
	var checking sync.WaitGroup
	checking.Go(func() { _ = h.Check(ctx) })
	survey := h.fleet.Survey(ctx, h.fleet.Hosts, wire.LookArgs{})
	checking.Wait()
	if err := Join(ctx.Err(), h.Err()); err != nil {
		return nil, err
	}
	return h.members(survey), survey.Partial()
}
