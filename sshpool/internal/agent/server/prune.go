//go:build linux

package server

import (
	"context"
	"errors"
	"io/fs"
	"path/filepath"
	"sync"
	"time"

	"github.com/pool/pool/sshpool/internal/agent/disk"
	"github.com/pool/pool/sshpool/internal/agent/proc"
	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/store"
	"github.com/pool/pool/sshpool/internal/agent/wait"
)

const (
	keepRecords = 7 * 24 * time.Hour
	keepAgents  = 30 * 24 * time.Hour
	pruneEvery  = time.Hour
)

// pruneHourly shares the work with the account's other agents through a stamp.
func (s *server) pruneHourly(ctx context.Context) {
	stamp := filepath.Join(s.ledger.Dir, "pruned")
	for ok := true; ok; ok = wait.Pause(ctx, pruneEvery) {
		if disk.OlderThan(s.sys.Disk, stamp, pruneEvery) && disk.WriteFile(s.sys.Disk, stamp, []byte("\n"), 0o600) == nil {
			s.prune()
		}
	}
}

// prune never removes what a worker wrote, nor the record that leads to it.
func (s *server) prune() {
	s.catchUpUsage()
	s.forgetEndedAttempts(forgetAfter)
	pidsByFolder := sync.OnceValue(s.pidsByFolder)
	// What cannot be pruned now is left for the next round.
	tokens, _ := s.ledger.Tokens()
	for _, token := range tokens {
		if !disk.OlderThan(s.sys.Disk, s.ledger.NodeDir(token), keepRecords) {
			continue
		}
		rec, err := s.ledger.Record(token)
		if errors.Is(err, fs.ErrNotExist) && !s.ledger.HasClaim(token) && pidsByFolder()[token[:tokenPrefix]] == 0 {
			_ = s.ledger.Forget(token, 0)
		}
		if err != nil || rec.End == nil || time.Since(rec.End.Time) < keepRecords {
			continue
		}
		_ = s.sys.Disk.RemoveAll(rec.Folders.Log)
		if s.untouched(rec) && s.sys.Disk.RemoveAll(rec.Folders.Work) == nil {
			_ = s.ledger.Forget(token, rec.Claim.Process.PID)
		}
	}
	store.CacheIn(s.sys.Disk, s.data()).Trim(0)
	for _, draft := range store.Drafts(s.sys.Disk, filepath.Join(s.data(), workFolder), pruneEvery) {
		_ = store.RemoveDraft(s.sys.Disk, draft)
	}
	s.spool.Prune()
	s.pruneAgents()
}

func (s *server) pruneAgents() {
	s.boot().Refresh()
	if self, err := s.sys.Disk.Readlink(proc.Self); err == nil {
		_ = s.sys.Disk.Touch(self, time.Now())
	}
	dir := filepath.Join(s.data(), agentsFolder)
	for _, agent := range disk.List(s.sys.Disk, dir) {
		if time.Since(agent.ModTime()) > keepAgents {
			_ = s.sys.Disk.Remove(filepath.Join(dir, agent.Name()))
		}
	}
}

// untouched reports whether the work folder is empty, gone, or as it was shipped.
func (s *server) untouched(rec record.Record) bool {
	if disk.IgnoreMissing(s.sys.Disk.Remove(rec.Folders.Work)) == nil {
		return true
	}
	digest, err := store.Digest(s.sys.Disk, rec.Folders.Work)
	return err == nil && digest == rec.Shipped
}
