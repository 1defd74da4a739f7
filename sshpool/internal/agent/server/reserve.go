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
	reply, err := s.admit(ctx, args)
	if err == nil {
		reply.Snapshot = s.snapshot(ctx)
	}
	return reply, err
}

// admit is the one place where capacity is granted to a start.
func (s *server) admit(ctx context.Context, args wire.ReserveArgs) (reply wire.StartReply, err error) {
	tokens := make([]string, len(args.Claims))
	for i := range args.Claims {
		tokens[i] = args.Claims[i].Token
	}
	if len(tokens) == 0 || slices.ContainsFunc(tokens, func(token string) bool { return !record.ValidToken(token) }) {
		return reply, errors.New("a reservation needs a token")
	}
	if args.Extend {
		err = s.ledger.Locked(ledger.LockWait, func() (err error) {
			reply.Nodes, err = s.extend(tokens, args.Within)
			return err
		})
		return reply, err
	}

	first := args.Claims[0]
	s.machine().RefreshFor(first.Want)
	err = s.withClaims(ctx, ledger.LockWait, func(view ledger.View) (err error) {
		if view, err = s.adoptBeforeStarting(view, first, args.Epoch); err != nil {
			return err
		}
		// A repeat finds its claims made, or its tokens spent.
		reply.Nodes, err = s.extend(tokens, args.Within)
		_, calledOff := s.calledOff.Load(first.Token)
		if len(reply.Nodes) > 0 || calledOff || s.ledger.Spent(first.Token) {
			return err
		}
		reply, err = s.grant(view, args)
		if args.Again && (err != nil || reply.Refusal != "") {
			for _, token := range tokens {
				err = errors.Join(err, s.ledger.Spend(token))
			}
		}
		return err
	})
	return reply, err
}

// adoptBeforeStarting is for a host that was silent during an adoption, and hears of it first by
// a start. The earlier master could otherwise stop the new node. It returns the view as it then is.
func (s *server) adoptBeforeStarting(view ledger.View, claim record.Claim, epoch int64) (ledger.View, error) {
	if epoch == 0 || !s.ledger.Group(claim.Owner, claim.Worker).YieldsTo(claim.Holder, epoch) {
		return view, nil
	}
	err := s.adopt(view, wire.HoldArgs{Owner: claim.Owner, Worker: claim.Worker, Holder: claim.Holder, Epoch: epoch})
	return s.ledger.Read(), err
}

// extend returns the claims of those tokens that still count. It makes the reservations among them
// last for at least that long, and moves them to this connection, whose life they then share.
// It needs the lock.
func (s *server) extend(tokens []string, within time.Duration) (nodes []record.Node, err error) {
	now := s.sys.Clock.Uptime()
	for _, token := range tokens {
		node, missing := s.ledger.Claim(token)
		if missing != nil || !s.ledger.Counts(&node) {
			continue
		}
		if !node.Committed() && (node.Process != s.sys.Self || node.Deadline < now+within) {
			node.Process, node.Deadline = s.sys.Self, deadline(now, within, len(tokens))
			err = errors.Join(err, s.ledger.PutClaim(node.Claim))
		}
		nodes = append(nodes, node)
	}
	return nodes, err
}

// deadline allows for the time that it takes to write, and to report, that many claims.
func deadline(now, within time.Duration, claims int) time.Duration {
	return now + within + time.Duration(claims-1)*20*time.Millisecond
}

// grant writes a reservation for each claim, or none. It needs the lock.
func (s *server) grant(view ledger.View, args wire.ReserveArgs) (reply wire.StartReply, err error) {
	first := args.Claims[0]
	if !first.Attached && s.ledger.Group(first.Owner, first.Worker).Outranks(first.Holder, args.Epoch) {
		return reply, errSuperseded
	}
	request := admit.Request{
		Asker: admit.Asker{
			Preemptible: first.Preemptible,
			Queues:      args.Queue,
			Victims:     args.Victims,
			Place:       args.Place,
			Job:         first.Attempt != nil,
		},
		Want:    first.Want,
		Tenant:  record.Tenant{UID: s.sys.UID, Owner: first.Owner},
		Count:   len(args.Claims),
		MaxGPUs: first.Sharing.MaxGPUs,
	}
	if request.Job {
		s.revealBalancers(view.Claims, args.Place)
	}
	host := s.machine().Host(view)
	grants, refusal := host.Reserve(request, s.machine())
	if refusal != "" {
		return wire.StartReply{Refusal: refusal}, nil
	}
	s.ledger.NotePasses(host, request.Tenant, grants)

	s.declare(&first)
	now := s.sys.Clock.Uptime()
	for i, claim := range args.Claims {
		claim.Sharing = first.Sharing
		claim.Process, claim.TreeID, claim.Started = s.sys.Self, proc.NewTreeID(), time.Now()
		claim.Since, claim.Deadline = now+time.Duration(i), deadline(now, args.Within, len(args.Claims))
		claim.Phase = record.Queued
		if i < len(grants) {
			claim.Phase, claim.Grant = record.Reserved, grants[i]
		}
		if err := s.ledger.PutClaim(claim); err != nil {
			for _, written := range reply.Nodes {
				_ = s.ledger.Release(written.Token)
			}
			return wire.StartReply{}, err
		}
		reply.Nodes = append(reply.Nodes, record.Node{Claim: claim, UID: s.sys.UID, Mine: true})
	}
	return reply, nil
}

// revealBalancers adds the commands by which a balancer is known, if others than a sweep stand in line.
// It cannot use those of the snapshots, whose mutex is taken before the ledger's lock.
func (s *server) revealBalancers(claims []record.Node, sweep string) {
	if !slices.ContainsFunc(claims, func(n record.Node) bool { return n.Phase == record.Queued && n.Batch != sweep }) {
		return
	}
	for i := range claims {
		if node := &claims[i]; node.Mine && node.Phase != record.Queued && node.Attempt == nil {
			if rec, err := s.ledger.Record(node.Token); err == nil {
				node.Command = rec.Command
			}
		}
	}
}
