package lease

import (
	"context"

	"github.com/pool/pool/sshpool/internal/fleet"
)

// added reports whether the host has joined the inventory since the holder adopted its group, and has not
// been asked yet. What it says of the holder's rank counts for nothing until then. It needs the lock.
func (h *Holder) added(host *fleet.Host) bool {
	_, known := h.told[host]
	return h.epoch > 0 && !known
}

// Outrank comes before anything that a host checks the holder's rank for. If the host was added after the
// adoption, it ranks the holder above whoever had the group there, as that adoption would have.
func (h *Holder) Outrank(ctx context.Context, host *fleet.Host) error {
	h.mu.Lock()
	added := h.added(host)
	h.mu.Unlock()
	if !added {
		return nil
	}
	epoch, err := h.epochOn(ctx, host)
	if err != nil {
		return err
	}
	if epoch >= h.Epoch() {
		// That may be a successor which the holder has yet to hear of, and must not take the group back from.
		h.check(ctx)
	}
	h.outbid(host, epoch)
	return nil
}
