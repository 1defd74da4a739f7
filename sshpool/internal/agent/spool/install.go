//go:build linux

package spool

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/pool/pool/sshpool/internal/agent/disk"
	"github.com/pool/pool/sshpool/internal/agent/ledger"
	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/store"
	"github.com/pool/pool/sshpool/internal/agent/wire"
)

// A sweep's folder has this before its name while it is being made or removed.
const limboPrefix = ".limbo-"

// Install takes a sweep in, unless the spool has it. Its folder gets its name only once all of it is
// on disk. The cache has its blobs.
func (s *Spool) Install(ctx context.Context, args wire.InstallArgs, dataDir string, cache store.Cache) (*Holding, error) {
	id := args.Sweep.ID
	if h, err := s.Holding(id); !wire.HasCode(err, wire.NoSweep) {
		return h, errors.Join(err, disk.Sync(s.fsys, s.Dir))
	}
	if err := s.checkNotRetired(id); err != nil {
		return nil, err
	}
	if !record.ValidSweepID(id) || args.Sweep.Size > record.MaxJobs || args.Sweep.Size != len(args.List.Indexes) {
		return nil, errors.New("the sweep makes no sense")
	}
	data := FolderOf(dataDir, s.sys.UID)
	for _, dir := range []string{s.Dir, data} {
		if _, err := ledger.Own(s.sys, dir); err != nil {
			return nil, err
		}
	}

	holding := strings.ToLower(rand.Text())
	// Hosts may share a data_dir, so the folder there is named for the holding too.
	draft := &Holding{head: head{Sweep: args.Sweep, ID: holding, Data: filepath.Join(data, id+"."+holding[:8])}, spool: s}
	draft.dir = filepath.Join(s.Dir, limboPrefix+holding)
	err := draft.write(ctx, args, cache)
	if err == nil {
		err = s.publish(draft)
	}
	if err != nil {
		_ = s.removeLimbo(draft.dir)
		if !disk.Exists(s.fsys, filepath.Join(s.Dir, id, headFile)) {
			return nil, err
		}
	}
	if err := disk.Sync(s.fsys, s.Dir); err != nil {
		return nil, err
	}
	return s.Holding(id)
}

func (s *Spool) checkNotRetired(id string) error {
	if disk.Exists(s.fsys, s.retiredPath(id)) {
		return fmt.Errorf("sweep %s has been cleaned", id)
	}
	return nil
}

// publish fails if another agent has installed the sweep meanwhile, even if it has been cleaned since.
// The lock keeps other installs out, and a removal leaves its note before it takes the folder.
func (s *Spool) publish(draft *Holding) error {
	dir := filepath.Join(s.Dir, draft.Sweep.ID)
	return s.ledger.Locked(ledger.LockWait, func() error {
		if disk.Exists(s.fsys, filepath.Join(dir, headFile)) {
			return fs.ErrExist
		}
		if err := s.checkNotRetired(draft.Sweep.ID); err != nil {
			return err
		}
		return s.fsys.Rename(draft.dir, dir)
	})
}

// write begins with the head, which leads to the rest if this process is killed.
func (h *Holding) write(ctx context.Context, args wire.InstallArgs, cache store.Cache) error {
	fsys := h.spool.fsys
	if err := disk.MkdirAll(fsys, h.path(endsFolder), 0o700); err != nil {
		return err
	}
	if err := h.spool.ledger.SyncJSON(h.path(headFile), h.head, 0o600); err != nil {
		return err
	}
	var opening record.Entry
	if args.Offer.Generation > 0 {
		opening.Offer = &args.Offer
	}
	if args.First {
		opening.Runs = []record.Run{{Span: h.Sweep.All(), Job: record.Job{State: record.Waiting}}}
	}
	first, _ := lineOf(opening)
	steps := []func() error{
		func() error { return cache.CopyDurably(ctx, store.CacheIn(fsys, h.Data), args.Blobs) },
		func() error { return disk.ReplaceDurably(fsys, h.path(orderFile), args.Order, 0o600) },
		func() error { return writeGob(fsys, h.path(listFile), args.List) },
		func() error { return writeGob(fsys, h.path(templateFile), args.Template) },
		func() error { return disk.ReplaceDurably(fsys, h.path(journalFile), first, 0o600) },
	}
	if args.First && h.Sweep.Secrets {
		steps = append(steps, func() error { return writeGob(fsys, h.path(secretsFile), args.Secrets) })
	}
	// Syncs that wait together share one commit of the file system.
	errs := make([]error, len(steps))
	var all sync.WaitGroup
	for i, step := range steps {
		all.Go(func() { errs[i] = step() })
	}
	all.Wait()
	err := cmp.Or(errs...)
	for _, dir := range []string{h.Data, filepath.Dir(h.Data), filepath.Dir(filepath.Dir(h.Data)), h.spool.ledger.StateDir} {
		err = cmp.Or(err, disk.Sync(fsys, dir))
	}
	return err
}

// Folders are all that the holding has on disk, but for its summary.
func (h *Holding) Folders() []string { return []string{h.Data, h.dir} }

// Retire is Remove, but first leaves a note, which has other masters remove the sweep from the hosts
// that this one does not reach.
func (s *Spool) Retire(h *Holding) error {
	// The note is empty, so a full disk has room for it.
	return s.remove(h, func() error {
		return errors.Join(disk.WriteFile(s.fsys, s.retiredPath(h.Sweep.ID), nil, 0o600), disk.Sync(s.fsys, s.Dir))
	})
}

// Remove takes a sweep that has no unfinished job here off this host.
func (s *Spool) Remove(h *Holding) error { return s.remove(h, func() error { return nil }) }

func (s *Spool) remove(h *Holding, first func() error) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	id, limbo := h.Sweep.ID, filepath.Join(s.Dir, limboPrefix+h.ID)
	err := h.locked(func() error {
		if left := h.journal.counts[record.Waiting] + h.journal.counts[record.Running]; left > 0 {
			return fmt.Errorf("sweep %s still has jobs here (%d); stop them first", id, left)
		}
		if err := first(); err != nil {
			return err
		}
		return s.fsys.Rename(h.dir, limbo)
	})
	if err != nil {
		return err
	}
	s.forget(h)
	return errors.Join(disk.IgnoreMissing(s.fsys.Remove(s.summaryPath(id))), disk.Sync(s.fsys, s.Dir), s.removeLimbo(limbo))
}

// removeLimbo removes the head last.
func (s *Spool) removeLimbo(dir string) error {
	var h head
	if s.ledger.ReadJSON(filepath.Join(dir, headFile), &h) == nil && strings.HasSuffix(filepath.Dir(h.Data), folderSuffix) {
		if err := s.fsys.RemoveAll(h.Data); err != nil {
			return err
		}
	}
	return s.fsys.RemoveAll(dir)
}

// How long Prune leaves what an install or a removal has begun, and the note of a retired sweep.
const (
	keepLimbo   = time.Hour
	keepRetired = 90 * 24 * time.Hour
)

// Prune removes what a killed agent left, and old notes. It removes no sweep.
func (s *Spool) Prune() { s.removeLitter(keepLimbo, keepRetired) }

func (s *Spool) removeLitter(limboAge, retiredAge time.Duration) {
	names, _ := s.names()
	for _, name := range names {
		path := filepath.Join(s.Dir, name)
		id, isSummary := strings.CutSuffix(name, summarySuffix)
		switch {
		case strings.HasPrefix(name, ".") && disk.OlderThan(s.fsys, path, limboAge):
			_ = s.removeLimbo(path)
		case strings.HasSuffix(name, retiredSuffix) && disk.OlderThan(s.fsys, path, retiredAge),
			isSummary && !disk.Exists(s.fsys, filepath.Join(s.Dir, id)):
			_ = s.fsys.Remove(path)
		}
	}
}

// Vanish removes the spool's own folders, if no sweep is left in them.
func (s *Spool) Vanish(dataDir string) {
	s.removeLitter(-time.Second, -time.Second)
	_ = s.fsys.Remove(FolderOf(dataDir, s.sys.UID))
	_ = s.fsys.Remove(s.Dir)
}
