package launch

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/pool/pool/deploy"
	"github.com/pool/pool/internal/workerkey"
	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/wire"
	"github.com/pool/pool/sshpool/internal/fleet"
	"github.com/pool/pool/sshpool/internal/placement"
	"github.com/pool/pool/sshpool/internal/shipment"
)

// Description is all that it takes to tell any host what to run. Hosts store a sweep's, so it
// only ever gains fields.
type Description struct {
	Owner  string
	Worker deploy.Worker
	Files  shipment.Manifest
	Limits Limits
}

// Claim is what the worker's nodes on a host have in common in the ledger.
func (d *Description) Claim(host *fleet.Host, demand *placement.Demand) record.Claim {
	w := &d.Worker
	return record.Claim{
		Host:        host.Name(),
		Owner:       d.Owner,
		Worker:      w.Name,
		Tags:        w.Tags,
		Revision:    workerkey.Revision(*w, d.Files.Digest),
		Settings:    workerkey.Settings(*w),
		Ordinal:     record.NoOrdinal,
		Lease:       orDefault(w.Lease, workerkey.DefaultLease),
		Grace:       orDefault(w.Grace, workerkey.DefaultGrace),
		Preemptible: w.Preemptible,
		Tunnel:      w.Tunnel,
		Want:        demand.WantOn(host.Entry()),
	}
}

func (s *start) description() *Description {
	return &Description{Owner: s.Fleet.Owner, Worker: s.Worker, Files: s.inputs.Files.Manifest, Limits: s.limits}
}

func (s *start) claim(host *fleet.Host) record.Claim {
	claim := s.description().Claim(host, s.demand)
	claim.Batch, claim.Holder = s.batch, s.Holder.ID
	claim.Leads, claim.Attached = s.leads(), s.Foreground != nil
	if s.demand.Queue && claim.Want.TakesCards() {
		claim.Sharing.MaxGPUs = s.demand.MaxGPUs
	}
	return claim
}

// orDefault reads a duration whose zero is the default and whose negative is none.
func orDefault(d, fallback time.Duration) time.Duration { return max(cmp.Or(d, fallback), 0) }

func (s *start) spec(host *fleet.Host, shot *wire.Snapshot) wire.Spec {
	spec := s.description().Spec(host, shot)
	spec.Secrets, spec.Fetches = s.inputs.Secrets, s.Foreground != nil && s.Foreground.Fetches
	return spec
}

// Spec is what the worker's nodes on a host are to run. It has no secrets.
func (d *Description) Spec(host *fleet.Host, shot *wire.Snapshot) wire.Spec {
	w, files, options := &d.Worker, &d.Files, host.Options()
	spec := wire.Spec{
		Command:          slices.Clone(w.Command),
		Env:              map[string]string{},
		Vars:             d.vars(host, shot),
		Login:            !w.NoLoginShell,
		Activate:         w.Activate,
		Workdir:          w.Workdir,
		Files:            files.Files(shot.Platform),
		Teardown:         w.Teardown,
		ReadyPort:        w.Ready.Port,
		ReadyLog:         w.Ready.Log,
		ReadyCommand:     w.Ready.Command,
		ReadyTimeout:     cmp.Or(w.ReadyTimeout, workerkey.DefaultReadyTimeout),
		RestartOnFailure: w.Restart != deploy.RestartNever,
		RestartOnSuccess: w.Restart == deploy.RestartAlways,
		MaxRestarts:      cmp.Or(w.MaxRestarts, workerkey.DefaultMaxRestarts),
		Time:             cmp.Or(w.Time, d.Limits.MaxTime),
		TimeByPolicy:     w.Time == 0,
	}
	maps.Copy(spec.Env, options.Env)
	maps.Copy(spec.Env, w.Env)
	if program := files.Program(shot.Platform); program != "" {
		spec.Command = slices.Insert(spec.Command, 0, wire.WorkFolder+program)
	}
	if !w.NoExtraArgs {
		spec.Command = append(spec.Command, options.ExtraArgs...)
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
func (d *Description) vars(host *fleet.Host, shot *wire.Snapshot) map[string]string {
	w := &d.Worker
	vars := map[string]string{
		"POOL_HOST":        host.Name(),
		"POOL_ADDR":        shot.Addr,
		"POOL_OWNER":       d.Owner,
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

// lendAgent leaves an SSH_AUTH_SOCK alone that the worker or the host sets.
func (s *start) lendAgent(ctx context.Context, host *fleet.Host, env map[string]string) {
	const name = "SSH_AUTH_SOCK"
	if _, set := env[name]; set || s.Foreground == nil || s.Foreground.AgentSocket == nil {
		return
	}
	if socket := s.Foreground.AgentSocket(ctx, host); socket != "" {
		env[name] = socket
	}
}
