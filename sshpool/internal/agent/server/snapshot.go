//go:build linux

package server

import (
	"context"
	"fmt"
	"runtime"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/pool/pool/sshpool/internal/agent/ledger"
	"github.com/pool/pool/sshpool/internal/agent/probe"
	"github.com/pool/pool/sshpool/internal/agent/wire"
)

// listingWait is how long a listing waits for the lock before it reads without it.
const listingWait = 3 * time.Second

// snapshots lets calls that arrive together share one reading of the ledger.
type snapshots struct {
	mu    sync.Mutex
	last  wire.Snapshot
	began time.Time
}

func (s *server) look(ctx context.Context, how wire.LookArgs) (wire.Snapshot, error) {
	if how.GPUWait > 0 {
		s.machine.Refresh(how)
	}
	return s.snapshot(ctx), nil
}

// snapshot shows the host as it was at some moment after the call began.
func (s *server) snapshot(ctx context.Context) wire.Snapshot {
	asked := time.Now()
	s.snapshots.mu.Lock()
	defer s.snapshots.mu.Unlock()
	if s.snapshots.began.After(asked) {
		return s.snapshots.last
	}
	s.snapshots.began = time.Now()
	view := s.list()
	if len(view.Dead) > 0 {
		s.bury(ctx, view.Dead)
		view = s.list()
	}
	unwritable := s.unwritable()
	if unwritable != "" {
		view.Claims = s.corrected(ctx, view.Claims)
	}
	var dir unix.Stat_t
	_ = unix.Stat(s.site.StateDir, &dir)
	shot := wire.Snapshot{
		Seq: s.snapshots.last.Seq + 1, Ledger: fmt.Sprintf("%s-%d-%d", s.ledger.Boot, dir.Dev, dir.Ino),
		Platform: "linux/" + runtime.GOARCH, UID: s.ledger.UID, Addr: s.site.Address,
		Host:       s.machine.Host(view, s.ledger.Mark()),
		Unwritable: unwritable, Abandoned: s.ledger.Abandoned(keepRecords), Load: probe.Load(),
	}
	shot.MemoryUsed, shot.MemorySize = probe.Memory()
	shot.DiskUsed, shot.DiskCapacity = probe.Disk(s.site.ScratchDir)
	s.snapshots.last = shot
	return shot
}

func (s *server) list() (view ledger.View) {
	err := s.ledger.Locked(listingWait, func() error {
		view = s.readLocked()
		return nil
	})
	if err != nil {
		view = s.ledger.Read()
		view.Trouble = err.Error()
	}
	return view
}

// readLocked also drops lapsed reservations, which only the lock's holder may do.
func (s *server) readLocked() ledger.View {
	view := s.ledger.Read()
	for _, token := range view.Lapsed {
		_ = s.ledger.Release(s.ledger.Boot, token)
	}
	return view
}

func (s *server) setMark(ctx context.Context, args wire.MarkArgs) (wire.Snapshot, error) {
	if args.Mark != nil && args.After > 0 {
		args.Mark.StopAt = time.Now().Add(args.After)
	}
	if err := s.ledger.SetMark(args.Mark); err != nil {
		return wire.Snapshot{}, err
	}
	return s.snapshot(ctx), nil
}
