package main

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"github.com/pool/pool/elastic"
)

// pause is between two looks at an empty list. They are polled, as a script cannot block, and a
// blocking pop could not check that the node is still open.
const pause = 100 * time.Millisecond

// work joins again whenever it was dropped. If no master comes back, the node's lease ends this process.
func work(ctx context.Context, self elastic.Identity, silence time.Duration) error {
	password, err := os.ReadFile(filepath.Join(self.SecretsDir, passwordSecret))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	q := newQueue("tcp", self.Master, string(password), silence)
	defer q.Close()
	for ctx.Err() == nil {
		s, err := q.join(ctx, self.ID)
		if err == nil {
			err = s.serve(ctx)
		}
		slog.Info("out of the queue", "error", err)
		sleep(ctx, time.Second)
	}
	return nil
}

// serve runs tasks until the session is dropped or ctx ends. Either kills the task, which is then another's.
func (s session) serve(ctx context.Context) error {
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	// succeeded is false after a fault that may pass. The call is then made again.
	succeeded := func(err error) bool {
		if errors.Is(err, errDropped) {
			end(err)
		} else if err != nil && ctx.Err() == nil {
			slog.Warn("a call to Redis failed", "error", err)
		}
		return err == nil
	}
	var renewing sync.WaitGroup
	renewing.Go(func() {
		for sleep(ctx, s.queue.silence/4) {
			succeeded(s.renew(ctx))
		}
	})
	for ctx.Err() == nil {
		command, found, err := s.take(ctx)
		if !succeeded(err) || !found {
			sleep(ctx, pause)
			continue
		}
		r := execute(ctx, command, s.node)
		for ctx.Err() == nil && !succeeded(s.finish(ctx, r)) {
			sleep(ctx, pause)
		}
	}
	renewing.Wait()
	parting, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	return errors.Join(context.Cause(ctx), s.leave(parting))
}

func execute(ctx context.Context, command string, node elastic.NodeID) result {
	cmd := exec.CommandContext(ctx, "/bin/sh", "-c", command)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	cmd.WaitDelay = time.Second
	output, err := cmd.CombinedOutput()
	r := result{Command: command, Node: node, Output: string(output)}
	if err == nil {
		return r
	}
	r.Error = err.Error()
	// When a node is stopped, its task may get the signal first. That is not the task's failure.
	if cmd.ProcessState == nil || !cmd.ProcessState.Exited() || cmd.ProcessState.ExitCode() > 128 {
		sleep(ctx, time.Second)
	}
	return r
}

// sleep reports whether ctx has lasted.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
