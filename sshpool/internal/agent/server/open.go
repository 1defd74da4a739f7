//go:build linux

package server

import (
	"context"
	"time"

	"github.com/pool/pool/sshpool/internal/agent/ledger"
	"github.com/pool/pool/sshpool/internal/agent/spool"
	"github.com/pool/pool/sshpool/internal/agent/wait"
	"github.com/pool/pool/sshpool/internal/agent/wire"
)

// open sets the server up, and sends the first snapshot on the stream that goes on to carry the changes.
func (s *server) open(ctx context.Context, stream *wire.Codec, args wire.OpenArgs) error {
	// Heartbeats begin at once, as the first snapshot may have to wait for the GPUs or the lock.
	go func() {
		for wait.Pause(ctx, args.Heartbeat) {
			_ = stream.Send(wire.Heartbeat, nil)
		}
	}()
	if err := s.setUp(args.Site); err != nil {
		return err
	}
	if err := s.checkBoot(ctx); err != nil {
		return err
	}
	s.systemd.KeepSession()
	if s.systemd.KillsAtLogout() {
		// It must be out of this login before a brief command ends that.
		s.startDispatcher()
	}
	s.work.Go(func() { s.keepDispatcher(ctx) })
	s.work.Go(func() {
		watcher := s.ledger.WatchNodes()
		defer watcher.Close()
		changed := watcher.Next()
		first, _ := s.look(ctx, args.LookArgs)
		if stream.Reply(first) == nil {
			s.work.Go(func() { s.pruneHourly(ctx) })
			s.pushChanges(ctx, stream, first, watcher, changed)
		}
	})
	return nil
}

// checkBoot refuses another machine's ledger, and takes over one of an earlier boot.
func (s *server) checkBoot(ctx context.Context) error {
	noted, err := s.ledger.CheckMachine()
	if err == nil && !noted {
		s.ledger.SyncStateDir()
		s.takeOver(ctx)
	}
	return err
}

// takeOver is the first use of the ledger in this boot. With very many records it goes on in the
// background. If it fails, the next connection tries again.
func (s *server) takeOver(ctx context.Context) {
	done := make(chan struct{})
	s.work.Go(func() {
		defer close(done)
		if s.recoverFromReboot(ctx) == nil {
			_ = s.ledger.NoteMachine()
		}
	})
	wait.For(ctx, done, 2*time.Second)
}

func (s *server) setUp(site wire.Site) (err error) {
	site.StateDir = s.expandHome(site.StateDir)
	if s.ledger, err = ledger.Open(s.sys, site.StateDir); err != nil {
		return err
	}
	declared, err := s.makeFolders(site)
	if err != nil {
		return err
	}
	s.declared.Store(declared)
	s.spool = spool.At(s.sys, s.ledger)
	return nil
}
