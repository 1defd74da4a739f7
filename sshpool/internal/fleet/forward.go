package fleet

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"

	"github.com/pool/pool/sshpool/internal/agent/wire"
	"github.com/pool/pool/sshpool/internal/remote"
)

// Forward leads the listener's connections to a port on the node's host, until the node
// ends, which is no error, or the context does. It closes the listener.
func (f *Fleet) Forward(ctx context.Context, listener net.Listener, target Target, port int) error {
	defer listener.Close()
	found, err := remote.Call(ctx, target.Host.Host, wire.Await, wire.AwaitArgs{Ref: target.Ref}, 0)
	node := Node{Node: found, Host: target.Host}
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
			running.Go(func() { f.lead(ctx, local, node, port) })
		}
	})
	if _, err = f.awaitEnd(ctx, node.Target(), Forever); errors.Is(err, context.Canceled) {
		err = context.Cause(ctx)
	}
	cancel(nil)
	_ = listener.Close()
	running.Wait()
	return err
}

func (f *Fleet) lead(ctx context.Context, local net.Conn, node Node, port int) {
	stream, _, err := remote.Converse(ctx, node.Host.Host, wire.Dial, wire.DialArgs{Ref: node.Ref(), Port: port}, wire.Poll)
	if err != nil {
		if _ = local.Close(); ctx.Err() == nil {
			f.Log.WarnContext(ctx, err.Error())
		}
		return
	}
	splice(ctx, stream, local)
}
