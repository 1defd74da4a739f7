package attach

import (
	"context"
	"log/slog"
	"net"
	"time"

	"github.com/pool/pool/sshpool/internal/agent/wait"
	"github.com/pool/pool/sshpool/internal/agent/wire"
	"github.com/pool/pool/sshpool/internal/fleet"
	"github.com/pool/pool/sshpool/internal/remote"
)

// Tunnel is the lease.Tunnel. It takes a node's connections, across reconnects, until the node has
// been seen to end, or its host has been given up.
func Tunnel(ctx context.Context, tasks *remote.Tasks, log *slog.Logger, node fleet.Node, master string) {
	retries := wait.Backoff{First: 20 * time.Millisecond, Most: time.Second}
	for {
		stream, called, err := remote.Converse(ctx, node.Host.Host, wire.Accept, node.Ref(), wire.Poll)
		if err != nil {
			if node.Host.Gone() || (remote.IsAnswer(err) && hasEnded(ctx, node)) || !retries.Pause(ctx) {
				return
			}
			continue
		}
		retries.Reset()
		if !called || !tasks.Go(func(life context.Context) { carry(life, log, stream, master) }) {
			wire.Abandon(stream)
		}
	}
}

func hasEnded(ctx context.Context, node fleet.Node) bool {
	now, err := node.Handle().Find(ctx)
	return now.End != nil || wire.HasCode(err, wire.NoNode)
}

// carry dials only the master that the worker was described with, whatever a host asks.
func carry(ctx context.Context, log *slog.Logger, stream net.Conn, master string) {
	dialer := net.Dialer{Timeout: 10 * time.Second}
	local, err := dialer.DialContext(ctx, "tcp", master)
	if err != nil {
		log.WarnContext(ctx, "tunnel: "+err.Error())
		wire.Abandon(stream)
		return
	}
	splice(ctx, stream, local)
}

func splice(ctx context.Context, stream, local net.Conn) {
	defer context.AfterFunc(ctx, func() {
		_ = local.Close()
		wire.Abandon(stream)
	})()
	wire.Splice(stream, local)
}
