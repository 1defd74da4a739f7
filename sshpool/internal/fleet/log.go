package fleet

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/pool/pool/elastic"
	"github.com/pool/pool/sshpool/internal/agent/wire"
	"github.com/pool/pool/sshpool/internal/remote"
)

// Reading says how to read a log.
type Reading struct {
	Stdout, Stderr io.Writer
	// Tail, unless nil, is the number of last lines to begin with.
	Tail *int
	// Follow goes on until the node has ended, through outages of up to Outage.
	Follow bool
	Outage time.Duration
	// Consume is for the one reader of an attached node, which is held up for it.
	Consume bool
}

// ReadLog copies a node's output, and returns about how much of it was missing. It asks by
// offset, so a reconnect loses and doubles nothing.
func (f *Fleet) ReadLog(ctx context.Context, target Target, how Reading) (missing int64, err error) {
	args := wire.ReadArgs{Ref: target.Ref, Follow: how.Follow, Consume: how.Consume}
	var reply wire.ReadReply
	switch {
	case how.Tail != nil:
		reply, err = remote.Call(ctx, target.Host.Host, wire.Tail, wire.TailArgs{Ref: target.Ref, Lines: *how.Tail}, wire.Poll)
	case how.Consume:
		reply, err = persistFor(ctx, f, target.Host, wire.Read, args, wire.Poll, how.Outage)
	default:
		reply, err = remote.Call(ctx, target.Host.Host, wire.Read, args, wire.Poll)
	}
	for total := 0; err == nil; reply, err = persistFor(ctx, f, target.Host, wire.Read, args, wire.Poll, how.Outage) {
		if reply.Skipped > 0 {
			missing += reply.Skipped
			f.Log.WarnContext(ctx, fmt.Sprintf("%s: about %v of output had been dropped, as %s", target.Host.Name(), elastic.Bytes(reply.Skipped), reply.Why))
		}
		for _, chunk := range reply.Chunks {
			total += len(chunk.Data)
			if err := how.write(chunk); err != nil {
				return missing, err
			}
		}
		// Without Follow it stops at what a full log holds, however fast the worker prints.
		caughtUp := how.Tail != nil || len(reply.Chunks) == 0 || total >= wire.MaxLog
		if reply.Ended || (caughtUp && !how.Follow) {
			break
		}
		args.Offset = reply.Next
	}
	return missing, err
}

func (how Reading) write(chunk wire.Chunk) error {
	to := how.Stdout
	if chunk.Stderr {
		to = how.Stderr
	}
	if to == nil {
		return nil
	}
	_, err := to.Write(chunk.Data)
	return err
}
