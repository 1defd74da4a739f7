package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"

	"golang.org/x/term"

	"github.com/pool/pool/cmd/pool/internal/render"
)

const controllingTerminal = "/dev/tty"

func hasTerminal() bool {
	tty, err := os.OpenFile(controllingTerminal, os.O_RDWR, 0)
	return err == nil && tty.Close() == nil
}

// terminalOf returns the descriptor of a stream that is a terminal.
func terminalOf(stream any) (fd int, ok bool) {
	file, ok := stream.(*os.File)
	if !ok {
		return 0, false
	}
	return int(file.Fd()), term.IsTerminal(int(file.Fd()))
}

// askPassphrase uses the terminal itself, since stdin may be meant for a worker.
func askPassphrase(keyFile string) ([]byte, error) {
	tty, err := os.OpenFile(controllingTerminal, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	defer tty.Close()
	fd := int(tty.Fd())
	echoing, err := term.GetState(fd)
	if err != nil {
		return nil, err
	}
	ctx, stop := signal.NotifyContext(context.Background(), endingSignals()...)
	defer stop()

	fmt.Fprintf(tty, "Passphrase for %s: ", render.Text(keyFile))
	passphrase, err := await(ctx, func() ([]byte, error) { return term.ReadPassword(fd) })
	_ = term.Restore(fd, echoing) // An interrupted ReadPassword has left the echo off.
	fmt.Fprintln(tty)
	return passphrase, err
}

// confirm asks a question on stderr. Anything but yes is no.
func (a *app) confirm(ctx context.Context, question string) (bool, error) {
	fmt.Fprintf(a.Stderr, "%s [y/N] ", question)
	answer, err := await(ctx, func() (string, error) { return bufio.NewReader(a.Stdin).ReadString('\n') })
	if err != nil {
		fmt.Fprintln(a.Stderr)
		if errors.Is(err, io.EOF) {
			err = nil
		}
		return false, err
	}
	answer = strings.ToLower(strings.TrimSpace(answer))
	return answer == "y" || answer == "yes", nil
}

// await gives up on read when ctx ends. A read of a terminal cannot be cancelled, so its
// goroutine is left to the end of the process.
func await[T any](ctx context.Context, read func() (T, error)) (value T, err error) {
	type result struct {
		value T
		err   error
	}
	done := make(chan result, 1)
	go func() {
		value, err := read()
		done <- result{value, err}
	}()
	select {
	case r := <-done:
		return r.value, r.err
	case <-ctx.Done():
		return value, ctx.Err()
	}
}
