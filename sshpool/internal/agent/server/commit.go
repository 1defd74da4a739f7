//go:build linux

package server

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/pool/pool/sshpool/internal/agent/ledger"
	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/supervisor"
	"github.com/pool/pool/sshpool/internal/agent/wire"
)

// idAttempts bounds the search for a pid that no kept record has.
const idAttempts = 2000

var errLapsed = errors.New("the reservation has lapsed")

func (s *server) commit(ctx context.Context, args wire.CommitArgs) (reply wire.StartReply, err error) {
	s.changing.Add(1)
	defer s.changing.Add(-1)
	if args.Reserve != nil {
		if reply, err = s.admit(*args.Reserve); err != nil {
			return reply, err
		}
	}
	if reply.Refusal == "" {
		if reply.Nodes, err = s.launchAll(ctx, args); errors.Is(err, errLapsed) {
			reply.Refusal, err = errLapsed.Error(), nil
		}
	}
	reply.Snapshot = s.snapshot(ctx)
	return reply, err
}

func (s *server) launchAll(ctx context.Context, args wire.CommitArgs) ([]record.Node, error) {
	for _, token := range args.Victims {
		if victim, err := s.ledger.Claim(token); err == nil && s.ledger.Counts(&victim) {
			return nil, errors.New("a preempted node has not ended")
		}
	}
	failures := make([]error, len(args.Members))
	each(len(args.Members), 2*runtime.NumCPU(), func(i int) { failures[i] = s.launch(args.Spec, args.Members[i]) })
	if err := cmp.Or(failures...); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, args.Wait)
	defer cancel()
	nodes := make([]record.Node, len(args.Members))
	for i, member := range args.Members {
		var err error
		if nodes[i], err = s.awaitNode(ctx, wire.Ref{Token: member.Token}, wire.Ready); wire.HasCode(err, wire.NoNode) {
			return nil, errLapsed
		} else if err != nil {
			return nil, err
		}
	}
	return nodes, nil
}

// each calls do for 0 to n-1, at most limit at once.
func each(n, limit int, do func(i int)) {
	var all sync.WaitGroup
	slots := make(chan struct{}, limit)
	for i := range n {
		slots <- struct{}{}
		all.Go(func() {
			defer func() { <-slots }()
			do(i)
		})
	}
	all.Wait()
}

// launch gives a reservation its supervisor, unless the token is spent.
func (s *server) launch(spec wire.Spec, member wire.Member) error {
	if !ledger.ValidToken(member.Token) {
		return errLapsed
	}
	if s.ledger.Spent(member.Token) {
		// Another agent may be between the record and the claim: the lock waits for it.
		if err := s.ledger.Locked(ledger.LockWait, func() error { return nil }); err != nil {
			return err
		}
		return s.syncRecord(member.Token)
	}
	recruit, err := s.recruit(member.Token)
	if err != nil {
		return err
	}
	spec.Vars, spec.Stdin, spec.Terminal = maps.Clone(spec.Vars), member.Stdin, member.Terminal
	maps.Copy(spec.Vars, member.Vars)
	var rec *record.Record
	err = s.ledger.Locked(ledger.LockWait, func() (err error) {
		if !s.ledger.Spent(member.Token) {
			rec, err = s.enrol(member.Token, recruit.Process, spec)
		}
		return err
	})
	if rec == nil {
		recruit.Dismiss()
		s.ledger.FreeID(recruit.PID, member.Token)
		return cmp.Or(err, s.syncRecord(member.Token))
	}
	// No secret is written and no worker runs until the record that leads to them is safe.
	if err := s.syncRecord(member.Token); err != nil {
		recruit.Dismiss()
		return err
	}
	// If this fails the supervisor is dead, and the node is recorded as lost.
	_ = recruit.Order(s.orders(*rec, spec))
	return nil
}

// syncRecord passes over a record that is not there: its token was aborted, or a cleaner took
// it and its supervisor will write it again.
func (s *server) syncRecord(token string) error {
	if err := s.ledger.SyncRecord(token); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func (s *server) orders(rec record.Record, spec wire.Spec) supervisor.Orders {
	return supervisor.Orders{Site: s.site, Data: s.data, Scratch: s.scratch, Environ: os.Environ(), Record: rec, Spec: spec}
}

// recruit starts supervisors until one has a pid that is not the id of a kept record.
func (s *server) recruit(token string) (*supervisor.Recruit, error) {
	for range idAttempts {
		recruit, err := supervisor.Launch(s.children, token)
		if err != nil {
			return nil, err
		}
		if err = s.ledger.TakeID(recruit.PID, token); err == nil {
			return recruit, nil
		}
		if recruit.Dismiss(); !errors.Is(err, fs.ErrExist) {
			return nil, err
		}
	}
	return nil, errors.New("the ids of ended nodes leave none free; run: pool clean")
}

// enrol turns the reservation into the supervisor's claim. The caller holds the lock.
func (s *server) enrol(token string, process record.Process, spec wire.Spec) (*record.Record, error) {
	reserved, err := s.ledger.Claim(token)
	if err != nil || reserved.Committed() || !s.ledger.Counts(&reserved) {
		return nil, errLapsed
	}
	claim := reserved.Claim
	if claim.Process, claim.Deadline = process, 0; claim.Phase == record.Reserved {
		claim.Phase, claim.RunningSince = record.Held, time.Now()
	}
	rec := s.newRecord(claim, spec)
	err = s.ledger.DraftRecord(rec)
	if err == nil && claim.Attached {
		err = s.ledger.Spare(token)
	}
	if err == nil {
		err = s.ledger.PutClaim(claim)
	}
	if err != nil {
		_ = s.ledger.Release(s.ledger.Boot, token)
		_ = os.Remove(filepath.Join(s.ledger.NodeDir(token), ledger.RecordFile))
		return nil, err
	}
	return &rec, nil
}

func (s *server) newRecord(claim record.Claim, spec wire.Spec) record.Record {
	rec := record.Record{Boot: s.ledger.Boot, Claim: claim, Command: slices.Clone(spec.Command), Folders: s.foldersOf(claim)}
	rec.Command[0] = wire.Shown(rec.Command[0])
	rec.Workdir = rec.Folders.Work
	if spec.Workdir != "" {
		// A relative path starts at home, as it does for ssh and scp.
		if rec.Workdir = expandHome(spec.Workdir); !filepath.IsAbs(rec.Workdir) {
			rec.Workdir = expandHome("~/" + spec.Workdir)
		}
	}
	if len(spec.Teardown) > 0 {
		rec.Teardown = &record.Teardown{Command: spec.Teardown, Env: spec.Env, Vars: spec.Vars, Login: spec.Login, Activate: spec.Activate}
	}
	return rec
}

func (s *server) confirm(ctx context.Context, args wire.ConfirmArgs) (wire.None, error) {
	for _, token := range args.Tokens {
		node, err := s.find(ctx, wire.Ref{Token: token})
		if err == nil && node.End == nil && supervisor.LinkTo(node.Claim).Confirm(ctx, args.Final) != nil {
			// It may have ended just now, which is its right.
			if node, err = s.awaitBriefly(ctx, wire.Ref{Token: token}, wire.Ended); err == nil && node.End == nil {
				err = errors.New("a member of the gang could not be confirmed")
			}
		}
		if err == nil && node.End != nil && node.End.Cause == record.CauseGang {
			err = errors.New("a member of the gang was confirmed too late")
		}
		if err != nil {
			return false, err
		}
	}
	return false, nil
}
