//go:build linux

package server

import (
	"cmp"
	"context"
	"errors"

	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/wire"
)

// confirm passes a gang's master's word on to the members.
func (s *server) confirm(ctx context.Context, args wire.ConfirmArgs) (wire.None, error) {
	failures := make([]error, len(args.Tokens))
	each(len(args.Tokens), 16, func(i int) {
		node, err := s.find(ctx, wire.Ref{Token: args.Tokens[i]})
		switch {
		case args.Final && err != nil:
			failures[i] = err
		case args.Final:
			failures[i] = s.confirmMember(ctx, node)
		case err == nil && node.End == nil:
			// Others may not have been launched yet.
			s.linkTo(node.Claim).Postpone()
		}
	})
	return false, cmp.Or(failures...)
}

func (s *server) confirmMember(ctx context.Context, node record.Node) (err error) {
	if node.End == nil && s.linkTo(node.Claim).Confirm(ctx) != nil {
		// It may have ended just now, which is its right.
		ctx, cancel := context.WithTimeout(ctx, wire.Poll)
		defer cancel()
		if node, err = s.awaitNode(ctx, wire.Ref{Token: node.Token}, wire.Ended); err != nil {
			return err
		}
		if node.End == nil {
			return errors.New("a member of the gang could not be confirmed")
		}
	}
	if node.End != nil && node.End.Cause == record.CauseGang {
		return errors.New("a member of the gang was confirmed too late")
	}
	return nil
}
