package fleet

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/pool/pool/sshpool/internal/agent/wire"
	"github.com/pool/pool/sshpool/internal/remote"
)

// inputChunk is the most stdin that one call carries.
const inputChunk = 512 << 10

// Reading says how to read a log.
type Reading struct {
	Stdout, Stderr io.Writer
	// Follow goes on until the node has ended, through outages of up to Outage.
	Follow bool
	Outage time.Duration
	// Consume is for the one reader of an attached node, which is held up for it.
	Consume bool
}

// ReadLog copies a node's output. It asks by offset, so a reconnect loses and doubles nothing.
func (f *Fleet) ReadLog(ctx context.Context, target Target, how Reading) error {
	args := wire.ReadArgs{Ref: target.Ref, Follow: how.Follow, Consume: how.Consume}
	outage := time.Duration(0)
	if how.Consume {
		outage = how.Outage
	}
	// Without Follow it stops at what a full log holds, however fast the worker prints.
	for total := 0; how.Follow || total < wire.MaxLog; outage = how.Outage {
		reply, err := persistFor(ctx, f, target.Host, wire.Read, args, wire.Poll, outage)
		if err != nil {
			return err
		}
		if reply.Skipped > 0 {
			f.Log.WarnContext(ctx, fmt.Sprintf("%s: about %s of output had been dropped, as the log is capped", target.Host.Name(), wire.Size(reply.Skipped)))
		}
		for _, chunk := range reply.Chunks {
			to := how.Stdout
			if chunk.Stderr {
				to = how.Stderr
			}
			if total += len(chunk.Data); to == nil {
				continue
			}
			if _, err := to.Write(chunk.Data); err != nil {
				return err
			}
		}
		if args.Offset = reply.Next; reply.Ended || (!how.Follow && len(reply.Chunks) == 0) {
			break
		}
	}
	return nil
}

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
			last = err != nil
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
