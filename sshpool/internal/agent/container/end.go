//go:build linux

package container

import (
	"context"
	"fmt"
	"syscall"
	"time"

	"github.com/pool/pool/sshpool/internal/agent/proc"
	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/system"
	"github.com/pool/pool/sshpool/internal/agent/wait"
)

const (
	// stuckAfter is how long a process may outlast KILL before the stop is reported as failed.
	stuckAfter  = 5 * time.Second
	rescanAfter = 50 * time.Millisecond
)

// Ender ends the processes of a container.
type Ender struct {
	Sys       *system.System
	Container Container
	// Stuck is told why a process outlasts KILL, and is told nothing once that has ended.
	Stuck func(reason string)
}

// End returns only when every process is gone, or the context has ended. Each gets TERM once, and
// KILL when that channel is closed.
func (e Ender) End(ctx context.Context, kill <-chan struct{}) {
	if e.Container.Empty() {
		return
	}
	began := uint64(e.Sys.Clock.Uptime() / proc.Tick)
	termed := map[record.Process]bool{}
	term := func(p proc.Stat) {
		termed[p.Process] = true
		_ = e.Sys.Table.Signal(p.Process, syscall.SIGTERM)
		_ = e.Sys.Table.Signal(p.Process, syscall.SIGCONT)
	}
	for _, p := range e.Container.Members() {
		term(p)
	}
	for rescan := time.After(rescanAfter); !e.Container.Empty(); {
		select {
		case <-e.Container.Changed():
		case <-rescan:
			// A search can miss a process whose parent exits while it runs. But what was started
			// after the TERM is the worker clearing up.
			for _, p := range e.Container.Members() {
				if !termed[p.Process] && p.Start < began {
					term(p)
				}
			}
		case <-kill:
			e.Kill(ctx)
			return
		case <-ctx.Done():
			return
		}
	}
}

// Kill is End with no TERM. It searches again and again, as processes may fork meanwhile.
func (e Ender) Kill(ctx context.Context) {
	stuck, every := false, rescanAfter
	for since := time.Now(); !e.Container.Empty(); {
		reason := e.killOnce()
		if !stuck && time.Since(since) >= stuckAfter {
			stuck, every = true, time.Second
			e.Stuck(reason)
		}
		if !wait.For(ctx, e.Container.Changed(), every) {
			return
		}
	}
	if stuck {
		e.Stuck("")
	}
}

// killOnce returns what to say if the processes are still there long after.
func (e Ender) killOnce() (reason string) {
	reason = "a process that this account cannot see will not end; the claim holds until it does"
	for i, p := range e.Container.Members() {
		why := fmt.Sprintf("it is in state %c", p.State)
		if err := e.Sys.Table.Signal(p.Process, syscall.SIGKILL); err != nil {
			why = err.Error()
		}
		if i == 0 {
			reason = fmt.Sprintf("pid %d cannot be killed (%s); the claim holds until it ends", p.PID, why)
		}
	}
	return reason
}
