//go:build linux

package server

import (
	"context"

	"github.com/pool/pool/sshpool/internal/agent/wire"
)

func (s *server) input(ctx context.Context, args wire.InputArgs) (int64, error) {
	node, err := s.find(ctx, args.Ref)
	if err != nil {
		return 0, err
	}
	if node.End != nil {
		return 0, noNode(args.Ref)
	}
	return s.linkTo(node.Claim).Input(ctx, args)
}

func (s *server) signal(ctx context.Context, args wire.SignalArgs) (wire.None, error) {
	node, err := s.find(ctx, args.Ref)
	if err != nil || node.End != nil {
		return false, err
	}
	return false, s.linkTo(node.Claim).Signal(ctx, args)
}
