//go:build linux

package supervisor

import (
	"context"
	"errors"
	"os"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/pool/pool/sshpool/internal/agent/proc"
	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/store"
	"github.com/pool/pool/sshpool/internal/agent/wire"
)

// finish ends a node that was told to stop. The claim goes last, so capacity never
// returns while anything of the node is left.
func (n *node) finish() error {
	n.update(func(s *record.Status) { s.State, s.Reason = record.StateStopping, "" })
	n.endTree(time.Time{})
	n.output.drain()
	if n.worker != nil {
		n.exitCode = n.worker.Code
	}
	n.mu.Lock()
	ending := n.ending
	n.over = true
	n.mu.Unlock()
	// The disks are looked at before the teardown or the removal of the scratch folder frees them.
	ending.Reason = joinReasons(ending.Reason, n.fullDisk(ending))
	if err := n.tearDown(ending); err != nil {
		n.output.note("teardown failed: " + err.Error())
		ending.Reason = joinReasons(ending.Reason, "teardown failed: "+err.Error())
	}
	if err := n.removePrivateFolders(); err != nil {
		ending.Reason = joinReasons(ending.Reason, err.Error())
	}
	if ending.Cause == record.CauseGang {
		_ = n.ledger.Abandon(n.claim().Batch)
	}
	if (ending.Cause == record.CauseStop || ending.Cause == record.CauseLease) && !n.spec.Fetches && n.orders.Heir == nil {
		// Most likely its run is gone, and a clean should not have to wait for that to show.
		_ = n.ledger.EndSparing(n.token)
	}
	return n.conclude(record.End{Time: time.Now(), Cause: ending.Cause, Reason: ending.Reason, ExitCode: n.exitCode})
}

// fullDisk gives the likely cause of a worker's failure, if one of its disks is full.
func (n *node) fullDisk(ending Ending) string {
	if n.exitCode == 0 || (ending.Cause != record.CauseExit && ending.Cause != record.CauseStart) {
		return ""
	}
	switch {
	case store.NearlyFull(n.workdir):
		return "the disk of its work folder was full"
	case store.NearlyFull(n.rec.Folders.Scratch):
		return "the disk of its scratch folder was full"
	}
	return ""
}

func (n *node) removePrivateFolders() error {
	return errors.Join(store.Remove(n.rec.Folders.Secrets), store.Remove(n.rec.Folders.Scratch))
}

func joinReasons(first, second string) string {
	if first == "" || second == "" {
		return first + second
	}
	return first + "; " + second
}

// tearDown runs if the node came as far as its set-up.
func (n *node) tearDown(ending Ending) error {
	if len(n.spec.Teardown) == 0 || (n.env == nil && n.orders.Heir == nil) {
		return nil
	}
	n.update(func(s *record.Status) { s.Reason = "running teardown" })
	ctx, cancel := context.WithTimeout(context.Background(), wire.TeardownLimit)
	defer cancel()
	defer func() {
		n.endTree(time.Now().Add(time.Second))
		n.output.drain()
	}()
	if n.env == nil {
		env, err := n.environment(ctx)
		if err != nil {
			return err
		}
		n.env = env
	}
	if n.checkWorkdir() != nil {
		// The workdir is gone. An empty folder of the node's own is the one place where a
		// teardown that was written for it can do no harm.
		n.workdir = n.rec.Folders.Work
	}
	code := ""
	if n.exitCode != record.NoExitCode {
		code = strconv.Itoa(n.exitCode)
	}
	n.env = overlay(n.env, map[string]string{"POOL_EXIT_CODE": code, "POOL_CAUSE": string(ending.Cause), "PWD": n.workdir})
	return n.runHook(ctx, n.spec.Teardown)
}

// inherit is the life of an heir. Of several for one node, the first does the work.
func (n *node) inherit() error {
	// If the disk takes nothing, the node must be ended all the same.
	_ = n.ledger.Spend(n.token)
	if dir, err := os.Open(n.ledger.NodeDir(n.token)); err == nil {
		defer func() { _ = dir.Close() }()
		if err := unix.Flock(int(dir.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
			return err
		}
	}
	if stored, err := n.ledger.Record(n.token); err == nil && stored.End != nil {
		return n.ledger.Release(n.rec.Boot, n.token)
	}
	// After a reboot, the old pids and the old mark prove nothing.
	if n.rec.Boot == n.ledger.Boot {
		n.tree.Roots = append(n.tree.Roots, n.status.Worker)
	} else {
		n.tree.Mark = 0
	}
	if t := n.rec.Teardown; t != nil && n.rec.Claim.Phase != record.Queued {
		n.spec = wire.Spec{Teardown: t.Command, Env: t.Env, Vars: t.Vars, Login: t.Login, Activate: t.Activate}
	}
	// Only the heir that won takes the mark, which keeps the claim alive during the teardown.
	// Its own limit may lie below the mark; it finds the tree all the same.
	_ = proc.SetMark(n.tree.Mark)
	n.stop(*n.orders.Heir)
	return n.finish()
}
