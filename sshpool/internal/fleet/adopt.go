package fleet

import (
	"context"
	"sync"
	"time"

	"github.com/pool/pool/sshpool/internal/agent/wire"
	"github.com/pool/pool/sshpool/internal/remote"
)

// Adopt takes the group over, and its leader too. Each host is taken over as it answers, so that
// no lease runs out while another host is waited for; those that stay silent are taken over
// later. It returns the group's nodes.
func (h *Holder) Adopt(ctx context.Context) ([]Node, error) {
	if err := Join(ctx.Err(), h.Err()); err != nil {
		return nil, err
	}
	var leading sync.WaitGroup
	if h.leader != nil {
		leading.Go(func() { _, _ = h.leader.Adopt(ctx) })
	}
	h.beginAdoption()
	survey := make(Survey, len(h.fleet.Hosts))
	Each(h.fleet.Hosts, func(i int, host *Host) error {
		err := h.adoptOn(ctx, host)
		survey[i] = View{Host: host, Snapshot: host.State().Snapshot, Err: err}
		if ctx.Err() == nil {
			h.hold(host, 0)()
			h.renewNow(host)
		}
		return nil
	})
	leading.Wait()
	if err := Join(ctx.Err(), h.Err()); err != nil {
		return nil, err
	}
	return h.members(survey), survey.Partial()
}

// beginAdoption takes the first epoch from the clock, which orders adoptions that see different
// hosts. The hosts then raise it, which orders those whose clocks differ.
func (h *Holder) beginAdoption() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.epoch = max(h.epoch, time.Now().UnixMilli())
	for _, host := range h.fleet.Hosts {
		h.unasked[host] = true
	}
}

func (h *Holder) adoptOn(ctx context.Context, host *Host) error {
	peek := wire.HoldArgs{Owner: h.fleet.Owner, Worker: h.worker, Peek: true}
	standing, err := remote.Call(ctx, host.Host, wire.Hold, peek, 0)
	h.outbid(host, standing.Epoch)
	if err != nil {
		return err
	}
	// A holder that has lost the group on a faster host must not take it back on this one.
	if err := h.Err(); err != nil {
		return err
	}
	if _, err := h.call(ctx, host, false); err != nil {
		return err
	}
	_, err = host.Look(ctx, wire.LookArgs{})
	return err
}

// outbid raises the epoch above a host's. It then tells the hosts that were taken over under a
// lower one, so that all of them rank this holder alike.
func (h *Holder) outbid(host *Host, epoch int64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.unasked, host)
	if epoch < h.epoch || h.Err() != nil {
		return
	}
	h.epoch = epoch + 1
	for _, p := range h.posts {
		p.renewNow()
	}
}

func (h *Holder) renewNow(host *Host) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if p := h.posts[host]; p != nil {
		p.renewNow()
	}
}
