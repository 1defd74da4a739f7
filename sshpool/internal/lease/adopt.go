package lease

import (
	"context"
	"sync"
	"time"

	"github.com/pool/pool/sshpool/internal/agent/wire"
	"github.com/pool/pool/sshpool/internal/fleet"
	"github.com/pool/pool/sshpool/internal/remote"
)

// Adopt takes the group over, and its leader too. Each host is taken over as it answers, so that
// no lease runs out while another host is waited for; those that stay silent are taken over
// later. It returns the group's nodes.
func (h *Holder) Adopt(ctx context.Context) ([]fleet.Node, error) {
	if err := fleet.Join(ctx.Err(), h.Err()); err != nil {
		return nil, err
	}
	var leading sync.WaitGroup
	if h.Leader != nil {
		leading.Go(func() { _, _ = h.Leader.Adopt(ctx) })
	}
	h.beginAdoption()
	survey := make(fleet.Survey, len(h.fleet.Hosts))
	fleet.Each(h.fleet.Hosts, func(i int, host *fleet.Host) error {
		err := h.adoptOn(ctx, host)
		survey[i] = fleet.View{Host: host, Snapshot: host.State().Snapshot, Err: err}
		if ctx.Err() == nil {
			h.mu.Lock()
			defer h.mu.Unlock()
			h.renewalOn(host, 0).renewNow()
		}
		return nil
	})
	leading.Wait()
	if err := fleet.Join(ctx.Err(), h.Err()); err != nil {
		return nil, err
	}
	return h.Members(survey), survey.Partial()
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

func (h *Holder) adoptOn(ctx context.Context, host *fleet.Host) error {
	peek := wire.HoldArgs{Owner: h.fleet.Owner, Worker: h.worker, Peek: true}
	last, err := remote.Call(ctx, host.Host, wire.Hold, peek, 0)
	h.outbid(host, last.Epoch)
	if err != nil {
		return err
	}
	// A holder that has lost the group on a faster host must not take it back on this one.
	if err := h.Err(); err != nil {
		return err
	}
	if err := h.call(ctx, host, h.holdArgs()); err != nil {
		return err
	}
	_, err = host.Look(ctx, wire.LookArgs{})
	return err
}

// outbid raises the epoch above a host's. It then tells the hosts that were taken over under a
// lower one, so that all of them rank this holder alike.
func (h *Holder) outbid(host *fleet.Host, epoch int64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.unasked, host)
	if epoch < h.epoch || h.Err() != nil {
		return
	}
	h.epoch = epoch + 1
	for _, r := range h.renewals {
		r.renewNow()
	}
}
