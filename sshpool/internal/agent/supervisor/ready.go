//go:build linux

package supervisor

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/pool/pool/sshpool/internal/agent/probe"
	"github.com/pool/pool/sshpool/internal/agent/proc"
)

var errWorkerExited = errors.New("the worker exited")

// awaitReady waits for each sign that the worker was described with.
func (n *node) awaitReady(worker *proc.Child, matched <-chan struct{}) error {
	limited, release := context.WithTimeout(n.stopped, n.spec.ReadyTimeout)
	defer release()
	ctx, cancel := context.WithCancelCause(limited)
	defer cancel(nil)
	go func() {
		select {
		case <-worker.Done:
			cancel(errWorkerExited)
		case <-ctx.Done():
		}
	}()
	missing := n.missingSign(ctx, matched)
	for delay := 5 * time.Millisecond; missing != "" && pause(ctx, delay); delay = min(2*delay, 250*time.Millisecond) {
		missing = n.missingSign(ctx, matched)
	}
	if missing == "" {
		return nil
	}
	if !errors.Is(context.Cause(ctx), errWorkerExited) {
		return fmt.Errorf("not ready after %v: %s", n.spec.ReadyTimeout, missing)
	}
	// A short job may print its line and exit between two looks.
	n.output.catchUp()
	n.exitCode = worker.Code
	if n.missingSign(ctx, matched) == "" {
		return nil
	}
	return fmt.Errorf("the worker exited with code %d before it was ready", worker.Code)
}

func (n *node) missingSign(ctx context.Context, matched <-chan struct{}) string {
	if n.spec.ReadyLog != "" {
		select {
		case <-matched:
		default:
			return "no line of its output matched"
		}
	}
	if port := n.claim().Grant.Port; n.spec.ReadyPort && !probe.Listening(port) {
		return fmt.Sprintf("nothing listens on port %d", port)
	}
	if len(n.spec.ReadyCommand) == 0 {
		return ""
	}
	check, err := n.spawn(n.spec.ReadyCommand, nil, false)
	if err == nil {
		err = awaitSuccess(ctx, check)
	}
	if err != nil {
		return "the ready command has not succeeded (" + err.Error() + ")"
	}
	return ""
}
