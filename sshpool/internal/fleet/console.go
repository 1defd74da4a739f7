package fleet

import (
	"context"
	"errors"
	"io"
	"syscall"
	"time"

	"github.com/pool/pool/sshpool/internal/agent/wire"
	"github.com/pool/pool/sshpool/internal/remote"
)

// inputChunk is the most stdin that one call carries.
const inputChunk = 512 << 10

// feed passes on input until it ends, the node does, or the context does.
func (f *Fleet) feed(ctx context.Context, node Node, input io.Reader) {
	type piece struct {
		data []byte
		last bool
	}
	// A Read cannot be interrupted, so this goroutine is left to end when its Read returns.
	pieces := make(chan piece, 16)
	go func() {
		for last := false; !last; {
			buffer := make([]byte, 64<<10)
			n, err := input.Read(buffer)
			// nohup leaves a stdin that is not open for reading, which is an empty one.
			if last = err != nil; last && !errors.Is(err, io.EOF) && !errors.Is(err, syscall.EBADF) && ctx.Err() == nil {
				f.Log.WarnContext(ctx, "the worker's input ends early: "+err.Error())
			}
			select {
			case pieces <- piece{buffer[:n], last}:
			case <-ctx.Done():
				return
			}
		}
	}()
	args := wire.InputArgs{Ref: node.Ref()}
	for {
		for !args.Close && len(args.Data) < inputChunk && (len(args.Data) == 0 || len(pieces) > 0) {
			select {
			case p := <-pieces:
				args.Data, args.Close = append(args.Data, p.data...), p.last
			case <-ctx.Done():
				return
			}
		}
		taken, err := persistFor(ctx, f, node.Host, wire.Input, args, wire.Poll, Forever)
		if remote.IsAnswer(err) && !wire.HasCode(err, wire.NoNode) && f.pause(ctx, nil, time.Second) == nil {
			// The supervisor did not answer in time. Giving up would leave the worker waiting for ever.
			continue
		}
		if err != nil || taken < args.Offset || taken > args.Offset+int64(len(args.Data)) {
			return
		}
		if args.Data, args.Offset = args.Data[taken-args.Offset:], taken; args.Close && len(args.Data) == 0 {
			return
		}
	}
}

// signal is not repeated: a Ctrl-C that arrives twice means something else.
func (f *Fleet) signal(ctx context.Context, nodes []Node, args wire.SignalArgs) {
	err := Join(Each(nodes, func(_ int, node Node) error {
		args := args
		args.Ref = node.Ref()
		_, err := remote.Once(ctx, node.Host.Host, wire.Signal, args, 0)
		return unless(remote.IsAnswer(err), err)
	})...)
	if err != nil && !errors.Is(err, context.Canceled) {
		f.Log.WarnContext(ctx, "a signal was not passed on: "+err.Error())
	}
}
