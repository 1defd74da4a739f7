//go:build linux

package server

import (
	"bufio"
	"context"
	"fmt"
	"hash/fnv"
	"io"

	"github.com/pool/pool/sshpool/internal/agent/disk"
	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/spool"
	"github.com/pool/pool/sshpool/internal/agent/store"
	"github.com/pool/pool/sshpool/internal/agent/wait"
	"github.com/pool/pool/sshpool/internal/agent/wire"
)

// DispatchCommand is the agent's subcommand that runs the dispatcher of a state_dir.
const DispatchCommand = "dispatch"

// keepDispatcher starts the dispatcher again after a reboot or a kill. It polls, as its death gives no event.
func (s *server) keepDispatcher(ctx context.Context) {
	for ok := true; ok; ok = wait.Pause(ctx, wire.Poll) {
		// A sweep of gangs has no dispatcher to do this.
		s.spool.ObeyAdmins()
		s.startDispatcher()
	}
}

// startDispatcher may start one too many, which exits. If it fails, keepDispatcher tries again.
func (s *server) startDispatcher() {
	if s.spool.LacksDispatcher() {
		_, _ = s.systemd.StartDispatcher(s.sys.Agent(DispatchCommand, s.ledger.StateDir))
		s.boot().Refresh()
	}
}

func (s *server) sweeps(ctx context.Context, args wire.SweepsArgs) (wire.SweepsReply, error) {
	reply := s.readSpool()
	if args.Known == 0 {
		reply.Foreign = s.spool.Foreign()
	}
	if reply.Digest != args.Known {
		return reply, nil
	}
	limited, cancel := context.WithTimeout(ctx, wire.Poll)
	defer cancel()
	for {
		changed := s.spoolWatch.next(ctx, s.spool)
		if reply = s.readSpool(); reply.Digest != args.Known || !wait.For(limited, changed, wire.Poll) {
			return reply, nil
		}
	}
}

// spoolWatch is one watch for all calls of a connection, as an account has few inotify instances.
type spoolWatch struct {
	mu      wait.Mutex
	renew   func()
	changed wait.Broadcast
}

// next returns a channel that the next change closes. The context is the life of the connection.
func (w *spoolWatch) next(ctx context.Context, watched *spool.Spool) <-chan struct{} {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.renew == nil {
		var stop func()
		w.renew, stop = watched.Watch(w.changed.Notify)
		context.AfterFunc(ctx, stop)
	}
	next := w.changed.Next()
	w.renew()
	return next
}

func (s *server) readSpool() (reply wire.SweepsReply) {
	var err error
	if reply.Holdings, err = s.spool.Reports(); err != nil {
		reply.Trouble = err.Error()
	}
	reply.Retired = s.spool.Retired()
	digest := fnv.New64a()
	fmt.Fprint(digest, reply.Retired, reply.Trouble)
	for i := range reply.Holdings {
		fmt.Fprint(digest, reply.Holdings[i].ID, reply.Holdings[i].Revision)
	}
	reply.Digest = digest.Sum64() | 1
	return reply
}

// countWaitingJobs leaves out the sweeps that cannot be read.
func (s *server) countWaitingJobs() (jobs int) {
	own, _ := s.spool.Reports()
	for _, holding := range append(own, s.spool.Foreign()...) {
		jobs += min(max(holding.Counts[record.Waiting], 0), record.MaxJobs)
	}
	return jobs
}

func (s *server) install(ctx context.Context, args wire.InstallArgs) (record.Holding, error) {
	args.Template.Site = s.site()
	args.Template.Site.Admins = args.Sweep.Admins
	holding, err := s.spool.Install(ctx, args, s.site().DataDir, store.CacheIn(s.sys.Disk, s.data()))
	var report record.Holding
	if err == nil {
		defer s.startDispatcher()
		report, err = holding.Report()
	}
	if _, missing := s.spool.Holding(args.Sweep.ID); err != nil && !wire.HasCode(missing, wire.NoSweep) {
		// The master must not give the same jobs to another host.
		err = &wire.Error{Code: wire.InDoubt, Text: err.Error()}
	}
	return report, err
}

func (s *server) edit(_ context.Context, args wire.EditArgs) (record.Holding, error) {
	holding, err := s.spool.Holding(args.Sweep)
	if err != nil {
		return record.Holding{}, err
	}
	if holding.ID != args.Holding {
		return record.Holding{}, &wire.Error{Code: wire.NoSweep, Text: "it has lost what it had of sweep " + args.Sweep}
	}
	defer s.startDispatcher()
	return holding.Edit(args)
}

// reading makes a call of a method that reads a part of a sweep.
func reading[T any](s *server, read func(*spool.Holding) (T, error)) func(context.Context, string) (T, error) {
	return func(_ context.Context, id string) (none T, _ error) {
		holding, err := s.spool.Holding(id)
		if err != nil {
			return none, err
		}
		return read(holding)
	}
}

func (s *server) readJobs(ctx context.Context, args wire.ReadJobsArgs) ([]record.Run, error) {
	return reading(s, func(h *spool.Holding) ([]record.Run, error) { return h.Jobs(args.Span) })(ctx, args.Sweep)
}

// readBlobs ends the stream early if a blob cannot be read, which its receiver notices.
func (s *server) readBlobs(_ context.Context, stream wire.Stream, args wire.ReadBlobsArgs) error {
	holding, err := s.spool.Holding(args.Sweep)
	if err != nil {
		return err
	}
	if err := stream.Reply(wire.None(false)); err != nil {
		return err
	}
	go abandonAtEnd(stream)
	cache, body := store.CacheIn(s.sys.Disk, holding.Data), bufio.NewWriterSize(stream.Conn, 256<<10)
	for i := 0; i < len(args.Blobs) && err == nil; i++ {
		var file disk.File
		if file, err = cache.Open(args.Blobs[i]); err == nil {
			_, err = io.CopyN(body, file, args.Blobs[i].Size)
			_ = file.Close()
		}
	}
	_ = body.Flush()
	return nil
}

func (s *server) retire(_ context.Context, args wire.RetireArgs) ([]wire.Leftover, error) {
	return s.removeSweep(args.Sweep, args.DryRun, s.spool.Retire)
}

func (s *server) removeSweep(id string, dryRun bool, remove func(*spool.Holding) error) ([]wire.Leftover, error) {
	holding, err := s.spool.Holding(id)
	if wire.HasCode(err, wire.NoSweep) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	var leftovers []wire.Leftover
	for _, dir := range holding.Folders() {
		leftovers = append(leftovers, wire.Leftover{Path: dir, Size: disk.Size(s.sys.Disk, dir)})
	}
	if dryRun {
		return leftovers, nil
	}
	s.forgetEndedAttempts(0)
	return leftovers, remove(holding)
}

func (s *server) checkNoJobs() error {
	reports, _ := s.spool.Reports()
	unfinished := 0
	for i := range reports {
		unfinished += reports[i].Counts.Unfinished()
	}
	if unfinished > 0 {
		return fmt.Errorf("this account still has jobs here (%d); wait for them, or stop them first", unfinished)
	}
	return nil
}

// cleanSpool is for a clean of all. A sweep that cannot be read stays, and fails it.
func (s *server) cleanSpool(removal *remover) error {
	reports, err := s.spool.Reports()
	for i := 0; i < len(reports) && err == nil; i++ {
		var gone []wire.Leftover
		if gone, err = s.removeSweep(reports[i].Sweep.ID, removal.dryRun, s.spool.Remove); err == nil {
			removal.leftovers = append(removal.leftovers, gone...)
		}
	}
	if err == nil && !removal.dryRun {
		s.spool.Vanish(s.site().DataDir)
	}
	return err
}
