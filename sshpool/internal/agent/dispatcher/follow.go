//go:build linux

package dispatcher

import (
	"context"
	"slices"
	"time"

	"github.com/pool/pool/sshpool/internal/agent/control"
	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/server"
	"github.com/pool/pool/sshpool/internal/agent/wait"
	"github.com/pool/pool/sshpool/internal/agent/wire"
)

// lookEvery is how often a node is looked at whose supervisor is this process's child, and has not
// exited. One that met a full disk stays on after its node has ended.
const lookEvery = time.Minute

// followAttempts takes over those that an earlier dispatcher began, and passes on stops.
func (s *sweep) followAttempts(ctx context.Context, report record.Holding) {
	for _, run := range report.Outline {
		if run.State != record.Running || len(run.Nodes) == 0 {
			continue
		}
		s.follow(ctx, run, nil)
		if run.Stopping {
			s.stop(ctx, run)
		}
	}
}

// stop is tried again in each round until the node has heard it, as that may not have been launched yet.
func (s *sweep) stop(ctx context.Context, attempt record.Run) {
	token := attempt.Nodes[0].Token
	s.mu.Lock()
	told := s.followed[token]
	s.mu.Unlock()
	if told || s.local.Stop(ctx, token, control.Ending{Grace: attempt.Grace}) != nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, live := s.followed[token]; live {
		s.followed[token] = true
	}
}

// follow sees an attempt to its end in a goroutine, unless one does so already. That first calls
// launch, unless it is nil.
func (s *sweep) follow(ctx context.Context, attempt record.Run, launch func() (exited <-chan struct{}, err error)) {
	token := attempt.Nodes[0].Token
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, known := s.followed[token]; known {
		return
	}
	s.followed[token] = false
	local := s.local
	s.d.following.Go(func() {
		var exited <-chan struct{}
		var failure error
		if launch != nil {
			exited, failure = launch()
			s.wakeIfStopping(token)
		}
		s.conclude(ctx, attempt, s.awaitOutcome(ctx, local, attempt, exited, failure))
		s.mu.Lock()
		delete(s.followed, token)
		s.ended = true
		s.mu.Unlock()
		wait.Wake(s.d.changed)
	})
}

// wakeIfStopping is for a stop that came before there was a node to hear it.
func (s *sweep) wakeIfStopping(token string) {
	if report, err := s.holding.Report(); err == nil {
		if attempt, _ := report.RunningOn(token); attempt.Stopping {
			wait.Wake(s.d.changed)
		}
	}
}

// awaitOutcome returns none only if the context ends.
func (s *sweep) awaitOutcome(ctx context.Context, local server.Local, attempt record.Run, exited <-chan struct{}, failure error) wire.Outcome {
	node := wire.AttemptNode{Token: attempt.Nodes[0].Token, Index: s.list.Indexes[attempt.From]}
	for backoff := (wait.Backoff{First: time.Millisecond, Most: retryEvery}); ctx.Err() == nil; backoff.Pause(ctx) {
		if exited == nil {
			local.AwaitEnd(ctx, node.Token)
		} else if closedWithin(ctx, exited, lookEvery) {
			// If it was killed, the node may well run on.
			exited = nil
		}
		outcome, err := local.Outcome(ctx, node)
		if err != nil || outcome.Verdict == wire.Live {
			continue
		}
		if failure != nil && outcome.Verdict == wire.Interrupted {
			outcome.Verdict, outcome.Reason = wire.Misfired, "it failed to start: "+failure.Error()
		}
		return outcome
	}
	return wire.Outcome{}
}

func closedWithin(ctx context.Context, channel <-chan struct{}, limit time.Duration) bool {
	select {
	case <-channel:
		return true
	case <-time.After(limit):
	case <-ctx.Done():
	}
	return false
}

// conclude keeps trying a disk that does not take the outcome.
func (s *sweep) conclude(ctx context.Context, attempt record.Run, outcome wire.Outcome) {
	attempt.Nodes = slices.Clone(attempt.Nodes)
	attempt.Nodes[0].PID = outcome.PID
	edit := wire.EditArgs{Changes: []wire.Change{{Kind: wire.Finish, Run: attempt, Outcome: outcome}}}
	for backoff := (wait.Backoff{First: 100 * time.Millisecond, Most: retryEvery}); ctx.Err() == nil; backoff.Pause(ctx) {
		if _, err := s.holding.Edit(edit); err == nil || wire.HasCode(err, wire.NoSweep) {
			return
		}
	}
}

// takeEnded reports whether an attempt has ended since it was last called.
func (s *sweep) takeEnded() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	ended := s.ended
	s.ended = false
	return ended
}
