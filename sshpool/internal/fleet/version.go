package fleet

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/pool/pool/deploy"
	"github.com/pool/pool/sshpool/internal/agent/wire"
)

// Version tells the nodes of a worker as it is now from those of an older description.
type Version struct {
	// revisions has one for each way of writing the worker's empty lists and maps.
	revisions []string
	settings  string
}

// Version reads the worker's files.
func (f *Fleet) Version(ctx context.Context, w deploy.Worker) (*Version, error) {
	files, err := f.hasher.Pack(ctx, w)
	if err != nil {
		return nil, err
	}
	v := &Version{settings: settings(w)}
	for _, spelling := range spellings(w) {
		v.revisions = append(v.revisions, revision(spelling, files.Digest))
	}
	return v, nil
}

// Matches goes by the revision alone for a claim of an older build, which has no settings.
func (v *Version) Matches(claim wire.Claim) bool {
	return slices.Contains(v.revisions, claim.Revision) && (claim.Settings == "" || claim.Settings == v.settings)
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

// revision covers what runs, not where it came from or how large it is. It is in the claim, which
// all can read, so it is kept short. Older builds compute it too: its value must never change.
func revision(w deploy.Worker, filesDigest string) string {
	master := w.Master
	if w.Tunnel {
		master = ""
	}
	return digest(w.Command, w.Env, w.Activate, w.NoLoginShell, w.Workdir, w.Setup, w.Teardown, master, w.Tunnel, filesDigest)[:8]
}

// onceKey names the worker's set-up step in the ledger. Its value must never change either, or
// every such step would run again.
func onceKey(w deploy.Worker, step int, env map[string]string, filesDigest string) string {
	return digest(w.Setup[:step+1], env, w.Activate, w.Workdir, filesDigest)
}

func digest(parts ...any) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%#v", parts))
	return hex.EncodeToString(sum[:16])
}

// settings covers how a running node is treated, which the revision leaves out. Nothing that could
// be secret goes into it, so it confirms no guess. Defaults are left out, so that a setting which
// is added later changes the value only for the workers that use it.
//
// What matters only during a start (Ready) is not covered, nor is what may differ between the nodes
// of one group (Request, Tags and Lease).
func settings(w deploy.Worker) string {
	covered := map[string]any{}
	cover := func(name string, value any, isDefault bool) {
		if !isDefault {
			covered[name] = value
		}
	}
	restarts := w.Restart != deploy.RestartNever
	grace := orDefault(w.Grace, defaultGrace)
	var secrets []string
	for _, secret := range w.Secrets {
		secrets = append(secrets, secret.Name)
	}
	slices.Sort(secrets)

	cover("restart", w.Restart, !restarts)
	cover("max_restarts", w.MaxRestarts, !restarts || cmp.Or(w.MaxRestarts, defaultMaxRestarts) == defaultMaxRestarts)
	cover("grace", grace, grace == defaultGrace)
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
