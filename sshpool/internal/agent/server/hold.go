//go:build linux

package server

import (
	"context"
	"slices"

	"github.com/pool/pool/sshpool/internal/agent/disk"
	"github.com/pool/pool/sshpool/internal/agent/ledger"
	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/wire"
)

// hold renews leases without the lock, so that nobody's nodes expire while another
// account sits on it. Only an adoption takes it.
func (s *server) hold(ctx context.Context, args wire.HoldArgs) (wire.HoldReply, error) {
	group := s.ledger.Group(args.Owner, args.Worker)
	var err error
	if !args.Peek && group.YieldsTo(args.Holder, args.Epoch) {
		err = s.withClaims(ctx, ledger.LockWait, func(view ledger.View) error { return s.adopt(view, args) })
		group = s.ledger.Group(args.Owner, args.Worker)
	}
	if !args.Peek {
		s.renew(ctx, args.Holder, args.Unshown)
	}
	return wire.HoldReply{Epoch: group.Epoch, Superseded: group.Outranks(args.Holder, args.Epoch)}, err
}

func (s *server) renew(ctx context.Context, holder string, unshown []string) {
	renew := func(nodes []record.Node) {
		for _, node := range nodes {
			if node.Mine && node.Committed() && node.Holder == holder && node.Lease > 0 {
				s.linkTo(node.Claim).Renew(holder)
			}
		}
	}
	view := s.ledger.Read()
	renew(view.Claims)
	for _, token := range unshown {
		view.Missing = append(view.Missing, ledger.Missing{UID: s.sys.UID, Token: token})
	}
	if len(view.Missing) > 0 {
		// One of them that does not answer must not delay the next renewal of the others.
		s.work.Go(func() { renew(s.describeMissing(ctx, view)) })
	}
}

// adopt gives the group to the holder, if that has the better title. It needs the lock.
func (s *server) adopt(view ledger.View, args wire.HoldArgs) error {
	group := s.ledger.Group(args.Owner, args.Worker)
	if !group.YieldsTo(args.Holder, args.Epoch) {
		return nil
	}
	for _, node := range view.Claims {
		if !node.Mine || node.Attached || node.Owner != args.Owner || node.Worker != args.Worker || node.Holder == args.Holder {
			continue
		}
		if !slices.Contains(group.Former, node.Holder) {
			group.Former = append(group.Former, node.Holder)
		}
		if err := s.handOver(node.Claim, args.Holder); err != nil {
			return err
		}
	}
	group.Holder, group.Epoch = args.Holder, args.Epoch
	return s.ledger.PutGroup(args.Owner, args.Worker, group)
}

// handOver changes a node's holder, or voids a reservation of the master that has just lost the group.
// A claim that its supervisor released meanwhile comes back dead, and is cleaned up again.
func (s *server) handOver(claim record.Claim, holder string) error {
	if !claim.Committed() {
		return s.ledger.Release(claim.Token)
	}
	// The supervisor must know too, in case it has to write the claim again.
	s.linkTo(claim).Renew(holder)
	return disk.IgnoreMissing(s.ledger.SetHolder(claim.Token, holder))
}
