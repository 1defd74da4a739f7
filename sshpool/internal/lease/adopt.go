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
	defer h.Listen()()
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

// Listen makes a holder that has adopted its group hear of the next adoption even while it has no node,
// until done is called.
func (h *Holder) Listen() (done func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.listeners++
	h.renewEverywhere()
	return func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.listeners--
		h.hastenEnd()
	}
}

// Resign leaves the hosts that an adoption has not reached to the next master. The nodes that the holder has stay held.
func (h *Holder) Resign() {
	if h.Leader != nil {
		h.Leader.Resign()
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.resigned = true
	h.hastenEnd()
}

// claimsGroup reports whether the group is the holder's on every host, and not just where it has nodes.
// It needs the lock.
func (h *Holder) claimsGroup() bool { return h.epoch > 0 && !h.resigned && h.Err() == nil }

// busy reports whether it would matter to anyone now if the group were lost. It needs the lock.
func (h *Holder) busy() bool {
	if h.listeners > 0 || len(h.unasked) > 0 {
		return true
	}
	for _, r := range h.renewals {
		if len(r.nodes) > 0 || r.starts > 0 {
			return true
		}
	}
	return false
}

// renewEverywhere is for a busy holder that has adopted its group: any host may be the only one that a
// later adoption reaches. An adoption under way makes its own renewals. It needs the lock.
func (h *Holder) renewEverywhere() {
	if !h.claimsGroup() || len(h.unasked) > 0 || len(h.renewals) == len(h.fleet.Hosts) || !h.busy() {
		return
	}
	for _, host := range h.fleet.Hosts {
		h.renewalOn(host, 0)
	}
}

// hastenEnd spares the renewals of a holder that has become idle their wait. It needs the lock.
func (h *Holder) hastenEnd() {
	if h.busy() {
		return
	}
	for _, r := range h.renewals {
		r.renewNow()
	}
}
