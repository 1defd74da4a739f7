//go:build linux

package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/pool/pool/sshpool/internal/agent/ledger"
	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/store"
	"github.com/pool/pool/sshpool/internal/agent/wire"
)

// The folders of an account's data and scratch.
const (
	agentsFolder  = "agents"
	workFolder    = "work"
	logsFolder    = "logs"
	secretsFolder = "secrets"
	scratchFolder = "scratch"
)

// sweeper removes things, or only lists them.
type sweeper struct {
	dryRun    bool
	leftovers []wire.Leftover
	spared    []wire.Spared
	err       error
}

func (w *sweeper) remove(path string) bool {
	if _, err := os.Lstat(path); err != nil {
		return true
	}
	size := store.Size(path)
	if !w.dryRun {
		if err := store.Remove(path); err != nil {
			w.err = errors.Join(w.err, err)
			return false
		}
	}
	w.leftovers = append(w.leftovers, wire.Leftover{Path: path, Size: size})
	return true
}

func (s *server) clean(ctx context.Context, args wire.CleanArgs) (wire.CleanReply, error) {
	ended, err := s.endedEntries(ctx)
	sweep := &sweeper{dryRun: args.DryRun, err: err}
	if args.All {
		err = s.cleanAll(ctx, sweep, ended)
	} else {
		s.sweepNodes(ctx, sweep, s.pick(sweep, ended, args))
		if !args.Narrowed() && s.checkIdle() == nil {
			sweep.remove(string(store.CacheIn(s.data)))
		}
	}
	reply := wire.CleanReply{Leftovers: sweep.leftovers, Spared: sweep.spared}
	if err = cmp.Or(sweep.err, err); err != nil {
		reply.Failure = err.Error()
	}
	return reply, nil
}

// pick returns the nodes that are to go, and notes those that are spared.
func (s *server) pick(sweep *sweeper, ended []entry, args wire.CleanArgs) (picked []entry) {
	for _, node := range ended {
		spare := func(why string) { sweep.spared = append(sweep.spared, wire.Spared{PID: node.Process.PID, Why: why}) }
		switch {
		case node.Owner == "" && !args.Narrowed():
			spare("its owner is not known, as " + damaged + "; only --all removes it and " + node.rec.Folders.Work)
		case node.Owner != args.Owner || (args.Worker != "" && node.Worker != args.Worker) || !node.HasTags(args.Tags):
		case args.OlderThan > 0 && time.Since(node.End.Time) < args.OlderThan:
		case s.ledger.SparedFor(node.Claim) > 0:
			spare(s.whySpared(node.Claim))
		default:
			picked = append(picked, node)
		}
	}
	return picked
}

func (s *server) whySpared(claim record.Claim) string {
	return fmt.Sprintf("its run has yet to fetch its output or its results; if that run is gone, this ends in %v", s.ledger.SparedFor(claim).Round(time.Second))
}

func (s *server) cleanAll(ctx context.Context, sweep *sweeper, ended []entry) error {
	if err := s.checkIdle(); err != nil {
		return err
	}
	for _, node := range ended {
		if s.ledger.SparedFor(node.Claim) > 0 {
			return fmt.Errorf("node %d cannot go: %s", node.Process.PID, s.whySpared(node.Claim))
		}
	}
	// The bulk goes before the lock is taken, as other accounts wait on that.
	if s.data != s.ledger.Dir || !sweep.dryRun {
		s.sweepNodes(ctx, sweep, ended)
		sweep.remove(string(store.CacheIn(s.data)))
		sweep.remove(filepath.Join(s.data, agentsFolder))
	}
	err := s.ledger.Locked(ledger.LockWait, func() error {
		if err := s.checkIdle(); err != nil || sweep.err != nil {
			return err
		}
		sweep.remove(s.ledger.Dir)
		return nil
	})
	// Other hosts may share these folders, so they go only if they are empty.
	for _, dir := range []string{s.data, s.scratch} {
		for _, name := range []string{workFolder, logsFolder, secretsFolder, scratchFolder, ""} {
			if !sweep.dryRun && err == nil {
				_ = os.Remove(filepath.Join(dir, name))
			}
		}
	}
	return err
}

func (s *server) sweepNodes(ctx context.Context, sweep *sweeper, ended []entry) {
	for _, node := range ended {
		if node.lingering != nil && !sweep.dryRun && !s.ledger.ReadOnly() {
			// It would write the record again as soon as there is room. It fails only if it has gone already.
			_ = node.lingering.Dismiss(ctx)
		}
		gone, folders := true, node.rec.Folders
		for _, dir := range []string{folders.Work, folders.Log, folders.Scratch, folders.Secrets} {
			gone = sweep.remove(dir) && gone
		}
		if gone && !sweep.dryRun {
			sweep.err = errors.Join(sweep.err, s.ledger.Forget(node.Token, node.Process.PID))
		}
	}
}

func (s *server) checkIdle() error {
	live := 0
	for _, node := range s.ledger.Read().Claims {
		if node.Mine {
			live++
		}
	}
	if live > 0 {
		return fmt.Errorf("this account still has nodes here (%d); stop them first", live)
	}
	return nil
}

func (s *server) spare(_ context.Context, args wire.SpareArgs) (_ wire.None, err error) {
	note := s.ledger.Spare
	if args.Done {
		note = s.ledger.EndSparing
	}
	for _, token := range args.Tokens {
		if ledger.ValidToken(token) {
			err = cmp.Or(err, note(token))
		}
	}
	return false, err
}
