//go:build linux

package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/pool/pool/sshpool/internal/agent/disk"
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

// remover removes things, or only lists them.
type remover struct {
	fsys      disk.FS
	dryRun    bool
	leftovers []wire.Leftover
	spared    []wire.Spared
	err       error
}

func (w *remover) remove(path string) bool { return w.removeBy(disk.FS.RemoveAll, path) }

func (w *remover) removeBy(removeAll func(disk.FS, string) error, path string) bool {
	if !disk.Exists(w.fsys, path) {
		return true
	}
	size := disk.Size(w.fsys, path)
	if !w.dryRun {
		if err := removeAll(w.fsys, path); err != nil {
			w.err = errors.Join(w.err, err)
			return false
		}
	}
	w.leftovers = append(w.leftovers, wire.Leftover{Path: path, Size: size})
	return true
}

func (s *server) clean(ctx context.Context, args wire.CleanArgs) (wire.CleanReply, error) {
	all, err := s.allEntries(ctx)
	ended := slices.DeleteFunc(all, func(node entry) bool { return node.End == nil || (!args.All && s.awaitedByJob(node)) })
	if !args.DryRun {
		s.catchUpUsage()
	}
	removal := &remover{fsys: s.sys.Disk, dryRun: args.DryRun, err: err}
	if args.All {
		err = s.cleanAll(ctx, removal, ended)
	} else {
		s.removeNodes(ctx, removal, s.pick(removal, ended, args))
		if !args.Narrowed() && s.checkIdle() == nil {
			s.removeShipped(removal)
		}
	}
	reply := wire.CleanReply{Leftovers: removal.leftovers, Spared: removal.spared}
	if err = cmp.Or(removal.err, err); err != nil {
		reply.Failure = err.Error()
	}
	return reply, nil
}

// removeShipped removes the files that belong to no node.
func (s *server) removeShipped(removal *remover) {
	removal.remove(store.CacheIn(s.sys.Disk, s.data()).Dir)
	for _, draft := range store.Drafts(s.sys.Disk, filepath.Join(s.data(), workFolder), 0) {
		removal.removeBy(store.RemoveDraft, draft)
	}
}

// pick returns the nodes that are to go, and notes those that are spared.
func (s *server) pick(removal *remover, ended []entry, args wire.CleanArgs) (picked []entry) {
	for _, node := range ended {
		spare := func(why string) {
			removal.spared = append(removal.spared, wire.Spared{PID: node.Process.PID, Why: why})
		}
		switch {
		case node.Owner == "" && !args.Narrowed():
			spare("its owner is not known, as " + damaged + "; only --all removes it and " + node.record.Folders.Work)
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

func (s *server) cleanAll(ctx context.Context, removal *remover, ended []entry) error {
	if err := cmp.Or(s.checkNoJobs(), s.checkIdle()); err != nil {
		return err
	}
	for _, node := range ended {
		if s.ledger.SparedFor(node.Claim) > 0 {
			return fmt.Errorf("node %d cannot go: %s", node.Process.PID, s.whySpared(node.Claim))
		}
	}
	if err := s.cleanSpool(removal); err != nil {
		return err
	}
	if err := s.undoFix(ctx, removal); err != nil {
		return err
	}
	// The bulk goes before the lock is taken, as other accounts wait on that.
	if s.data() != s.ledger.Dir || !removal.dryRun {
		s.removeNodes(ctx, removal, ended)
		s.removeShipped(removal)
		removal.remove(filepath.Join(s.data(), agentsFolder))
	}
	err := s.ledger.Locked(ledger.LockWait, func() error {
		if err := s.checkIdle(); err != nil || removal.err != nil {
			return err
		}
		removal.remove(s.ledger.Dir)
		return nil
	})
	// Other hosts may share these folders, so they go only if they are empty.
	for _, dir := range []string{s.data(), s.scratch()} {
		for _, name := range []string{workFolder, logsFolder, secretsFolder, scratchFolder, ""} {
			if !removal.dryRun && err == nil {
				_ = s.sys.Disk.Remove(filepath.Join(dir, name))
			}
		}
	}
	return err
}

func (s *server) removeNodes(ctx context.Context, removal *remover, ended []entry) {
	var emptied []entry
	for _, node := range ended {
		if node.lingering != nil && !removal.dryRun && !s.ledger.ReadOnly() {
			// It would write the record again as soon as there is room. It fails only if it has gone already.
			_ = node.lingering.Dismiss(ctx)
		}
		gone, folders := true, node.record.Folders
		for _, dir := range []string{folders.Work, folders.Log, folders.Scratch, folders.Secrets} {
			gone = removal.remove(dir) && gone
		}
		if gone && !removal.dryRun {
			emptied = append(emptied, node)
		}
	}
	// A power cut must not bring back a secret whose record is gone. A disk that fails here is one
	// that needs cleaning all the more.
	_ = disk.Sync(s.sys.Disk, filepath.Join(s.data(), secretsFolder))
	for _, node := range emptied {
		removal.err = errors.Join(removal.err, s.ledger.Forget(node.Token, node.Process.PID))
	}
}

func (s *server) checkIdle() error {
	live := 0
	view := s.ledger.Read()
	for _, node := range view.Claims {
		if node.Mine && !node.IsPlace() {
			live++
		}
	}
	live += len(s.linksTo(view.Missing))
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
		if record.ValidToken(token) {
			err = cmp.Or(err, note(token))
		}
	}
	return false, err
}
