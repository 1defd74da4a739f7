package lease

import (
	"context"
	"maps"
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
	hosts := h.fleet.Hosts()
	h.beginAdoption(hosts)
	defer h.Listen()()
	survey := make(fleet.Survey, len(hosts))
	fleet.Each(hosts, func(i int, host *fleet.Host) error {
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
func (h *Holder) beginAdoption(hosts []*fleet.Host) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.epoch = max(h.epoch, time.Now().UnixMilli())
	for _, host := range hosts {
		h.unasked[host], h.told[host] = true, 0
	}
}

// epochOn is that of the group's last adoption on a host.
func (h *Holder) epochOn(ctx context.Context, host *fleet.Host) (int64, error) {
	peek := wire.HoldArgs{Owner: h.fleet.Owner, Worker: h.worker, Peek: true}
	last, err := remote.Call(ctx, host.Host, wire.Hold, peek, 0)
	return last.Epoch, err
}

func (h *Holder) adoptOn(ctx context.Context, host *fleet.Host) error {
	epoch, err := h.epochOn(ctx, host)
	h.outbid(host, epoch)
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
	if h.added(host) {
		h.told[host] = 0
	}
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

// renewEverywhere is for a holder that has adopted its group. It takes over the hosts that have been added. While
// it is busy it renews on the others too, as any may be the only one that a later adoption reaches. An adoption
// under way makes its own renewals. It needs the lock.
func (h *Holder) renewEverywhere() {
	inventory := h.fleet.Inventory()
	if !h.claimsGroup() || len(h.unasked) > 0 || h.covered == inventory {
		return
	}
	maps.DeleteFunc(h.told, func(host *fleet.Host, _ int64) bool { return host.Gone() && h.renewals[host] == nil })
	busy := h.busy()
	for _, host := range inventory.Hosts {
		switch {
		case h.added(host) && h.renewals[host] == nil:
			h.renewalOn(host, 0).renewNow()
		case busy:
			h.renewalOn(host, 0)
		}
	}
	if busy {
		h.covered = inventory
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
