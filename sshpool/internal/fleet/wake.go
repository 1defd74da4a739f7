package fleet

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"time"

	"github.com/pool/pool/sshpool/internal/agent/wire"
	"github.com/pool/pool/sshpool/internal/remote"
	"github.com/pool/pool/sshpool/internal/transport"
)

const (
	wakeCommandLimit = time.Minute
	// bootLimit is how long a woken host has to answer.
	bootLimit = 10 * time.Minute
)

// waking is one powering on of a host, which all who need the host wait for.
type waking struct {
	done chan struct{}
	err  error
}

// Asleep reports whether the host has a wake command, and did not answer when it was last dialled.
func (h *Host) Asleep() bool {
	state := h.State()
	return len(h.Options().Wake) > 0 && !state.Connected && noAnswer(state.Failure)
}

// noAnswer tells a host that does not answer from one that answers and refuses.
func noAnswer(failure error) bool {
	dial, ok := errors.AsType[*transport.Error](failure)
	return ok && (dial.Step == transport.StepConnect || dial.Step == transport.StepName)
}

// Wake runs a host's wake command, and waits until its SSH answers.
func (f *Fleet) Wake(ctx context.Context, host *Host, look wire.LookArgs) error {
	w := f.beginWaking(host, look)
	if w == nil {
		return f.Closed()
	}
	select {
	case <-w.done:
		return w.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// beginWaking returns the waking that is under way, or a new one, or nil if the fleet is closed.
func (f *Fleet) beginWaking(host *Host, look wire.LookArgs) *waking {
	host.mu.Lock()
	defer host.mu.Unlock()
	if host.waking != nil {
		return host.waking
	}
	w := &waking{done: make(chan struct{})}
	started := f.Tasks.Go(func(ctx context.Context) {
		f.Log.InfoContext(ctx, "waking "+host.Name())
		w.err = host.wake(ctx, look)
		host.mu.Lock()
		defer host.mu.Unlock()
		host.waking = nil
		close(w.done)
	})
	if started {
		host.waking = w
	}
	return host.waking
}

// wake polls, as a machine that boots tells nobody.
func (h *Host) wake(ctx context.Context, look wire.LookArgs) error {
	began := time.Now()
	if err := h.runWakeCommand(ctx); err != nil {
		return err
	}
	retries := remote.Retries()
	for time.Since(began) < bootLimit {
		if _, err := h.Look(ctx, look); !noAnswer(err) {
			return nil
		}
		if !retries.Pause(ctx) {
			return ctx.Err()
		}
	}
	return fmt.Errorf("woken, but no answer within %v", bootLimit)
}

func (h *Host) runWakeCommand(ctx context.Context) error {
	command := h.Options().Wake
	if len(command) == 0 {
		return errors.New("the config no longer has a wake command for it")
	}
	ctx, cancel := context.WithTimeout(ctx, wakeCommandLimit)
	defer cancel()
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.Env = append(cmd.Environ(), "POOL_HOST="+h.Name())
	// What the command leaves running in the background is its own affair.
	cmd.WaitDelay = time.Second
	if output, err := cmd.CombinedOutput(); err != nil && !errors.Is(err, exec.ErrWaitDelay) {
		return fmt.Errorf("its wake command failed (%w): %.300s", err, bytes.TrimSpace(output))
	}
	return nil
}
