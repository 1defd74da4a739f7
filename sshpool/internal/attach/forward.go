package attach

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"

	"github.com/pool/pool/sshpool/internal/agent/wire"
	"github.com/pool/pool/sshpool/internal/fleet"
	"github.com/pool/pool/sshpool/internal/remote"
)

// Forward leads the listener's connections to a port on the node's host, until the node
// ends, which is no error, or the context does. It closes the listener.
func Forward(ctx context.Context, f *fleet.Fleet, listener net.Listener, handle fleet.Handle, port int) error {
	defer listener.Close()
	node, err := handle.Find(ctx)
	switch {
	case err != nil:
		return err
	case node.End != nil:
		return fmt.Errorf("%s has ended", node.ID())
	case port == 0 && node.Want.Port == 0:
		return fmt.Errorf("%s has no port of its own; name one", node.ID())
	}
	ctx, cancel := context.WithCancelCause(ctx)
	var running sync.WaitGroup
	running.Go(func() {
		for {
			local, err := listener.Accept()
			if err != nil {
				cancel(err)
				return
			}
			running.Go(func() { forwardOne(ctx, f.Log, local, node, port) })
		}
	})
	ended, stopWaiting := fleet.Await(ctx, []fleet.Node{node}, wire.Ended, fleet.AnyOutage)
	defer stopWaiting()
	err = (<-ended).Err
	if errors.Is(err, context.Canceled) {
		err = context.Cause(ctx)
	}
	cancel(nil)
	_ = listener.Close()
	running.Wait()
	return err
}

func forwardOne(ctx context.Context, log *slog.Logger, local net.Conn, node fleet.Node, port int) {
	stream, _, err := remote.Converse(ctx, node.Host.Host, wire.Dial, wire.DialArgs{Ref: node.Ref(), Port: port}, wire.Poll)
	if err != nil {
		_ = local.Close()
		if ctx.Err() == nil {
			log.WarnContext(ctx, err.Error())
		}
		return
	}
	splice(ctx, stream, local)
}
