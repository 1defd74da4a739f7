package cli

import (
	"context"
	"os"
	"os/signal"
	"sync"
	"syscall"

	"golang.org/x/term"

	"github.com/pool/pool/sshpool"
)

// screen lends the local terminal to a worker. Where there is none, the worker still gets
// one of the usual size.
type screen struct {
	*app

	mu     sync.Mutex
	cooked *term.State
}

func (s *screen) size() *sshpool.TerminalSize {
	for _, stream := range []any{s.Stdin, s.Stdout, s.Stderr} {
		if fd, ok := terminalOf(stream); ok {
			if columns, rows, err := term.GetSize(fd); err == nil && columns > 0 && rows > 0 {
				return &sshpool.TerminalSize{Rows: rows, Columns: columns}
			}
		}
	}
	return &sshpool.TerminalSize{Rows: 24, Columns: 80}
}

// followSize reports each new size until ctx ends.
func (s *screen) followSize(ctx context.Context, tasks *sync.WaitGroup) <-chan sshpool.TerminalSize {
	resized, sizes := make(chan os.Signal, 1), make(chan sshpool.TerminalSize)
	signal.Notify(resized, syscall.SIGWINCH)
	tasks.Go(func() {
		defer signal.Stop(resized)
		for ctx.Err() == nil {
			select {
			case <-ctx.Done():
			case <-resized:
				select {
				case <-ctx.Done():
				case sizes <- *s.size():
				}
			}
		}
	})
	return sizes
}

// makeRaw passes every key to the worker, Ctrl-C too.
func (s *screen) makeRaw() {
	fd, ok := terminalOf(s.Stdin)
	if !ok {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	cooked, err := term.MakeRaw(fd)
	if err != nil {
		s.console.Say("keys will reach the worker a line at a time: %v", err)
		return
	}
	s.cooked = cooked
	_, shared := terminalOf(s.Stderr)
	s.console.SetRaw(shared)
}

func (s *screen) restore() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if fd, ok := terminalOf(s.Stdin); ok && s.cooked != nil {
		_ = term.Restore(fd, s.cooked) // It fails only for a terminal that has gone.
		s.cooked = nil
		s.console.SetRaw(false)
	}
}
