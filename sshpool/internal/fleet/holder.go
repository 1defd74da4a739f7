package fleet

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/pool/pool/deploy"
	"github.com/pool/pool/elastic"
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
	epoch   int64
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

// NewHolder holds nothing yet.
func (f *Fleet) NewHolder(w deploy.Worker) *Holder {
	h := &Holder{
		fleet: f, id: newToken(), worker: w.Name, master: w.Master, superseded: make(chan struct{}),
		posts: map[*Host]*post{}, tunnels: map[string]bool{},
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
	p := h.posts[host]
	if p == nil {
		p = &post{lease: lease, nudge: make(chan struct{}, 1)}
		h.posts[host] = p
		h.fleet.tasks.Go(func(ctx context.Context) { h.renew(ctx, host, p) })
	} else if lease > 0 && (p.lease == 0 || lease < p.lease) {
		p.lease = lease
		select {
		case p.nudge <- struct{}{}:
		default:
		}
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
	if reply.Superseded {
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
		if err == nil {
			heard = time.Now()
		} else if !failing && ctx.Err() == nil {
			h.fleet.Log.DebugContext(ctx, "cannot renew leases", "error", err)
		}
		failing = err != nil
	}
}

// review says how soon to renew again, and gives up the post when nothing there needs it.
func (h *Holder) review(host *Host, p *post, heard time.Time) (interval time.Duration, needed bool) {
	var held []wire.Node
	if shot := host.State().Snapshot; shot != nil {
		held = slices.DeleteFunc(slices.Clone(shot.Claims), func(n wire.Node) bool { return !n.Mine || n.Holder != h.id || !n.Committed() })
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
		return wire.RenewEvery(defaultLease), needed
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

// Adopt takes the group over, and its leader too. Hosts that are silent now are taken over
// when they answer. It returns the group's nodes.
func (h *Holder) Adopt(ctx context.Context) ([]Node, error) {
	if err := h.Err(); err != nil {
		return nil, err
	}
	f := h.fleet
	// The clock orders adoptions that see different hosts; the hosts order those whose clocks differ.
	epochs := make([]int64, len(f.Hosts), len(f.Hosts)+1)
	silent := Each(f.Hosts, func(i int, host *Host) error {
		reply, err := remote.Call(ctx, host.Host, wire.Hold, wire.HoldArgs{Owner: f.Owner, Worker: h.worker, Peek: true}, 0)
		epochs[i] = reply.Epoch + 1
		return err
	})
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	h.mu.Lock()
	h.epoch = slices.Max(append(epochs, time.Now().UnixMilli()))
	h.mu.Unlock()
	survey := make(Survey, len(f.Hosts))
	Each(f.Hosts, func(i int, host *Host) error {
		err := silent[i]
		if err == nil {
			_, err = h.call(ctx, host, false)
		}
		if err == nil {
			_, err = host.Look(ctx, wire.LookArgs{})
		}
		survey[i] = View{Host: host, Snapshot: host.State().Snapshot, Err: err}
		h.hold(host, 0)()
		h.mu.Lock()
		defer h.mu.Unlock()
		if p := h.posts[host]; p != nil && len(p.nudge) == 0 {
			p.nudge <- struct{}{}
		}
		return nil
	})
	if h.leader != nil {
		_, _ = h.leader.Adopt(ctx)
	}
	if err := Join(ctx.Err(), h.Err()); err != nil {
		return nil, err
	}
	return h.members(survey), survey.Partial()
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
