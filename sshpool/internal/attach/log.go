package attach

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"time"

	"github.com/pool/pool/elastic"
	"github.com/pool/pool/sshpool/internal/agent/wire"
	"github.com/pool/pool/sshpool/internal/fleet"
	"github.com/pool/pool/sshpool/internal/remote"
)

// Streams are where a node's output goes. Nil discards one.
type Streams struct{ Stdout, Stderr io.Writer }

// LogOptions say how much of a log to read.
type LogOptions struct {
	// Tail, unless nil, is the number of last lines to begin with.
	Tail *int
	// Follow goes on until the node has ended, through any outage.
	Follow bool
}

// Log copies a node's output, and warns of what the log lacks. The host must answer now.
func Log(ctx context.Context, f *fleet.Fleet, node fleet.Handle, to Streams, options LogOptions) error {
	r := logReader{log: f.Log, host: node.Host, to: to, args: wire.ReadArgs{Ref: node.Ref, Follow: options.Follow}}
	var first wire.ReadReply
	var err error
	if options.Tail == nil {
		first, err = remote.Call(ctx, node.Host.Host, wire.Read, r.args, wire.Poll)
	} else {
		first, err = remote.Call(ctx, node.Host.Host, wire.Tail, wire.TailArgs{Ref: node.Ref, Lines: *options.Tail}, wire.Poll)
	}
	switch {
	case err != nil:
		return err
	case options.Follow:
		r.outage = remote.Forever
	case options.Tail != nil:
		first.Ended = true
	}
	_, err = r.copyFrom(ctx, first)
	return err
}

// logReader reads one node's log.
type logReader struct {
	log  *slog.Logger
	host *fleet.Host
	to   Streams
	// args asks for the next piece.
	args   wire.ReadArgs
	outage time.Duration
}

func (r *logReader) next(ctx context.Context) (wire.ReadReply, error) {
	return remote.Persist(ctx, r.host.Host, wire.Read, r.args, wire.Poll, r.outage)
}

// copyFrom writes a piece and those after it, and returns about how much was missing.
func (r *logReader) copyFrom(ctx context.Context, piece wire.ReadReply) (missing int64, err error) {
	total := 0
	for err == nil {
		if piece.Skipped > 0 {
			missing += piece.Skipped
			r.log.WarnContext(ctx, fmt.Sprintf("%s: about %v of output had been dropped, as %s", r.host.Name(), elastic.Bytes(piece.Skipped), piece.Why))
		}
		for _, chunk := range piece.Chunks {
			total += len(chunk.Data)
			if err := r.to.write(chunk); err != nil {
				return missing, err
			}
		}
		// Without Follow it stops at what a full log holds, however fast the worker prints.
		caughtUp := len(piece.Chunks) == 0 || total >= wire.MaxLog
		if piece.Ended || (caughtUp && !r.args.Follow) {
			break
		}
		r.args.Offset = piece.Next
		piece, err = r.next(ctx)
	}
	return missing, err
}

func (s Streams) write(chunk wire.Chunk) error {
	to := s.Stdout
	if chunk.Stderr {
		to = s.Stderr
	}
	if to == nil {
		return nil
	}
	_, err := to.Write(chunk.Data)
	return err
}
