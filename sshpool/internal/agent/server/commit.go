//go:build linux

package server

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"maps"
	"path/filepath"
	"runtime"
	"slices"
	"sync/atomic"
	"time"

	"github.com/pool/pool/sshpool/internal/agent/disk"
	"github.com/pool/pool/sshpool/internal/agent/ledger"
	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/supervisor"
	"github.com/pool/pool/sshpool/internal/agent/wire"
)

const (
	// idAttempts bounds the search for a pid that no kept record has.
	idAttempts = 2000
	// launchAllowance is what each member of a commit adds to the life of its reservations.
	launchAllowance = time.Second
)

var errLapsed = errors.New(wire.Lapsed)

func (s *server) commit(ctx context.Context, args wire.CommitArgs) (reply wire.StartReply, err error) {
	s.changing.Add(1)
	defer s.changing.Add(-1)
	if args.Reserve != nil {
		if reply, err = s.admit(ctx, *args.Reserve); err != nil {
			return reply, err
		}
	}
	if reply.Refusal == "" {
		reply.Nodes, err = s.startAll(ctx, args)
	}
	if errors.Is(err, errLapsed) {
		reply.Refusal, err = wire.Lapsed, nil
	}
	reply.Failure, reply.Snapshot = wire.ErrorOf(err), s.snapshot(ctx)
	return reply, nil
}

// startAll returns the nodes that it has launched even if it fails.
func (s *server) startAll(ctx context.Context, args wire.CommitArgs) ([]record.Node, error) {
	if s.anyLives(ctx, args.Victims) {
		return nil, errors.New("a preempted node has not ended")
	}
	tokens := make([]string, len(args.Members))
	for i, member := range args.Members {
		if !record.ValidToken(member.Token) {
			return nil, errLapsed
		}
		tokens[i] = member.Token
	}
	if err := s.secure(tokens); err != nil {
		return nil, err
	}
	nodes, err := s.launchAll(args)
	if err != nil {
		return nodes, err
	}

	ctx, cancel := context.WithTimeout(ctx, args.Wait)
	defer cancel()
	for i, token := range tokens {
		node, err := s.awaitNode(ctx, wire.Ref{Token: token}, wire.Ready)
		if wire.HasCode(err, wire.NoNode) {
			err = errLapsed
		}
		if err != nil {
			return nodes, err
		}
		nodes[i] = node
	}
	return nodes, nil
}

// anyLives takes the tokens of any account's nodes.
func (s *server) anyLives(ctx context.Context, tokens []string) bool {
	for _, token := range tokens {
		if node, err := s.find(ctx, wire.Ref{Token: token}); err == nil && node.End == nil {
			return true
		}
	}
	return len(tokens) > 0 && slices.ContainsFunc(s.ledger.Read().Claims, func(n record.Node) bool { return slices.Contains(tokens, n.Token) })
}

// secure makes sure, before any worker runs, that the reservations stand and will outlast the launch.
// If the last ones lapsed midway, the start would fail although its first workers had run.
func (s *server) secure(tokens []string) error {
	if len(tokens) == 1 {
		return nil
	}
	return s.ledger.Locked(ledger.LockWait, func() error {
		pending := slices.DeleteFunc(slices.Clone(tokens), s.ledger.Spent)
		standing, err := s.extend(pending, supervisor.LaunchLimit+time.Duration(len(pending))*launchAllowance)
		if err == nil && len(standing) < len(pending) {
			return errLapsed
		}
		return err
	})
}

// launchAll launches no more once one has failed. A member that it has not launched is left zero.
func (s *server) launchAll(args wire.CommitArgs) ([]record.Node, error) {
	nodes := make([]record.Node, len(args.Members))
	var failure atomic.Pointer[error]
	each(len(args.Members), 2*runtime.NumCPU(), func(i int) {
		if failure.Load() != nil {
			return
		}
		previous := ""
		if i > 0 {
			previous = args.Members[i-1].Token
		}
		launched, err := s.launch(args.Spec, args.Members[i], previous)
		if err != nil {
			failure.CompareAndSwap(nil, &err)
		}
		nodes[i] = launched.Node
	})
	return nodes, *cmp.Or(failure.Load(), new(error))
}

// launched is a new node. Its channel is closed when its supervisor has exited.
type launched struct {
	record.Node
	exited <-chan struct{}
}

// launch gives a reservation its supervisor, unless the token is spent.
func (s *server) launch(spec wire.Spec, member wire.Member, previous string) (none launched, _ error) {
	token := member.Token
	if s.ledger.Spent(token) {
		// Another agent may be between the record and the claim: the lock waits for it.
		if err := s.ledger.Locked(ledger.LockWait, func() error { return nil }); err != nil {
			return none, err
		}
		return none, s.syncRecord(token)
	}
	standby, err := s.launchWithFreeID(token)
	if err != nil {
		return none, err
	}
	spec.Vars, spec.Stdin, spec.Terminal = maps.Clone(spec.Vars), member.Stdin, member.Terminal
	maps.Copy(spec.Vars, member.Vars)
	var rec *record.Record
	err = s.ledger.Locked(ledger.LockWait, func() (err error) {
		if !s.ledger.Spent(token) {
			rec, err = s.makeNode(token, standby.Process, spec)
		}
		return err
	})
	if rec == nil {
		standby.Dismiss()
		s.ledger.FreeID(standby.PID, token)
		return none, cmp.Or(err, s.syncRecord(token))
	}
	// No secret is written and no worker runs until the record that leads to them is safe.
	if err := s.syncRecord(token); err != nil {
		standby.Dismiss()
		return none, err
	}
	orders := s.orders(*rec)
	orders.Spec, orders.Previous = spec, previous
	s.order(standby, orders)
	return launched{s.ledger.Node(*rec), standby.Done}, nil
}

// syncRecord passes over a record that is not there: its token was aborted, or a cleaner took
// it and its supervisor will write it again.
func (s *server) syncRecord(token string) error {
	return disk.IgnoreMissing(s.ledger.SyncRecord(token))
}

func (s *server) orders(rec record.Record) supervisor.Orders {
	return supervisor.Orders{Site: s.site(), Data: s.data(), Scratch: s.scratch(), Environ: s.sys.Environ, Record: rec}
}

// launchWithFreeID starts supervisors until one has a pid that is not the id of a kept record.
func (s *server) launchWithFreeID(token string) (supervisor.Standby, error) {
	for range idAttempts {
		standby, err := supervisor.Launch(s.sys, s.systemd, token)
		if err != nil {
			return standby, err
		}
		if err = s.ledger.TakeID(standby.PID, token); err == nil {
			return standby, nil
		}
		standby.Dismiss()
		if !errors.Is(err, fs.ErrExist) {
			return standby, err
		}
	}
	return supervisor.Standby{}, errors.New("the ids of ended nodes leave none free; run: pool clean")
}

// makeNode turns the reservation into the supervisor's claim. It needs the lock. It returns no record
// if the token has its node already, whose record something has then deleted.
func (s *server) makeNode(token string, process record.Process, spec wire.Spec) (*record.Record, error) {
	reserved, err := s.ledger.Claim(token)
	if reserved.Committed() {
		return nil, nil //nolint:nilnil // It is no failure.
	}
	if err != nil || !s.ledger.Counts(&reserved) {
		return nil, errLapsed
	}
	claim := reserved.Claim
	claim.Process, claim.Deadline = process, 0
	if claim.Phase == record.Reserved {
		claim.Phase, claim.RunningSince = record.Held, time.Now()
	}
	rec, err := s.newRecord(claim, spec)
	if err == nil {
		err = s.ledger.DraftRecord(rec)
	}
	if err == nil && claim.OfRun() {
		err = s.ledger.Spare(token)
	}
	if err == nil {
		err = s.ledger.PutClaim(claim)
	}
	if err != nil {
		_ = s.ledger.Release(token)
		_ = s.sys.Disk.Remove(filepath.Join(s.ledger.NodeDir(token), ledger.RecordFile))
		return nil, err
	}
	return &rec, nil
}

func (s *server) newRecord(claim record.Claim, spec wire.Spec) (record.Record, error) {
	rec := record.Record{Boot: s.sys.Boot, Claim: claim, Command: slices.Clone(spec.Command), Folders: s.foldersOf(claim)}
	rec.Command[0] = wire.Shown(rec.Command[0])
	if attempt := claim.Attempt; attempt != nil {
		holding, err := s.spool.Holding(attempt.Sweep)
		if err != nil {
			return rec, err
		}
		rec.Kept = holding.Kept(attempt.Index, claim.Token)
	}
	rec.Workdir = rec.InUse().Work
	if spec.Workdir != "" {
		// A relative path starts at home, as it does for ssh and scp.
		rec.Workdir = s.expandHome(spec.Workdir)
		if !filepath.IsAbs(rec.Workdir) {
			rec.Workdir = s.expandHome("~/" + spec.Workdir)
		}
	}
	if len(spec.Teardown) > 0 {
		rec.Teardown = &record.Teardown{Command: spec.Teardown, Env: spec.Env, Vars: spec.Vars, Login: spec.Login, Activate: spec.Activate}
	}
	return rec, nil
}
