package lease

import (
	"context"
	"maps"
	"slices"

	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/wire"
	"github.com/pool/pool/sshpool/internal/fleet"
)

// Stop ends nodes of the holder's group, unless another master has adopted it. Each host checks
// that itself, as the holder may not have heard of the adoption yet.
func (h *Holder) Stop(ctx context.Context, handles []fleet.Handle, how wire.StopArgs) error {
	// A host that fails here fails the stop too.
	fleet.Each(fleet.ByHost(handles), func(_ int, share *fleet.HostShare) error { return h.Outrank(ctx, share.Host) })
	how.Owner, how.Worker = h.fleet.Owner, h.worker
	h.mu.Lock()
	// The check takes the host's lock, which is spared where there is no group to have lost.
	if h.hasHeld || h.epoch > 0 {
		how.Holder, how.Epoch = h.ID, h.epoch
	}
	h.mu.Unlock()
	ended, err := fleet.Stop(ctx, handles, how)
	h.mu.Lock()
	for _, node := range ended {
		if r := h.renewals[node.Host]; r != nil {
			h.letGo(r, node.Token)
		}
	}
	h.mu.Unlock()
	if wire.HasCode(err, wire.Superseded) {
		h.Supersede()
		return h.Err()
	}
	return err
}

// CheckBeforeStopping is for a holder that never adopted. Only the hosts where it had nodes know
// that it has lost them, so they are asked before it stops a node that is not its own.
func (h *Holder) CheckBeforeStopping(ctx context.Context, handle fleet.Handle) error {
	own := slices.ContainsFunc(handle.Host.Claims(), func(claim record.Node) bool {
		return claim.Holder == h.ID && claim.Process.PID == handle.Ref.PID
	})
	if h.Epoch() == 0 && !own {
		h.check(ctx)
	}
	return h.Err()
}

// check asks the connected hosts where the holder renews, or has adopted, whether it has been superseded.
func (h *Holder) check(ctx context.Context) {
	h.mu.Lock()
	hosts := slices.Collect(maps.Keys(h.renewals))
	if h.claimsGroup() {
		hosts = h.fleet.Hosts()
	}
	h.mu.Unlock()
	peek := h.holdArgs()
	peek.Peek = true
	connected := fleet.Where(hosts, func(host *fleet.Host) bool { return host.State().Connected })
	fleet.Each(connected, func(_ int, host *fleet.Host) error { return h.call(ctx, host, peek) })
}
