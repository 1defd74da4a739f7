//go:build linux

// Package server answers one master's calls for as long as its connection lasts.
package server

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"os/signal"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/hashicorp/yamux"

	"github.com/pool/pool/sshpool/internal/agent/ledger"
	"github.com/pool/pool/sshpool/internal/agent/probe"
	"github.com/pool/pool/sshpool/internal/agent/proc"
	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/wire"
)

// lingerLimit bounds the wait for calls in flight when the connection ends.
const lingerLimit = 10 * time.Second

type server struct {
	children *proc.Children
	self     record.Process
	work     sync.WaitGroup
	// changing counts the starts and stops under way.
	changing atomic.Int32
	// wanted is closed once the master shows that it wants more than one look at the host.
	wanted chan struct{}
	want   func()

	// These are set before any call is read.
	site          wire.Site
	ledger        *ledger.Ledger
	data, scratch string
	gpus          *probe.GPUs
	machine       *probe.Machine
	snapshots     snapshots
	meter         meter
}

type stdio struct {
	io.Reader
	io.WriteCloser
}

// Run serves stdin and stdout.
func Run() error {
	// A dead connection must not kill the agent in the middle of a commit.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE, syscall.SIGHUP)
	self, err := proc.Read(os.Getpid())
	if err != nil {
		return fmt.Errorf("pool needs /proc: %w", err)
	}
	_ = os.WriteFile("/proc/self/comm", []byte("pool-agent"), 0)
	if _, err := os.Stdout.WriteString(wire.Greeting); err != nil {
		return err
	}
	session, err := yamux.Server(stdio{os.Stdin, os.Stdout}, wire.Muxing())
	if err != nil {
		return err
	}
	s := &server{children: proc.NewChildren(), self: self.Process, wanted: make(chan struct{})}
	s.want = sync.OnceFunc(func() { close(s.wanted) })
	ctx, cancel := context.WithCancel(context.Background())
	s.serve(ctx, session)
	cancel()
	time.AfterFunc(lingerLimit, func() { os.Exit(1) })
	s.work.Wait()
	return nil
}

func (s *server) serve(ctx context.Context, session *yamux.Session) {
	first, err := session.Open()
	if err != nil {
		return
	}
	if err := s.open(ctx, first); err != nil {
		// The master hangs up once it has read why.
		_ = wire.SendReply(first, nil, err)
		_, _ = io.Copy(io.Discard, first)
		return
	}
	handlers := s.handlers()
	for {
		stream, err := session.Accept()
		if err != nil {
			return
		}
		s.want()
		s.work.Go(func() {
			defer func() { _ = stream.Close() }()
			name, args, err := wire.Receive(stream)
			if handle := handlers[name]; err == nil && handle != nil {
				handle(ctx, stream, args)
			}
		})
	}
}

type handler func(ctx context.Context, stream net.Conn, args []byte)

func (s *server) handlers() map[string]handler {
	all := map[string]handler{}
	answer(all, wire.Look, s.look)
	answer(all, wire.History, s.history)
	answer(all, wire.Measure, s.measure)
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
	answer(all, wire.AwaitAll, s.awaitAll)
	answer(all, wire.Stop, s.stop)
	answer(all, wire.Read, s.read)
	answer(all, wire.Tail, s.tail)
	answer(all, wire.Input, s.input)
	answer(all, wire.Signal, s.signal)
	converse(all, wire.Put, s.put)
	converse(all, wire.Fetch, s.fetch)
	converse(all, wire.Dial, s.dial)
	converse(all, wire.Accept, s.accept)
	return all
}

// answer registers a call that is all said in its reply.
func answer[A, R any](all map[string]handler, method wire.Method[A, R], do func(context.Context, A) (R, error)) {
	converse(all, method, func(ctx context.Context, stream net.Conn, args A) error {
		reply, err := do(ctx, args)
		if err == nil {
			err = wire.SendReply(stream, reply, nil)
		}
		return err
	})
}

// converse registers a call that uses its stream itself. An error that it returns is the reply.
func converse[A, R any](all map[string]handler, method wire.Method[A, R], do func(context.Context, net.Conn, A) error) {
	all[string(method)] = func(ctx context.Context, stream net.Conn, value []byte) {
		args, err := wire.Decode[A](value)
		if err == nil {
			err = do(ctx, stream, args)
		}
		if err != nil {
			_ = wire.SendReply(stream, nil, withAdvice(err))
		}
	}
}

func withAdvice(err error) error {
	if ledger.NoRoom(err) {
		return fmt.Errorf("%w; free some room there, or set data_dir to another disk", err)
	}
	return err
}

// pause reports false if the context ends first.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
