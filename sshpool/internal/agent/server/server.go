//go:build linux

// Package server answers one master's calls for as long as its connection lasts.
package server

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/yamux"

	"github.com/pool/pool/sshpool/internal/agent/disk"
	"github.com/pool/pool/sshpool/internal/agent/ledger"
	"github.com/pool/pool/sshpool/internal/agent/spool"
	"github.com/pool/pool/sshpool/internal/agent/system"
	"github.com/pool/pool/sshpool/internal/agent/systemd"
	"github.com/pool/pool/sshpool/internal/agent/wait"
	"github.com/pool/pool/sshpool/internal/agent/wire"
)

// lingerLimit bounds the wait for calls in flight when the connection ends.
const lingerLimit = 10 * time.Second

type server struct {
	sys       *system.System
	systemd   *systemd.Manager
	link      io.Reader
	ledger    *ledger.Ledger
	spool     *spool.Spool
	declared  atomic.Pointer[declaration]
	declaring wait.Mutex

	work sync.WaitGroup
	// changing counts the starts and stops under way.
	changing atomic.Int32
	// calledOff has the tokens whose commit an abort may have overtaken on this connection. The ledger
	// notes them too, but may be deleted before that commit gets the lock.
	calledOff sync.Map
	// aheads has an *ahead for each reservation whose work folder is being filled, by its token.
	aheads     sync.Map
	snapshots  snapshots
	spoolWatch spoolWatch
	restoring  restoring
	meter      meter
}

func newServer(sys *system.System) *server { return &server{sys: sys, systemd: systemd.New(sys)} }

// Serve answers the calls that come over the link, until that ends.
func Serve(ctx context.Context, sys *system.System, link io.ReadWriteCloser, args wire.OpenArgs) error {
	session, err := yamux.Server(link, wire.Muxing())
	if err != nil {
		return err
	}
	s := newServer(sys)
	s.link = link
	ctx, cancel := context.WithCancel(ctx)
	s.serve(ctx, session, args)
	cancel()

	idle := make(chan struct{})
	go func() {
		s.work.Wait()
		close(idle)
	}()
	select {
	case <-idle:
		return nil
	case <-time.After(lingerLimit):
		return errors.New("calls were still under way long after the connection had ended")
	}
}

func (s *server) serve(ctx context.Context, session *yamux.Session, args wire.OpenArgs) {
	conn, err := session.Open()
	if err != nil {
		return
	}
	first := wire.NewCodec(nil, conn)
	if err := s.open(ctx, first, args); err != nil {
		// The master hangs up once it has read why.
		_ = first.Fail(err)
		_, _ = io.Copy(io.Discard, conn)
		return
	}
	handlers := s.handlers()
	for {
		conn, err := session.Accept()
		if err != nil {
			return
		}
		s.work.Go(func() {
			defer conn.Close()
			for stream, more := wire.NewStream(conn), true; more; {
				name, err := stream.Receive()
				more = err == nil && handlers[name] != nil && handlers[name](ctx, stream)
			}
		})
	}
}

// handler serves one call, and reports whether its stream can carry another.
type handler func(ctx context.Context, stream wire.Stream) (reusable bool)

func (s *server) handlers() map[string]handler {
	all := map[string]handler{}
	answer(all, wire.Look, s.look)
	answer(all, wire.Declare, s.redeclare)
	answer(all, wire.History, s.history)
	answer(all, wire.Measure, s.measure)
	answer(all, wire.Tally, s.tally)
	answer(all, wire.SetMark, s.setMark)
	answer(all, wire.Hold, s.hold)
	answer(all, wire.Examine, s.examine)
	answer(all, wire.Clean, s.clean)
	answer(all, wire.Spare, s.spare)
	answer(all, wire.Reserve, s.reserve)
	answer(all, wire.Commit, s.commit)
	answer(all, wire.Confirm, s.confirm)
	answer(all, wire.Abort, s.abort)
	answer(all, wire.Missing, s.missing)
	answer(all, wire.Await, s.await)
	answer(all, wire.Stop, s.stop)
	answer(all, wire.Withdraw, s.withdraw)
	answer(all, wire.Read, s.read)
	answer(all, wire.Tail, s.tail)
	answer(all, wire.Input, s.input)
	answer(all, wire.Signal, s.signal)
	answer(all, wire.Sweeps, s.sweeps)
	answer(all, wire.Install, s.install)
	answer(all, wire.Edit, s.edit)
	answer(all, wire.Retire, s.retire)
	answer(all, wire.Stand, s.stand)
	answer(all, wire.Allow, s.allow)
	answer(all, wire.Trim, s.trim)
	answer(all, wire.Cancel, s.cancel)
	answer(all, wire.Outcomes, s.outcomes)
	answer(all, wire.ReadOrder, reading(s, (*spool.Holding).Order))
	answer(all, wire.ReadList, reading(s, (*spool.Holding).List))
	answer(all, wire.ReadSecrets, reading(s, (*spool.Holding).Secrets))
	answer(all, wire.ReadJobs, s.readJobs)
	converse(all, wire.ReadBlobs, s.readBlobs)
	converse(all, wire.Put, s.put)
	converse(all, wire.Fetch, s.fetch)
	converse(all, wire.Exec, s.exec)
	converse(all, wire.Dial, s.dial)
	converse(all, wire.Accept, s.accept)
	converse(all, wire.ForwardAgent, s.forwardAgent)
	return all
}

// answer registers a call that is all said in its reply.
func answer[A, R any](all map[string]handler, method wire.Method[A, R], do func(context.Context, A) (R, error)) {
	all[string(method)] = func(ctx context.Context, stream wire.Stream) bool {
		return handle(stream, func(args A) error {
			reply, err := do(ctx, args)
			if err != nil {
				return err
			}
			return stream.Reply(reply)
		})
	}
}

// converse registers a call that uses its stream itself. An error that it returns is the reply.
func converse[A, R any](all map[string]handler, method wire.Method[A, R], do func(context.Context, wire.Stream, A) error) {
	all[string(method)] = func(ctx context.Context, stream wire.Stream) bool {
		handle(stream, func(args A) error { return do(ctx, stream, args) })
		return false
	}
}

func handle[A any](stream wire.Stream, do func(A) error) (succeeded bool) {
	args, err := wire.Decode[A](stream.Codec)
	if err == nil {
		err = do(args)
	}
	if err != nil {
		_ = stream.Fail(withAdvice(err))
	}
	return err == nil
}

func withAdvice(err error) error {
	if disk.NoRoom(err) {
		return fmt.Errorf("%w; free some room there, or set data_dir to another disk", err)
	}
	return err
}

// each calls do for 0 to n-1, at most limit at once.
func each(n, limit int, do func(i int)) {
	var all sync.WaitGroup
	slots := make(chan struct{}, limit)
	for i := range n {
		slots <- struct{}{}
		all.Go(func() {
			defer func() { <-slots }()
			do(i)
		})
	}
	all.Wait()
}
