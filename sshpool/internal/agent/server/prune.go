//go:build linux

package server

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/store"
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
	pidsByFolder := sync.OnceValue(s.pidsByFolder)
	// What cannot be pruned now is left for the next round.
	tokens, _ := s.ledger.Tokens()
	for _, token := range tokens {
		if !olderThan(s.ledger.NodeDir(token), keepRecords) {
			continue
		}
		rec, err := s.ledger.Record(token)
		if _, noClaim := s.ledger.Claim(token); errors.Is(err, fs.ErrNotExist) && noClaim != nil && pidsByFolder()[token[:tokenPrefix]] == 0 {
			_ = s.ledger.Forget(token, 0)
		}
		if err != nil || rec.End == nil || time.Since(rec.End.Time) < keepRecords {
			continue
		}
		_ = store.Remove(rec.Folders.Log)
		if untouched(rec) && store.Remove(rec.Folders.Work) == nil {
			_ = s.ledger.Forget(token, rec.Claim.Process.PID)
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

func untouched(rec record.Record) bool {
	if err := os.Remove(rec.Folders.Work); err == nil || errors.Is(err, fs.ErrNotExist) {
		return true
	}
	digest, err := store.Digest(rec.Folders.Work)
	return err == nil && digest == rec.Shipped
}
