//go:build linux

package server

import (
	"context"

	"github.com/pool/pool/sshpool/internal/agent/system"
	"github.com/pool/pool/sshpool/internal/agent/systemd"
	"github.com/pool/pool/sshpool/internal/agent/wait"
	"github.com/pool/pool/sshpool/internal/agent/wire"
)

// Resume does at boot what the account's first connection would: it clears up after the nodes
// that the reboot ended, and keeps a dispatcher for as long as there are jobs.
func Resume(ctx context.Context, sys *system.System, folders systemd.Folders) error {
	s := newServer(sys)
	if err := s.setUp(wire.Site{StateDir: folders.State, DataDir: folders.Data, ScratchDir: folders.Scratch}); err != nil {
		return err
	}
	defer s.work.Wait()
	if err := s.checkBoot(ctx); err != nil {
		return err
	}
	for ok := true; ok && s.spool.HasWork(); ok = wait.Pause(ctx, wire.Poll) {
		s.startDispatcher()
	}
	return nil
}

func (s *server) boot() systemd.Boot {
	return s.systemd.Boot(systemd.Folders{State: s.site().StateDir, Data: s.site().DataDir, Scratch: s.site().ScratchDir})
}

// undoFix is the part of a clean of everything that undoes pool doctor --fix.
func (s *server) undoFix(ctx context.Context, removal *remover) error {
	lingerFile, err := s.boot().Undo(ctx, removal.remove, removal.dryRun)
	if lingerFile != "" {
		removal.leftovers = append(removal.leftovers, wire.Leftover{Path: lingerFile})
	}
	return err
}
