//go:build linux

package server

import (
	"context"
	"time"

	"github.com/pool/pool/sshpool/internal/agent/store"
	"github.com/pool/pool/sshpool/internal/agent/supervisor"
	"github.com/pool/pool/sshpool/internal/agent/wire"
)

func (s *server) read(ctx context.Context, args wire.ReadArgs) (wire.ReadReply, error) {
	ctx, cancel := context.WithTimeout(ctx, wire.Poll)
	defer cancel()
	for delay := 100 * time.Microsecond; ; delay = min(2*delay, 200*time.Millisecond) {
		// The node is looked at first: if it had ended by then, the log is complete.
		node, err := s.find(ctx, args.Ref)
		if err != nil {
			return wire.ReadReply{}, err
		}
		record, err := s.ledger.Record(node.Token)
		if err != nil {
			return wire.ReadReply{}, err
		}
		reply, err := store.ReadLog(record.Folders.Log, args.Offset)
		reply.Ended = node.End != nil && len(reply.Chunks) == 0
		wait := args.Follow && err == nil && len(reply.Chunks) == 0 && node.End == nil && ctx.Err() == nil
		if node.End == nil && (wait || args.Consume) {
			if supervisor.LinkTo(node.Claim).ReadTo(ctx, args.Offset, args.Consume, wait) != nil && wait {
				pause(ctx, delay)
			}
		}
		if !wait {
			return reply, err
		}
	}
}

func (s *server) input(ctx context.Context, args wire.InputArgs) (int64, error) {
	node, err := s.find(ctx, args.Ref)
	if err != nil {
		return 0, err
	}
	return supervisor.LinkTo(node.Claim).Input(ctx, args)
}

func (s *server) signal(ctx context.Context, args wire.SignalArgs) (wire.None, error) {
	node, err := s.find(ctx, args.Ref)
	if err != nil || node.End != nil {
		return false, err
	}
	return false, supervisor.LinkTo(node.Claim).Signal(ctx, args)
}
