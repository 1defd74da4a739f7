//go:build linux

package server

import (
	"cmp"
	"context"
	"time"

	"github.com/pool/pool/sshpool/internal/agent/control"
	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/store"
	"github.com/pool/pool/sshpool/internal/agent/wait"
	"github.com/pool/pool/sshpool/internal/agent/wire"
)

func (s *server) read(ctx context.Context, args wire.ReadArgs) (wire.ReadReply, error) {
	ctx, cancel := context.WithTimeout(ctx, wire.Poll)
	defer cancel()
	// A live supervisor waits for more output itself. The backoff is for one that is exiting or dead.
	for backoff := (wait.Backoff{First: 100 * time.Microsecond, Most: 200 * time.Millisecond}); ; backoff.Pause(ctx) {
		// The node is looked at first: if it had ended by then, the log is complete.
		found, err := s.findEntry(ctx, args.Ref)
		if err != nil {
			return wire.ReadReply{}, err
		}
		reply, err := s.readOnce(ctx, found, args)
		news := len(reply.Chunks) > 0 || reply.Skipped > 0 || reply.Ended
		if err != nil || news || !args.Follow || ctx.Err() != nil {
			return reply, err
		}
	}
}

// readOnce goes by the log's files. For what they lack it turns to the supervisor, and once that
// is gone to the record.
func (s *server) readOnce(ctx context.Context, found entry, args wire.ReadArgs) (wire.ReadReply, error) {
	reply, err := store.ReadLog(s.sys.Disk, found.record.InUse().Log, args.Offset)
	lacking := len(reply.Chunks) == 0 || (reply.Skipped > 0 && reply.Why == "")
	link := cmp.Or(found.lingering, new(s.linkTo(found.Claim)))
	var excerpt *record.Excerpt
	if (found.End == nil || found.lingering != nil) && (lacking || args.Consume) {
		var unheard error
		request := control.LogRequest{Offset: args.Offset, Consume: args.Consume, Wait: args.Follow && lacking, Read: lacking}
		excerpt, unheard = link.Log(ctx, request)
		if unheard != nil && lacking && args.Follow && (found.lingering != nil || s.sys.Alive(found.Process)) {
			// It may hold what is missing, so nothing is given up as lost yet.
			return wire.ReadReply{Next: args.Offset}, nil
		}
	}
	switch {
	case excerpt != nil:
		reply = store.ReadExcerpt(*excerpt, args.Offset)
	case err != nil:
		return reply, err
	case len(reply.Chunks) == 0 && found.record.LogEnd != nil && found.End != nil:
		reply = store.ReadExcerpt(*found.record.LogEnd, args.Offset)
	}
	if reply.Skipped > 0 && reply.Why == "" {
		reply.Why = whyLacking(cmp.Or(excerpt, found.record.LogEnd))
	}
	reply.Ended = found.End != nil && len(reply.Chunks) == 0
	return reply, nil
}

func whyLacking(excerpt *record.Excerpt) string {
	if excerpt != nil && excerpt.Trouble != "" {
		return "the log could not be written: " + excerpt.Trouble
	}
	return "the log was capped, pruned, deleted or cut by a power failure"
}

func (s *server) tail(ctx context.Context, args wire.TailArgs) (wire.ReadReply, error) {
	var replies []wire.ReadReply
	// It stops at what a full log holds, however fast the worker prints.
	for offset, total := int64(0), int64(0); total < wire.MaxLog; {
		reply, err := s.read(ctx, wire.ReadArgs{Ref: args.Ref, Offset: offset})
		if err != nil {
			return reply, err
		}
		replies = append(replies, reply)
		if len(reply.Chunks) == 0 {
			break
		}
		offset, total = reply.Next, total+reply.Next-offset-reply.Skipped
	}
	return store.LastLines(replies, args.Lines, cmp.Or(args.Bytes, wire.MaxLog)), nil
}
