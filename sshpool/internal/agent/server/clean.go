//go:build linux

package server

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/pool/pool/sshpool/internal/agent/ledger"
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

const (
	keepRecords = 7 * 24 * time.Hour
	keepAgents  = 30 * 24 * time.Hour
	pruneEvery  = time.Hour
)

// pruneHourly shares the work with the account's other agents through a stamp.
func (s *server) pruneHourly(ctx context.Context) {
	stamp := filepath.Join(s.ledger.Dir, "pruned")
	for ok := true; ok; ok = pause(ctx, pruneEvery) {
		if olderThan(stamp, pruneEvery) && os.WriteFile(stamp, []byte("\n"), 0o600) == nil {
			s.prune()
		}
	}
}

// olderThan is true of what is missing.
func olderThan(path string, age time.Duration) bool {
	info, err := os.Lstat(path)
	return err != nil || time.Since(info.ModTime()) > age
}

// prune never removes what a worker wrote, nor the record that leads to it.
func (s *server) prune() {
	for _, token := range s.ledger.Tokens() {
		if !olderThan(s.ledger.NodeDir(token), keepRecords) {
			continue
		}
		record, err := s.ledger.Record(token)
		if _, noClaim := s.ledger.Claim(token); errors.Is(err, fs.ErrNotExist) && noClaim != nil {
			_ = s.ledger.Forget(token, 0)
		}
		if err != nil || record.End == nil || time.Since(record.End.Time) < keepRecords {
			continue
		}
		_ = store.Remove(record.Folders.Log)
		if untouched(record) && store.Remove(record.Folders.Work) == nil {
			_ = s.ledger.Forget(token, record.Claim.Process.PID)
		}
	}
	store.CacheIn(s.data).Trim(0)
	if self, err := os.Executable(); err == nil {
		_ = os.Chtimes(self, time.Now(), time.Now())
	}
	agents, _ := os.ReadDir(filepath.Join(s.data, agentsFolder))
	for _, agent := range agents {
		if path := filepath.Join(s.data, agentsFolder, agent.Name()); olderThan(path, keepAgents) {
			_ = os.Remove(path)
		}
	}
}

func untouched(record ledger.Record) bool {
	if err := os.Remove(record.Folders.Work); err == nil || errors.Is(err, fs.ErrNotExist) {
		return true
	}
	digest, err := store.Digest(record.Folders.Work)
	return err == nil && digest == record.Shipped
}

// sweeper removes things, or only lists them.
type sweeper struct {
	dryRun    bool
	leftovers []wire.Leftover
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

func (s *server) clean(ctx context.Context, args wire.CleanArgs) ([]wire.Leftover, error) {
	ended, _ := s.history(ctx, false)
	sweep := &sweeper{dryRun: args.DryRun}
	if !args.All {
		s.sweepNodes(sweep, slices.DeleteFunc(ended, func(n wire.Node) bool { return n.Owner != args.Owner }))
		if s.checkIdle() == nil {
			sweep.remove(string(store.CacheIn(s.data)))
		}
		return sweep.leftovers, sweep.err
	}
	if err := s.checkIdle(); err != nil {
		return nil, err
	}
	// The bulk goes before the lock is taken, as other accounts wait on that.
	if s.data != s.ledger.Dir || !args.DryRun {
		s.sweepNodes(sweep, ended)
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
			if !args.DryRun && err == nil {
				_ = os.Remove(filepath.Join(dir, name))
			}
		}
	}
	return sweep.leftovers, errors.Join(err, sweep.err)
}

func (s *server) sweepNodes(sweep *sweeper, ended []wire.Node) {
	for _, node := range ended {
		record, err := s.ledger.Record(node.Token)
		if err != nil {
			continue
		}
		gone := true
		for _, dir := range []string{record.Folders.Work, record.Folders.Log, record.Folders.Scratch, record.Folders.Secrets} {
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
