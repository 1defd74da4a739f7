//go:build linux

package supervisor

import (
	"context"
	"fmt"
	"time"

	"github.com/pool/pool/sshpool/internal/agent/probe"
	"github.com/pool/pool/sshpool/internal/agent/proc"
	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/wait"
)

// awaitReady waits for each sign that the worker was described with. It polls, as neither a port
// nor a command gives an event.
func (r *runner) awaitReady(ctx context.Context, worker *proc.Child, matched <-chan struct{}) error {
	limited, cancel := context.WithTimeout(ctx, r.spec.ReadyTimeout)
	defer cancel()
	go func() {
		select {
		case <-worker.Done:
			cancel()
		case <-limited.Done():
		}
	}()

	missing := r.missingSign(limited, matched)
	for backoff := (wait.Backoff{First: 5 * time.Millisecond, Most: 250 * time.Millisecond}); missing != "" && backoff.Pause(limited); {
		missing = r.missingSign(limited, matched)
	}
	if missing == "" {
		return nil
	}
	if r.exitCode() == record.NoExitCode {
		return fmt.Errorf("not ready after %v: %s", r.spec.ReadyTimeout, missing)
	}
	// A short job may print its line and exit between two looks.
	r.output.CatchUp(ctx)
	if r.missingSign(limited, matched) == "" {
		return nil
	}
	return fmt.Errorf("the worker exited with code %d before it was ready", worker.Code)
}

func (r *runner) missingSign(ctx context.Context, matched <-chan struct{}) string {
	if r.spec.ReadyLog != "" {
		select {
		case <-matched:
		default:
			return "no line of its output matched"
		}
	}
	if port := r.entry.claim().Grant.Port; r.spec.ReadyPort && !probe.Listening(port) {
		return fmt.Sprintf("nothing listens on port %d", port)
	}
	if len(r.spec.ReadyCommand) == 0 {
		return ""
	}
	if err := r.run(ctx, r.spec.ReadyCommand, proc.Discard); err != nil {
		return "the ready command has not succeeded (" + err.Error() + ")"
	}
	return ""
}
