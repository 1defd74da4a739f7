package fleet

import (
	"context"
	"net"
	"slices"
	"time"

	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/wire"
	"github.com/pool/pool/sshpool/internal/remote"
)

// serveTunnel carries a node's calls to its master until the node ends, across reconnects.
func (h *Holder) serveTunnel(host *Host, token string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.tunnels[token] {
		return
	}
	h.tunnels[token] = h.fleet.tasks.Go(func(ctx context.Context) {
		for delay := time.Duration(0); h.Err() == nil && h.fleet.pause(ctx, nil, delay) == nil; {
			stream, called, err := remote.Converse(ctx, host.Host, wire.Accept, wire.Ref{Token: token}, wire.Poll)
			if err != nil && !h.holds(host, token) {
				break
			}
			if delay = min(2*delay+20*time.Millisecond, time.Second); err != nil {
				continue
			}
			if delay = 0; !called || !h.fleet.tasks.Go(func(ctx context.Context) { h.carry(ctx, stream) }) {
				wire.Abandon(stream)
			}
		}
		h.mu.Lock()
		defer h.mu.Unlock()
		delete(h.tunnels, token)
	})
}

func (h *Holder) holds(host *Host, token string) bool {
	return slices.ContainsFunc(host.State().Snapshot.Claims, func(n record.Node) bool { return n.Token == token && n.Holder == h.id })
}

// carry dials only the master that the worker was described with, whatever a host asks.
func (h *Holder) carry(ctx context.Context, stream net.Conn) {
	dialer := net.Dialer{Timeout: 10 * time.Second}
	master, err := dialer.DialContext(ctx, "tcp", h.master)
	if err != nil {
		h.fleet.Log.WarnContext(ctx, "tunnel: "+err.Error())
		wire.Abandon(stream)
		return
	}
	splice(ctx, stream, master)
}

func splice(ctx context.Context, stream, local net.Conn) {
	defer context.AfterFunc(ctx, func() {
		_ = local.Close()
		wire.Abandon(stream)
	})()
	wire.Splice(stream, local)
}
