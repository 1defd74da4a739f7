package lease

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/pool/pool/internal/workerkey"
	"github.com/pool/pool/sshpool/internal/agent/wait"
	"github.com/pool/pool/sshpool/internal/agent/wire"
	"github.com/pool/pool/sshpool/internal/fleet"
)

// renewal is a holder's work on one host. Each has a goroutine of its own, so that a silent host
// costs no other its leases. The holder's lock guards it.
type renewal struct {
	host *fleet.Host
	// lease is the shortest that has been met on the host, or zero.
	lease time.Duration
	// starts counts the starts under way.
	starts int
	// nodes holds, by token, those that have not been seen to end.
	nodes map[string]heldNode
	// due cuts short the wait for the next renewal.
	due chan struct{}
}

type heldNode struct {
	lease time.Duration
	// seenAt is when the node was last known to live.
	seenAt time.Time
}

func (r *renewal) renewNow() { wait.Wake(r.due) }

// renewalOn returns the host's renewal, made if need be, and frequent enough for the lease.
// It needs the lock.
func (h *Holder) renewalOn(host *fleet.Host, lease time.Duration) *renewal {
	h.hasHeld = true
	r := h.renewals[host]
	switch {
	case r == nil:
		r = &renewal{host: host, lease: lease, nodes: map[string]heldNode{}, due: make(chan struct{}, 1)}
		h.renewals[host] = r
		h.Tasks.Go(func(ctx context.Context) { h.keepRenewing(ctx, r) })
	case lease > 0 && (r.lease == 0 || lease < r.lease):
		r.lease = lease
		r.renewNow()
	}
	return r
}

func (h *Holder) keepRenewing(ctx context.Context, r *renewal) {
	renewedAt, triedAt := time.Now(), time.Now()
	failing := false
	for {
		replaced := h.fleet.Inventory().Replaced()
		unshown := h.holdShown(r)
		if !failing {
			h.askAfter(ctx, r, unshown)
		}
		interval, needed := h.review(r, renewedAt)
		if !needed {
			return
		}
		if failing {
			interval = min(interval, fleet.RetryEvery)
		}
		select {
		case <-ctx.Done():
			return
		case <-r.due:
		case <-time.After(interval - time.Since(triedAt)):
		case <-replaced:
			// The next review finds the hosts that were added, or are gone.
			continue
		}
		err := h.renew(ctx, r)
		if err == nil {
			renewedAt = time.Now()
		} else if !failing && ctx.Err() == nil {
			h.fleet.Log.DebugContext(ctx, "cannot renew leases", "error", err)
		}
		failing, triedAt = err != nil, time.Now()
	}
}

func (h *Holder) renew(ctx context.Context, r *renewal) error {
	if err := h.Outrank(ctx, r.host); err != nil {
		return err
	}
	host, args := r.host, h.holdArgs()
	for _, node := range h.holdShown(r) {
		args.Unshown = append(args.Unshown, node.Ref.Token)
	}
	if err := h.call(ctx, host, args); err != nil || args.Epoch == 0 {
		return err
	}
	members := h.Members(fleet.LastSeen([]*fleet.Host{host}))
	if !slices.ContainsFunc(members, func(n fleet.Node) bool { return n.Holder != h.ID }) {
		return nil
	}
	// The call has adopted these nodes. Their leases may be too short to wait for the host to
	// announce that.
	_, err := host.Look(ctx, wire.LookArgs{})
	return err
}

// holdShown holds the nodes that the host shows as the holder's, and returns the held nodes that it
// does not show. One that it shows as another's stays held, or the renewal could end before a reply
// has told of the adoption.
func (h *Holder) holdShown(r *renewal) (unshown []fleet.Handle) {
	state := r.host.State()
	if !state.Connected {
		return nil
	}
	shown := map[string]bool{}
	for i := range state.Snapshot.Claims {
		claim := &state.Snapshot.Claims[i]
		shown[claim.Token] = true
		if claim.Mine && claim.Holder == h.ID && claim.Committed() {
			h.Hold(fleet.Node{Node: *claim, Host: r.host})
		}
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	for token := range r.nodes {
		if !shown[token] {
			unshown = append(unshown, fleet.Handle{Host: r.host, Ref: wire.Ref{Token: token}})
		}
	}
	return unshown
}

// askAfter lets go of the nodes that have ended. That a snapshot lacks a node does not show that:
// its claim may have been deleted, and its supervisor be about to write it again.
func (h *Holder) askAfter(ctx context.Context, r *renewal, unshown []fleet.Handle) {
	h.mu.Lock()
	// The question may have to wait for the ledger's lock, and the next renewal must not.
	ctx, cancel := context.WithTimeout(ctx, r.lease/4)
	h.mu.Unlock()
	defer cancel()
	for i, found := range fleet.Find(ctx, unshown, wire.Now) {
		switch {
		case found.Node.End != nil:
			h.mu.Lock()
			h.letGo(r, unshown[i].Ref.Token)
			h.mu.Unlock()
		case found.Err == nil:
			h.Hold(found.Node)
		}
	}
}

// letGo is for a node that has ended. Its tunnel would wait for a silent host to say so. It needs the lock.
func (h *Holder) letGo(r *renewal, token string) {
	delete(r.nodes, token)
	if end := h.tunnels[token]; end != nil {
		end()
	}
	h.hastenEnd()
}

// review says how soon to renew again, and ends the renewal when nothing on its host needs it.
func (h *Holder) review(r *renewal, renewedAt time.Time) (interval time.Duration, needed bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	// A node that nothing has been heard of for twice its lease has long stopped itself.
	for token, node := range r.nodes {
		if time.Since(node.seenAt) > 2*node.lease+r.host.Destination().Timeout {
			h.letGo(r, token)
		}
	}
	h.renewEverywhere()
	// A start whose outcome is unknown may have left a node that has never been seen.
	unsure := !r.host.Gone() && !r.host.State().Connected && time.Since(renewedAt) < r.lease
	adopted := h.claimsGroup() && !r.host.Gone() && (h.told[r.host] < h.epoch || h.busy())
	needed = h.Err() == nil && (len(r.nodes) > 0 || r.starts > 0 || unsure || adopted)
	if !needed {
		delete(h.renewals, r.host)
		h.covered = nil
	}
	return wire.RenewEvery(cmp.Or(r.lease, workerkey.DefaultLease)), needed
}
