//go:build linux

package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"time"

	"github.com/pool/pool/sshpool/internal/agent/ledger"
	"github.com/pool/pool/sshpool/internal/agent/probe"
	"github.com/pool/pool/sshpool/internal/agent/wire"
)

// The ledger's folders are glanced at often. It is read whole now and then, for the
// changes that touch no file, such as a supervisor being killed.
const (
	watchGlance = 100 * time.Millisecond
	watchReread = 2 * time.Second
)

func (s *server) open(ctx context.Context, stream net.Conn) error {
	args, err := wire.UnpackOpenArgs(os.Getenv(wire.OpenVariable))
	if err = errors.Join(err, os.Unsetenv(wire.OpenVariable)); err != nil {
		return err
	}
	// Heartbeats begin at once, as the first snapshot may have to wait for the GPUs or the lock.
	go func() {
		for pause(ctx, args.Heartbeat) {
			_ = wire.Send(stream, wire.Heartbeat, wire.None(false))
		}
	}()
	if err := s.settleIn(args.Site); err != nil {
		return err
	}
	noted, err := s.ledger.CheckMachine()
	if err != nil {
		return err
	}
	if !noted {
		s.takeOver(ctx)
	}
	if args.LookArgs != (wire.LookArgs{GPUWait: wire.GPUGlance}) {
		s.want()
	}
	s.work.Go(func() {
		first, _ := s.look(ctx, args.LookArgs)
		if wire.SendReply(stream, first, nil) == nil {
			s.work.Go(func() { s.pruneHourly(ctx) })
			s.watch(ctx, stream, first)
		}
	})
	return nil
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
	select {
	case <-done:
	case <-time.After(2 * time.Second):
	}
}

func (s *server) settleIn(site wire.Site) (err error) {
	site.StateDir = expandHome(site.StateDir)
	site.DataDir = cmp.Or(expandHome(site.DataDir), site.StateDir)
	site.ScratchDir = cmp.Or(expandHome(site.ScratchDir), site.DataDir)
	if fields := strings.Fields(os.Getenv("SSH_CONNECTION")); site.Address == "" && len(fields) == 4 {
		site.Address = fields[2]
	}
	if s.ledger, err = ledger.Open(site.StateDir); err != nil {
		return err
	}
	if s.data, err = ledger.OwnFolder(site.DataDir); err != nil {
		return fmt.Errorf("data_dir: %w", err)
	}
	if s.scratch, err = ledger.OwnFolder(site.ScratchDir); err != nil {
		return fmt.Errorf("scratch_dir: %w", err)
	}
	s.site, s.gpus = site, probe.NewGPUs(s.ledger, s.children)
	s.machine = probe.NewMachine(site, site.ScratchDir, s.gpus)
	return nil
}

func expandHome(path string) string {
	if path == "~" || strings.HasPrefix(path, "~/") {
		return filepath.Join(os.Getenv("HOME"), path[1:])
	}
	return path
}

// watch keeps the master's picture of the host current, so that a start needs no look first.
func (s *server) watch(ctx context.Context, stream net.Conn, sent wire.Snapshot) {
	stamp, read := s.ledger.Stamp(), time.Now()
	// A status of hundreds of hosts keeps them all connected until the last has answered.
	select {
	case <-s.wanted:
	case <-ctx.Done():
	case <-time.After(time.Minute):
	}
	for pause(ctx, watchGlance) {
		now := s.ledger.Stamp()
		// A start or a stop changes much, and ends with a snapshot of its own.
		if (now == stamp || s.changing.Load() > 0) && time.Since(read) < watchReread {
			continue
		}
		stamp, read = now, time.Now()
		next := s.snapshot(ctx)
		// Another call's snapshot may have shown the master something that has passed since.
		if next.Seq == sent.Seq+1 && next.Trouble == sent.Trouble && next.Unwritable == sent.Unwritable &&
			reflect.DeepEqual(next.Mark, sent.Mark) && reflect.DeepEqual(next.Claims, sent.Claims) {
			sent = next
			continue
		}
		if sent = next; wire.Send(stream, wire.Changed, next) != nil {
			return
		}
	}
}
