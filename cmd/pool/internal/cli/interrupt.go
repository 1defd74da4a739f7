package cli

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"strings"
	"sync"
	"syscall"
	"time"
)

// patience is how long an interrupted command cleans up before another signal can kill it.
// Programs such as timeout send theirs twice: to the process, and to its group.
const patience = 500 * time.Millisecond

// signalError is the cause of a context that a signal ended.
type signalError struct{ signal syscall.Signal }

func (e signalError) Error() string {
	if e.signal == syscall.SIGINT {
		return "interrupted"
	}
	return e.signal.String()
}

// endingSignals leaves out a hang-up that is ignored, since catching it would undo nohup.
func endingSignals() []os.Signal {
	if signal.Ignored(syscall.SIGHUP) {
		return []os.Signal{syscall.SIGINT, syscall.SIGTERM}
	}
	return []os.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP}
}

// interruptible runs do with a context that the first signal cancels, and waits for it to
// clean up. A later signal has its usual effect.
func (a *app) interruptible(ctx context.Context, do func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, endingSignals()...)
	defer signal.Stop(signals)

	var watcher sync.WaitGroup
	done := make(chan struct{})
	watcher.Go(func() {
		select {
		case sig := <-signals:
			cancel(signalError{sig.(syscall.Signal)})
		case <-done:
			return
		}
		select {
		case <-time.After(patience):
			signal.Stop(signals)
			a.console.Say("cleaning up")
		case <-done:
		}
	})
	err := do(ctx)
	close(done)
	watcher.Wait()
	return blameSignal(context.Cause(ctx), err)
}

// blameSignal gives a command that a signal cut short the exit code for that signal.
// The error is kept when it says more than that, as of a node that may have started.
func blameSignal(cause, err error) error {
	sig, ok := errors.AsType[signalError](cause)
	if !ok || err == nil {
		return err
	}
	// The library's words for a cancellation say nothing that the user does not know.
	lines := []string{sig.Error()}
	for line := range strings.SplitSeq(err.Error(), "\n") {
		if said := strings.TrimSpace(line); said != sig.Error() && !strings.HasSuffix(said, context.Canceled.Error()) {
			lines = append(lines, line)
		}
	}
	err = errors.New(strings.Join(lines, "\n"))
	return exitError{exitSignalled + int(sig.signal), err}
}

// untilInterrupted is the result of a command for which Ctrl-C is the ordinary end.
func untilInterrupted(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return nil
	}
	return err
}

// surviveBrokenPipe makes a write to a closed stdout or stderr fail, where it would have
// killed the process, until the returned function is called.
func surviveBrokenPipe() (restore func()) {
	ignored := make(chan os.Signal, 1)
	signal.Notify(ignored, syscall.SIGPIPE)
	return func() { signal.Stop(ignored) }
}
