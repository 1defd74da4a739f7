//go:build linux

package server

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/pool/pool/sshpool/internal/agent/admit"
	"github.com/pool/pool/sshpool/internal/agent/ledger"
	"github.com/pool/pool/sshpool/internal/agent/proc"
	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/wire"
)

func (s *server) reserve(ctx context.Context, args wire.ReserveArgs) (wire.StartReply, error) {
	reply, err := s.admit(args)
	if err == nil {
		reply.Snapshot = s.snapshot(ctx)
	}
	return reply, err
}

// admit is the one place where capacity is granted to a start.
func (s *server) admit(args wire.ReserveArgs) (reply wire.StartReply, err error) {
	if len(args.Claims) == 0 || slices.ContainsFunc(args.Claims, func(c record.Claim) bool { return !ledger.ValidToken(c.Token) }) {
		return reply, errors.New("a reservation needs a token")
	}
	first := args.Claims[0]
	if !args.Extend && (first.Want.GPU > 0 || first.Want.Exclusive) {
		s.machine.Refresh(wire.LookArgs{GPUWait: wire.GPUStudy})
	}
	err = s.ledger.Locked(ledger.LockWait, func() error {
		if err := s.adoptBeforeStarting(first, args.Epoch); err != nil {
			return err
		}
		view := s.readLocked()
		// A repeat finds its claims made, or its tokens spent.
		if made := s.known(view, args.Claims); len(made) > 0 || args.Extend || s.ledger.Spent(first.Token) {
			reply.Nodes = made
			return s.extend(made, args.Within)
		}
		var err error
		if !first.Attached && s.ledger.Group(first.Owner, first.Worker).Outranks(first.Holder, args.Epoch) {
			err = errSuperseded
		} else if reply.Nodes, reply.Refusal = s.decide(view, args); reply.Refusal == "" {
			err = s.rec(reply.Nodes)
		}
		if args.Again && (err != nil || reply.Refusal != "") {
			for _, claim := range args.Claims {
				err = errors.Join(err, s.ledger.Spend(claim.Token))
			}
		}
		return err
	})
	return reply, err
}

// adoptBeforeStarting is for a host that was silent during an adoption, and hears of it first by
// a start. The earlier master could otherwise stop the new node.
func (s *server) adoptBeforeStarting(claim record.Claim, epoch int64) error {
	if epoch == 0 || !s.ledger.Group(claim.Owner, claim.Worker).YieldsTo(claim.Holder, epoch) {
		return nil
	}
	_, _, err := s.adopt(wire.HoldArgs{Owner: claim.Owner, Worker: claim.Worker, Holder: claim.Holder, Epoch: epoch})
	return err
}

func (s *server) known(view ledger.View, claims []record.Claim) (made []record.Node) {
	wanted := map[string]bool{}
	for i := range claims {
		wanted[claims[i].Token] = true
	}
	for _, node := range view.Claims {
		if node.Mine && wanted[node.Token] {
			made = append(made, node)
		}
	}
	return made
}

// extend also moves the reservations to this connection, whose life they now share.
func (s *server) extend(nodes []record.Node, within time.Duration) (err error) {
	for _, node := range nodes {
		if !node.Committed() {
			node.Process, node.Deadline = s.self, proc.Uptime()+within
			err = errors.Join(err, s.ledger.PutClaim(node.Claim))
		}
	}
	return err
}

func (s *server) decide(view ledger.View, args wire.ReserveArgs) (nodes []record.Node, refusal string) {
	first := args.Claims[0]
	request := admit.Request{
		Asker:  admit.Asker{Preemptible: first.Preemptible, Queues: args.Queue, Victims: args.Victims},
		Want:   first.Want,
		Tenant: record.Tenant{UID: s.ledger.UID, Owner: first.Owner},
		Count:  len(args.Claims),
	}
	grants, refusal := s.machine.Host(view, s.ledger.Mark()).Reserve(request, s.machine)
	if refusal != "" {
		return nil, refusal
	}
	now := proc.Uptime()
	for i, claim := range args.Claims {
		claim.Process, claim.TreeID, claim.Started = s.self, proc.NewMark(), time.Now()
		claim.Phase, claim.Since, claim.Deadline = record.Queued, now+time.Duration(i), now+args.Within
		if i < len(grants) {
			claim.Phase, claim.Grant = record.Reserved, grants[i]
		}
		nodes = append(nodes, record.Node{Claim: claim, UID: s.ledger.UID, Mine: true})
	}
	return nodes, ""
}

// record writes all of the claims or none.
func (s *server) rec(nodes []record.Node) error {
	for i := range nodes {
		if err := s.ledger.PutClaim(nodes[i].Claim); err != nil {
			for _, written := range nodes[:i] {
				_ = s.ledger.Release(s.ledger.Boot, written.Token)
			}
			return err
		}
	}
	return nil
}
