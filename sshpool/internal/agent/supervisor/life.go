//go:build linux

package supervisor

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/store"
	"github.com/pool/pool/sshpool/internal/agent/wire"
)

// A worker that restarts waits firstBackoff, and twice as long each time. Once it has run
// for steadyAfter, its earlier failures are forgotten.
const (
	firstBackoff = 500 * time.Millisecond
	mostBackoff  = 30 * time.Second
	steadyAfter  = time.Minute
)

// live takes the node from its commit to the moment when it must end, and says why.
// If it was told to stop meanwhile, that cause stands.
func (n *node) live() Ending {
	if err := n.prepare(); err != nil {
		return Ending{Cause: record.CauseStart, Reason: err.Error(), Grace: wire.OwnGrace}
	}
	for inARow := 0; ; inARow++ {
		began := time.Now()
		failure := n.runWorker()
		ending := Ending{Cause: record.CauseExit, Grace: wire.OwnGrace}
		if failure != nil {
			ending.Reason = failure.Error()
		}
		if time.Since(began) > steadyAfter {
			inARow = 0
		}
		failed := failure != nil || n.exitCode != 0
		switch {
		case !n.status.WasReady:
			ending.Cause = record.CauseStart
			return ending
		case n.stopped.Err() != nil, failed && !n.spec.RestartOnFailure, !failed && !n.spec.RestartOnSuccess:
			return ending
		case inARow >= n.spec.MaxRestarts:
			ending.Reason = fmt.Sprintf("gave up after %d restarts in a row", inARow)
			return ending
		}
		if !n.backOff(min(firstBackoff<<min(inARow, 16), mostBackoff)) {
			return ending
		}
	}
}

func (n *node) prepare() error {
	folders := n.rec.Folders
	// The files are copied before the wait in the queue, which the cache need not outlast.
	if err := store.CacheIn(n.orders.Data).Fill(n.stopped, folders.Work, n.spec.Files); err != nil {
		return err
	}
	if err := n.noteShipped(); err != nil {
		return err
	}
	if err := n.awaitTurn(); err != nil {
		return err
	}
	n.endAfter(n.spec.Time, record.CauseTime, fmt.Sprintf("its time of %v was up", n.spec.Time))
	if err := errors.Join(os.MkdirAll(folders.Scratch, 0o700), writeSecrets(folders.Secrets, n.spec.Secrets)); err != nil {
		return err
	}
	n.spec.Files, n.spec.Secrets, n.orders.Spec = nil, nil, wire.Spec{}
	if err := n.checkWorkdir(); err != nil {
		return err
	}
	if err := n.openTunnel(); err != nil {
		return err
	}
	env, err := n.environment(n.stopped)
	if err != nil {
		return err
	}
	n.env = env
	if n.claim().Want.Pin {
		go n.enforce()
	}
	return n.setUp()
}

func (n *node) noteShipped() error {
	digest, err := store.Digest(n.rec.Folders.Work)
	n.mu.Lock()
	defer n.mu.Unlock()
	n.rec.Shipped = digest
	return err
}

func writeSecrets(dir string, secrets map[string][]byte) error {
	err := os.MkdirAll(dir, 0o700)
	for name, value := range secrets {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, filepath.Base(name)), value, 0o600))
	}
	return err
}

// runWorker returns when the worker has exited, has failed to get ready, or must stop.
func (n *node) runWorker() error {
	if err := n.stopped.Err(); err != nil {
		return err
	}
	n.output.holdForReader()
	matched := n.output.watchFor(n.spec.ReadyLog)
	worker, err := n.startWorker()
	if err != nil {
		return err
	}
	n.mu.Lock()
	n.worker = worker
	n.mu.Unlock()
	if n.spec.ReadyPort || n.spec.ReadyLog != "" || len(n.spec.ReadyCommand) > 0 {
		n.update(func(s *record.Status) { s.Worker, s.Reason = worker.Process, "waiting until it is ready" })
		if err := n.awaitReady(worker, matched); err != nil {
			return err
		}
	}
	n.update(func(s *record.Status) {
		s.State, s.Worker, s.Reason, s.WasReady = record.StateRunning, worker.Process, "", true
	})
	select {
	case <-worker.Done:
		n.exitCode = worker.Code
	case <-n.stopped.Done():
	}
	return nil
}

// backOff clears away the last run, and reports whether to begin another.
func (n *node) backOff(delay time.Duration) bool {
	note := fmt.Sprintf("the worker ended (code %d); restarting in %v", n.exitCode, delay)
	n.update(func(s *record.Status) { s.State, s.Reason = record.StateStarting, note })
	n.endTree(time.Now().Add(n.claim().Grace))
	n.output.drain()
	n.output.note(note)
	if !pause(n.stopped, delay) {
		return false
	}
	n.update(func(s *record.Status) { s.Restarts++ })
	return true
}
