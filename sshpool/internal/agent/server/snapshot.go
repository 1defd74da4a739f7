//go:build linux

package server

import (
	"context"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/pool/pool/sshpool/internal/agent/admit"
	"github.com/pool/pool/sshpool/internal/agent/disk"
	"github.com/pool/pool/sshpool/internal/agent/ledger"
	"github.com/pool/pool/sshpool/internal/agent/probe"
	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/wait"
	"github.com/pool/pool/sshpool/internal/agent/wire"
)

// listingWait is how long a listing waits for the lock before it reads without it.
const listingWait = 3 * time.Second

// snapshots lets calls that arrive together share one reading of the ledger.
type snapshots struct {
	mu   wait.Mutex
	last wire.Snapshot
	// begun counts the snapshots, and is raised before one reads anything.
	begun       atomic.Uint64
	waitingJobs atomic.Int64
	// commands has what the records of the live nodes add to their claims, by token. It never changes.
	commands map[string]command
}

type command struct {
	args    []string
	workdir string
}

func (s *server) look(ctx context.Context, how wire.LookArgs) (wire.Snapshot, error) {
	if how.GPUWait > 0 {
		s.machine().Refresh(how)
	}
	if how.CountJobs {
		s.snapshots.waitingJobs.Store(int64(s.countWaitingJobs()))
	}
	return s.snapshot(ctx), nil
}

// snapshot shows the host as it was at some moment after the call began.
func (s *server) snapshot(ctx context.Context) wire.Snapshot {
	before := s.snapshots.begun.Load()
	s.snapshots.mu.Lock()
	defer s.snapshots.mu.Unlock()
	if s.snapshots.last.Seq > before {
		return s.snapshots.last
	}
	seq := s.snapshots.begun.Add(1)

	unwritable := s.ledger.Unwritable()
	allowance := s.ledger.Allowance()
	host := s.readHost(ctx, unwritable)
	// The allowance is read after the claims. A grant in between is in neither if that has been lowered since.
	for host.Allowances[s.sys.UID].GPUs < allowance.GPUs {
		allowance = host.Allowances[s.sys.UID]
		host = s.readHost(ctx, unwritable)
	}

	shot := wire.Snapshot{
		Seq:        seq,
		Now:        time.Now(),
		Ledger:     s.ledger.ID(),
		Platform:   "linux/" + runtime.GOARCH,
		UID:        s.sys.UID,
		Addr:       s.site().Address,
		Host:       host,
		Unwritable: unwritable,
		Abandoned:  s.ledger.Abandoned(keepRecords),
		Load:       probe.Load(),
	}
	shot.Admins, shot.WaitingJobs = s.site().AdminUIDs, int(s.snapshots.waitingJobs.Load())
	shot.UnknownAdmins = s.site().UnknownAdmins
	if shot.KillsAtLogout = s.systemd.KillsAtLogout(); shot.KillsAtLogout {
		shot.LogoutWarning = s.systemd.ExamineLogout().Warning()
	}
	shot.MemoryUsed, shot.MemorySize = s.machine().Memory()
	shot.DiskUsed, shot.DiskCapacity = disk.Use(s.sys.Disk, s.site().ScratchDir)
	s.snapshots.last = shot
	return shot
}

func (s *server) readHost(ctx context.Context, unwritable string) admit.Host {
	view := s.list(ctx)
	if len(view.Dead) > 0 {
		s.cleanUpAfter(ctx, view.Dead)
		view = s.list(ctx)
	}
	view.Claims = append(view.Claims, s.describeMissing(ctx, view)...)
	if unwritable != "" {
		view.Claims = s.corrected(ctx, view.Claims)
	}
	s.addCommands(view.Claims, func(*record.Node) bool { return true })
	return s.machine().Host(view)
}

func (s *server) list(ctx context.Context) (view ledger.View) {
	// A caller that has gone must not leave an error behind as the host's trouble.
	err := s.withClaims(context.WithoutCancel(ctx), listingWait, func(locked ledger.View) error {
		view = locked
		return nil
	})
	if err != nil {
		view = s.ledger.Read()
		view.Trouble = err.Error()
	}
	return view
}

func (s *server) addCommands(claims []record.Node, wanted func(*record.Node) bool) {
	live := map[string]command{}
	for i := range claims {
		node := &claims[i]
		if !node.Mine || !node.Committed() || !wanted(node) {
			continue
		}
		known, ok := s.snapshots.commands[node.Token]
		if !ok {
			rec, err := s.ledger.Record(node.Token)
			if err != nil {
				continue
			}
			known = command{rec.Command, rec.Workdir}
		}
		live[node.Token] = known
		node.Command, node.Workdir = known.args, known.workdir
	}
	s.snapshots.commands = live
}
