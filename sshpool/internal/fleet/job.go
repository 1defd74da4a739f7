package fleet

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/pool/pool/deploy"
	"github.com/pool/pool/internal/workerkey"
	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/wire"
	"github.com/pool/pool/sshpool/internal/placement"
	"github.com/pool/pool/sshpool/internal/shipment"
)

// Job is one start. Its Worker is valid, and has a name.
type Job struct {
	Worker deploy.Worker
	// Holder renews the nodes' leases.
	Holder *Holder
	// Size is the nodes to start, or the CPUs or GPUs to take.
	Size    placement.Size
	PerHost int
	Same    string
	Wait    time.Duration
	Queue   bool
	// Force goes ahead although a silent host may hold members of the group, or its leader.
	Force bool

	// Attached nodes belong to a foreground run. Rank 0 gets the Stdin or the Terminal.
	Attached bool
	Stdin    bool
	Terminal *wire.Terminal
	// Fetches is set if the run will fetch results from its nodes.
	Fetches bool
	// Committed, unless nil, is told of each node as soon as it exists, and of the files that it was sent.
	Committed func(Node, *shipment.Shipment)

	// group is set when the nodes join a group that must not change meanwhile.
	group *group
	leads bool
	// leader is the running node that the job's nodes follow.
	leader *Node
}

// InputError is a fault in a worker's description that shows only when its files are read.
type InputError struct{ Err error }

func (e *InputError) Error() string { return e.Err.Error() }

// Unwrap returns the cause.
func (e *InputError) Unwrap() error { return e.Err }

// cargo is what a job takes from the master's disk.
type cargo struct {
	files    *shipment.Shipment
	secrets  map[string][]byte
	revision string
}

func (f *Fleet) load(ctx context.Context, w deploy.Worker) (cargo, error) {
	files, err := f.hasher.Pack(ctx, w)
	if err != nil {
		return cargo{}, cmp.Or(ctx.Err(), error(&InputError{err}))
	}
	if len(files.LeftOut) > 0 {
		f.Log.WarnContext(ctx, "sockets, pipes and devices are not sent: "+some(files.LeftOut))
	}
	secrets, err := shipment.Secrets(w.Secrets)
	if err != nil {
		return cargo{}, &InputError{err}
	}
	return cargo{files, secrets, workerkey.Revision(w, files.Digest)}, nil
}

// gang reports whether the nodes start together and are told of each other.
func (j *Job) gang() bool { return j.Size.Nodes > 1 && !j.Queue && j.group == nil }

// numbered reports whether the nodes get ordinals, which takes a look at all hosts.
func (j *Job) numbered() bool { return j.group != nil || j.Size.Nodes > 1 }

func (f *Fleet) demand(j *Job) *placement.Demand {
	w, r := &j.Worker, j.Worker.Request
	demand := &placement.Demand{
		Want: record.Want{
			CPU: r.CPU, MaxCPU: r.MaxCPU, Memory: int64(r.Memory), Scratch: int64(r.Scratch), GPU: r.GPU, GPUMemory: int64(r.GPUMemory),
			GPUShare: r.GPUShare, Exclusive: r.Exclusive, Port: w.Port, Pin: w.Enforce,
		},
		Labels: r.Labels, Owner: f.Owner, Policy: f.policy,
		Count: j.Size.Nodes, CPU: j.Size.CPU, GPU: j.Size.GPU, PerHost: j.PerHost, Same: j.Same, Queue: j.Queue,
		Preemptible: w.Preemptible,
	}
	// Nodes that others must find need a port to be found at.
	if w.Port == deploy.AutoPort || (w.Port == 0 && (j.gang() || j.leads)) {
		demand.Want.Port = record.AnyPort
	}
	if len(r.Hosts) > 0 {
		demand.Hosts = map[string]bool{}
		for _, name := range r.Hosts {
			demand.Hosts[name] = true
		}
	}
	return demand
}

// orDefault reads a duration whose zero is the default and whose negative is none.
func orDefault(d, fallback time.Duration) time.Duration { return max(cmp.Or(d, fallback), 0) }

// claim is what every node of the job has in common.
func (s *start) claim(host *Host) record.Claim {
	w := &s.job.Worker
	return record.Claim{
		Host: host.Name(), Owner: s.fleet.Owner, Worker: w.Name, Tags: w.Tags, Revision: s.cargo.revision, Ordinal: record.NoOrdinal,
		Leads: s.job.leads, Holder: s.job.Holder.id, Lease: orDefault(w.Lease, workerkey.DefaultLease), Grace: orDefault(w.Grace, workerkey.DefaultGrace),
		Attached: s.job.Attached, Preemptible: w.Preemptible, Tunnel: w.Tunnel, Want: s.demand.WantOn(host.Entry),
		Settings: workerkey.Settings(*w),
	}
}

func (s *start) spec(host *Host, shot *wire.Snapshot) wire.Spec {
	w := &s.job.Worker
	spec := wire.Spec{
		Command: slices.Clone(w.Command), Env: map[string]string{}, Vars: s.vars(host, shot), Login: !w.NoLoginShell,
		Activate: w.Activate, Workdir: w.Workdir, Files: s.cargo.files.Files(shot.Platform), Secrets: s.cargo.secrets, Teardown: w.Teardown,
		ReadyPort: w.Ready.Port, ReadyLog: w.Ready.Log, ReadyCommand: w.Ready.Command, ReadyTimeout: cmp.Or(w.ReadyTimeout, workerkey.DefaultReadyTimeout),
		RestartOnFailure: w.Restart != deploy.RestartNever, RestartOnSuccess: w.Restart == deploy.RestartAlways,
		MaxRestarts: cmp.Or(w.MaxRestarts, workerkey.DefaultMaxRestarts), Time: w.Time,
	}
	maps.Copy(spec.Env, host.options.Env)
	maps.Copy(spec.Env, w.Env)
	if program := s.cargo.files.Program(shot.Platform); program != "" {
		spec.Command = slices.Insert(spec.Command, 0, wire.WorkFolder+program)
	}
	if !w.NoExtraArgs {
		spec.Command = append(spec.Command, host.options.ExtraArgs...)
	}
	for i, step := range w.Setup {
		if spec.Setup = append(spec.Setup, wire.Step{Command: step.Command}); step.Once {
			spec.Setup[i].Once = workerkey.OnceKey(*w, i, spec.Env, s.cargo.files.Digest)
		}
	}
	if s.job.gang() {
		spec.Confirm = reservationTerm(host)
	}
	return spec
}

// vars are pool's variables that all nodes on the host share. Those that do not apply are
// empty rather than unset, so that a profile's values never show through.
func (s *start) vars(host *Host, shot *wire.Snapshot) map[string]string {
	w := &s.job.Worker
	vars := map[string]string{
		"POOL_HOST": host.Name(), "POOL_ADDR": shot.Addr, "POOL_OWNER": s.fleet.Owner, "POOL_WORKER": w.Name, "POOL_MASTER": w.Master,
		"POOL_PREEMPTIBLE": "0", "POOL_ORDINAL": "", "POOL_RANK": "", "POOL_SIZE": "", "POOL_PEERS": "", "POOL_LEADER": "", "POOL_LEADER_PORT": "",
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

// NameOf is the worker's name, or the default for it.
func NameOf(w deploy.Worker) string {
	program := ""
	if len(w.Programs) > 0 {
		program = w.Programs[slices.Min(slices.Collect(maps.Keys(w.Programs)))]
	} else if len(w.Command) > 0 {
		program = w.Command[0]
	}
	base := strings.Map(func(r rune) rune { return max(r, ' ') }, strings.ToValidUTF8(path.Base(program), "?"))
	return cmp.Or(w.Name, base)
}

// describe heads a refusal.
func (j *Job) describe(possible bool) string {
	size, request := j.Size, j.Worker.Request
	many := fmt.Sprintf("%d nodes", size.Nodes)
	switch {
	case size.CPU > 0:
		many = fmt.Sprintf("%d more CPUs in nodes", size.CPU)
	case size.GPU > 0:
		many = fmt.Sprintf("%d more GPUs in nodes", size.GPU)
	case size.Nodes == 1 && possible:
		return fmt.Sprintf("no host has %v free", request)
	case size.Nodes == 1:
		return fmt.Sprintf("no host could ever offer %v", request)
	}
	if possible {
		return fmt.Sprintf("there is no room for %s, each with %v", many, request)
	}
	return fmt.Sprintf("the hosts could never hold %s, each with %v", many, request)
}
