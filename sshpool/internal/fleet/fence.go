package fleet

import (
	"context"

	"github.com/pool/pool/sshpool/internal/agent/wire"
)

// Stop ends nodes of the holder's group, unless another master has adopted it. Each host checks
// that itself, as the holder may not have heard of the adoption yet.
func (h *Holder) Stop(ctx context.Context, targets []Target, how wire.StopArgs) error {
	how.Owner, how.Worker = h.fleet.Owner, h.worker
	h.mu.Lock()
	// The check takes the host's lock, which is spared where there is no group to have lost.
	if h.posted || h.epoch > 0 {
		how.Holder, how.Epoch = h.id, h.epoch
	}
	h.mu.Unlock()
	_, err := h.fleet.Stop(ctx, targets, how)
	if wire.HasCode(err, wire.Superseded) {
		h.supersede()
		return h.Err()
	}
	return err
}

// CheckBeforeStopping is for a holder that never adopted. Only the hosts where it had nodes know
// that it has lost them, so they are asked before it stops a node that is not its own.
func (h *Holder) CheckBeforeStopping(ctx context.Context, target Target) error {
	if h.currentEpoch() > 0 {
		return h.Err()
	}
	if shot := target.Host.State().Snapshot; shot != nil {
		for _, node := range shot.Claims {
			if node.Holder == h.id && node.Process.PID == target.Ref.PID {
				return h.Err()
			}
		}
	}
	return h.Check(ctx)
}
