// Package workerkey knows the keys of a worker, and the part that each has in its version.
package workerkey

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/pool/pool/deploy"
)

// The defaults of a [deploy.Worker].
const (
	DefaultGrace        = 10 * time.Second
	DefaultLease        = 5 * time.Minute
	DefaultReadyTimeout = 2 * time.Minute
	DefaultMaxRestarts  = 5
)

// Revisions has one for each way of writing the worker's empty lists and maps.
func Revisions(w deploy.Worker, filesDigest string) []string {
	var revisions []string
	for _, spelling := range spellings(w) {
		revisions = append(revisions, Revision(spelling, filesDigest))
	}
	return revisions
}

// spellings lists the worker with each empty field of its revision as nil and as not nil. They
// all mean the same, but have different revisions.
func spellings(w deploy.Worker) []deploy.Worker {
	all := []deploy.Worker{w}
	vary := func(empty bool, toNil, toEmpty func(*deploy.Worker)) {
		if !empty {
			return
		}
		for i := range all {
			other := all[i]
			toNil(&all[i])
			toEmpty(&other)
			all = append(all, other)
		}
	}
	vary(len(w.Command) == 0, func(w *deploy.Worker) { w.Command = nil }, func(w *deploy.Worker) { w.Command = []string{} })
	vary(len(w.Env) == 0, func(w *deploy.Worker) { w.Env = nil }, func(w *deploy.Worker) { w.Env = map[string]string{} })
	vary(len(w.Setup) == 0, func(w *deploy.Worker) { w.Setup = nil }, func(w *deploy.Worker) { w.Setup = []deploy.Step{} })
	vary(len(w.Teardown) == 0, func(w *deploy.Worker) { w.Teardown = nil }, func(w *deploy.Worker) { w.Teardown = []string{} })
	return all
}

// Revision covers what runs, not where it came from or how large it is. It is in the claim, which
// all can read, so it is kept short. Older builds compute it too: its value must never change.
func Revision(w deploy.Worker, filesDigest string) string {
	master := w.Master
	if w.Tunnel {
		master = ""
	}
	return digest(w.Command, w.Env, w.Activate, w.NoLoginShell, w.Workdir, w.Setup, w.Teardown, master, w.Tunnel, filesDigest)[:8]
}

// OnceKey names the worker's set-up step in the ledger. Its value must never change either, or
// every such step would run again.
func OnceKey(w deploy.Worker, step int, env map[string]string, filesDigest string) string {
	return digest(w.Setup[:step+1], env, w.Activate, w.Workdir, filesDigest)
}

func digest(parts ...any) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%#v", parts))
	return hex.EncodeToString(sum[:16])
}

// Settings covers how a running node is treated, which the revision leaves out. Nothing that could
// be secret goes into it, so it confirms no guess. Defaults are left out, so that a setting which
// is added later changes the value only for the workers that use it.
//
// What matters only during a start (Ready) is not covered, nor is what may differ between the nodes
// of one group (Request, Tags and Lease).
func Settings(w deploy.Worker) string {
	covered := map[string]any{}
	cover := func(name string, value any, isDefault bool) {
		if !isDefault {
			covered[name] = value
		}
	}
	restarts := w.Restart != deploy.RestartNever
	grace := max(cmp.Or(w.Grace, DefaultGrace), 0)
	var secrets []string
	for _, secret := range w.Secrets {
		secrets = append(secrets, secret.Name)
	}
	slices.Sort(secrets)

	cover("restart", w.Restart, !restarts)
	cover("max_restarts", w.MaxRestarts, !restarts || cmp.Or(w.MaxRestarts, DefaultMaxRestarts) == DefaultMaxRestarts)
	cover("grace", grace, grace == DefaultGrace)
	cover("time", w.Time, w.Time == 0)
	cover("port", w.Port, w.Port == 0)
	cover("enforce", true, !w.Enforce)
	cover("preemptible", true, !w.Preemptible)
	cover("no_extra_args", true, !w.NoExtraArgs)
	cover("secret_names", secrets, secrets == nil)
	if w.Leader != nil {
		covered["leader"] = w.Leader.Name
	}
	// A map is written with its keys in order, and none of these values can fail to be.
	text, _ := json.Marshal(covered)
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:4])
}
