//go:build linux

package server

import (
	"context"
	"errors"
	"io/fs"
	"slices"

	"github.com/pool/pool/sshpool/internal/agent/ledger"
	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/supervisor"
	"github.com/pool/pool/sshpool/internal/agent/wire"
)

// hold renews leases without the lock, so that nobody's nodes expire while another
// account sits on it. Only an adoption takes it.
func (s *server) hold(ctx context.Context, args wire.HoldArgs) (wire.HoldReply, error) {
	group := s.ledger.Group(args.Owner, args.Worker)
	if args.Peek {
		return wire.HoldReply{Epoch: group.Epoch, Superseded: group.Outranks(args.Holder, args.Epoch)}, nil
	}
	claims := s.ledger.Read().Claims
	var err error
	if group.YieldsTo(args.Holder, args.Epoch) {
		err = s.ledger.Locked(ledger.LockWait, func() (err error) {
			group, claims, err = s.adopt(args)
			return err
		})
	}
	claims = slices.DeleteFunc(claims, func(n record.Node) bool {
		return !n.Mine || !n.Committed() || n.Holder != args.Holder || n.Lease == 0
	})
	each(len(claims), 16, func(i int) { _ = supervisor.LinkTo(claims[i].Claim).Renew(ctx) })
	return wire.HoldReply{Epoch: group.Epoch, Superseded: group.Outranks(args.Holder, args.Epoch)}, err
}

// adopt needs the lock.
func (s *server) adopt(args wire.HoldArgs) (record.Group, []record.Node, error) {
	group, claims := s.ledger.Group(args.Owner, args.Worker), s.readLocked().Claims
	if !group.YieldsTo(args.Holder, args.Epoch) {
		return group, claims, nil
	}
	for i := range claims {
		node := &claims[i]
		if !node.Mine || node.Attached || node.Owner != args.Owner || node.Worker != args.Worker || node.Holder == args.Holder {
			continue
		}
		if !slices.Contains(group.Former, node.Holder) {
			group.Former = append(group.Former, node.Holder)
		}
		node.Holder = args.Holder
		if err := s.rewrite(node); err != nil {
			return group, claims, err
		}
	}
	group.Holder, group.Epoch = args.Holder, args.Epoch
	return group, claims, s.ledger.PutGroup(args.Owner, args.Worker, group)
}

// rewrite changes a node's claim, or voids a reservation of the master that has just lost the
// group. A claim that its supervisor released meanwhile comes back dead, and is buried again.
func (s *server) rewrite(node *record.Node) error {
	if !node.Committed() {
		return s.ledger.Release(s.ledger.Boot, node.Token)
	}
	if err := s.ledger.SetHolder(node.Token, node.Holder); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
