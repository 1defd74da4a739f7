package launch

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/pool/pool/deploy"
	"github.com/pool/pool/internal/workerkey"
	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/wire"
	"github.com/pool/pool/sshpool/internal/fleet"
)

// claim is what the start's nodes on a host have in common in the ledger.
func (s *start) claim(host *fleet.Host) record.Claim {
	w := &s.Worker
	return record.Claim{
		Host:        host.Name(),
		Owner:       s.Fleet.Owner,
		Worker:      w.Name,
		Tags:        w.Tags,
		Revision:    workerkey.Revision(*w, s.inputs.files.Digest),
		Settings:    workerkey.Settings(*w),
		Batch:       s.batch,
		Ordinal:     record.NoOrdinal,
		Leads:       s.leads(),
		Holder:      s.Holder.ID,
		Lease:       orDefault(w.Lease, workerkey.DefaultLease),
		Grace:       orDefault(w.Grace, workerkey.DefaultGrace),
		Attached:    s.Foreground != nil,
		Preemptible: w.Preemptible,
		Tunnel:      w.Tunnel,
		Want:        s.demand.WantOn(host.Entry),
	}
}

// orDefault reads a duration whose zero is the default and whose negative is none.
func orDefault(d, fallback time.Duration) time.Duration { return max(cmp.Or(d, fallback), 0) }

// spec is what the start's nodes on a host are to run.
func (s *start) spec(host *fleet.Host, shot *wire.Snapshot) wire.Spec {
	w, files := &s.Worker, s.inputs.files
	spec := wire.Spec{
		Command:          slices.Clone(w.Command),
		Env:              map[string]string{},
		Vars:             s.vars(host, shot),
		Login:            !w.NoLoginShell,
		Activate:         w.Activate,
		Workdir:          w.Workdir,
		Files:            files.Files(shot.Platform),
		Secrets:          s.inputs.secrets,
		Teardown:         w.Teardown,
		ReadyPort:        w.Ready.Port,
		ReadyLog:         w.Ready.Log,
		ReadyCommand:     w.Ready.Command,
		ReadyTimeout:     cmp.Or(w.ReadyTimeout, workerkey.DefaultReadyTimeout),
		RestartOnFailure: w.Restart != deploy.RestartNever,
		RestartOnSuccess: w.Restart == deploy.RestartAlways,
		MaxRestarts:      cmp.Or(w.MaxRestarts, workerkey.DefaultMaxRestarts),
		Time:             w.Time,
		Fetches:          s.Foreground != nil && s.Foreground.Fetches,
	}
	maps.Copy(spec.Env, host.Env)
	maps.Copy(spec.Env, w.Env)
	if program := files.Program(shot.Platform); program != "" {
		spec.Command = slices.Insert(spec.Command, 0, wire.WorkFolder+program)
	}
	if !w.NoExtraArgs {
		spec.Command = append(spec.Command, host.ExtraArgs...)
	}
	for i, step := range w.Setup {
		sent := wire.Step{Command: step.Command}
		if step.Once {
			sent.Once = workerkey.OnceKey(*w, i, spec.Env, files.Digest)
		}
		spec.Setup = append(spec.Setup, sent)
	}
	return spec
}

// vars are pool's variables that all nodes on the host share. Those that do not apply are
// empty rather than unset, so that a profile's values never show through.
func (s *start) vars(host *fleet.Host, shot *wire.Snapshot) map[string]string {
	w := &s.Worker
	vars := map[string]string{
		"POOL_HOST":        host.Name(),
		"POOL_ADDR":        shot.Addr,
		"POOL_OWNER":       s.Fleet.Owner,
		"POOL_WORKER":      w.Name,
		"POOL_MASTER":      w.Master,
		"POOL_PREEMPTIBLE": "0",
		"POOL_ORDINAL":     "",
		"POOL_RANK":        "",
		"POOL_SIZE":        "",
		"POOL_PEERS":       "",
		"POOL_LEADER":      "",
		"POOL_LEADER_PORT": "",
	}
	if w.Preemptible {
		vars["POOL_PREEMPTIBLE"] = "1"
	}
	for _, key := range slices.Sorted(maps.Keys(w.Tags)) {
		vars["POOL_TAG_"+strings.Map(variableRune, key)] = w.Tags[key]
	}
	return vars
}

func variableRune(r rune) rune {
	switch {
	case r >= 'a' && r <= 'z':
		return r - 'a' + 'A'
	case (r >= 'A' && r <= 'Z') || (r >= '0' && r <= '9'):
		return r
	}
	return '_'
}
