package wire

import (
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/pool/pool/sshpool/internal/agent/record"
)

// The calls about sweeps. Each can be repeated safely.
const (
	// Sweeps reports the host's spool, after waiting for a change if asked to.
	Sweeps Method[SweepsArgs, SweepsReply] = "sweeps"
	// Install takes a sweep in, whole or not at all, unless the host has it. Its blobs are in the cache.
	Install Method[InstallArgs, record.Holding] = "install"
	// Edit changes a holding in one step, which is synced before the reply.
	Edit Method[EditArgs, record.Holding] = "edit"
	// Retire removes a sweep that has no unfinished job here, and notes that for other masters.
	Retire Method[RetireArgs, []Leftover] = "retire"
	// Stand takes, renews or gives up the places in line of a sweep, or of a start that waits.
	Stand Method[StandArgs, Snapshot] = "stand"
	// Outcomes says how each of some nodes of an attempt turned out.
	Outcomes Method[[]AttemptNode, []Outcome] = "outcomes"

	// ReadOrder, ReadList and ReadSecrets take a sweep's id, and give back what it was installed with.
	ReadOrder   Method[string, []byte]            = "read-order"
	ReadList    Method[string, List]              = "read-list"
	ReadSecrets Method[string, map[string][]byte] = "read-secrets"
	// ReadJobs gives all that the host has of some jobs.
	ReadJobs Method[ReadJobsArgs, []record.Run] = "read-jobs"
	// ReadBlobs's reply is followed on its stream by the blobs' bytes.
	ReadBlobs Method[ReadBlobsArgs, None] = "read-blobs"
)

// SweepsArgs holds, unless zero, the Digest of an earlier reply. The call then waits for Poll at most
// for the spool to differ from that.
type SweepsArgs struct{ Known uint64 }

// SweepsReply is a host's spool.
type SweepsReply struct {
	Digest uint64
	// Holdings are this account's. Foreign are the other accounts', and say no more than their counts.
	Holdings, Foreign []record.Holding
	// Retired are the ids of sweeps that were cleaned here.
	Retired []string
	// Trouble says why Holdings lacks some, if so.
	Trouble string
}

// List tells the jobs of a sweep apart. The spool stores it, so it only ever gains fields.
type List struct {
	// Indexes has each job's, rising.
	Indexes []int
	// Args, unless empty, has the words that each job appends to the command.
	Args [][]string
}

// ArgsAt are those of the job at a position.
func (l List) ArgsAt(position int) []string {
	if position < len(l.Args) {
		return l.Args[position]
	}
	return nil
}

// Template is what a host makes a sweep's nodes from. The spool stores it, so it only ever gains fields.
type Template struct {
	Site  Site
	Claim record.Claim
	// Spec has no secrets.
	Spec Spec
}

// Take makes the template that of a host with another offer.
func (t *Template) Take(offer record.Offer, sweep *record.Sweep) {
	t.Site.CPU, t.Site.Memory, t.Site.Scratch = offer.CPU, offer.Memory, offer.Scratch
	t.Site.GPUs, t.Site.DetectGPUs, t.Site.GPUIgnore = offer.GPUs, offer.DetectGPUs, offer.GPUIgnore
	tookCards := t.Claim.Want.TakesCards()
	t.Claim.Want.Exclusive = sweep.Want.Exclusive || offer.Exclusive
	switch {
	case !t.Claim.Want.TakesCards():
		t.Claim.Sharing.MaxGPUs = 0
	case !tookCards:
		t.Claim.Sharing.MaxGPUs = sweep.MaxGPUs
	}
}

// ClaimFor is the claim for a node of an attempt, which gives the job that generation.
func (t *Template) ClaimFor(sweep string, list List, position int, generation int64) record.Claim {
	claim := t.Claim
	claim.Token, claim.Batch = record.NewAttemptToken(sweep), sweep
	claim.Attempt = &record.Attempt{Sweep: sweep, Index: list.Indexes[position], Position: position, Generation: generation}
	return claim
}

// SpecFor is what the nodes of a job's attempt of that number run.
func (t *Template) SpecFor(attempt record.Attempt, number int, list List, secrets map[string][]byte) Spec {
	spec := t.Spec
	spec.Command = slices.Concat(spec.Command, list.ArgsAt(attempt.Position))
	spec.Secrets = secrets
	spec.Vars = maps.Clone(spec.Vars)
	spec.Vars["POOL_JOB"] = attempt.JobID()
	spec.Vars["POOL_INDEX"] = strconv.Itoa(attempt.Index)
	spec.Vars["POOL_ATTEMPT"] = strconv.Itoa(number)
	return spec
}

// InstallArgs is all that a host needs to run a sweep's jobs, and to pass them on.
type InstallArgs struct {
	Sweep record.Sweep
	// Order is the sweep as it was submitted, which only masters read.
	Order    []byte
	List     List
	Template Template
	Blobs    []Blob
	// Offer is the holding's first.
	Offer record.Offer
	// First gives the host all of the jobs, and their Secrets. Only the submit does that, to one host.
	First   bool
	Secrets map[string][]byte
}

// EditArgs are applied in the order of their fields.
type EditArgs struct {
	// Holding must be the id of the host's holding of the Sweep.
	Sweep, Holding string
	// Offer, unless nil, replaces that of the generation before its own.
	Offer   *record.Offer
	Stops   []record.Stop
	Release bool
	// Misfire, unless empty, is why a member of a gang failed to start here. Pardon forgets all misfires.
	Misfire string
	Pardon  bool
	Changes []Change
	// Secrets are kept if the host is left with an unfinished job.
	Secrets map[string][]byte
}

// Change is a step in the life of some jobs. It passes over each that is not in the state which its
// Kind starts from, or not of the Run's generation. So one that is late or repeated does nothing.
type Change struct {
	Kind ChangeKind
	record.Run
	// Outcome is for Finish.
	Outcome Outcome
}

// ChangeKind says what a Change does, and which fields of its Run it takes.
type ChangeKind int

// The kinds.
const (
	// Send makes a waiting job leave for the Destination.
	Send ChangeKind = iota + 1
	// Receive makes the Job wait here, unless the host has seen that generation or a later one.
	Receive
	// Drop lets go of a job that another host has.
	Drop
	// Begin makes a waiting job run, on the Nodes.
	Begin
	// Finish applies the Outcome to a running job, and notes the pids of the Nodes.
	Finish
	// GiveUp ends a waiting job in the State, for the Reason.
	GiveUp
	// Retry makes a job that failed or was cancelled wait again, with the Stamp.
	Retry
)

// GiveUpOn ends those of the jobs that wait.
func GiveUpOn(jobs []record.Run, state record.JobState, reason string) (changes []Change) {
	for _, run := range jobs {
		if run.State == record.Waiting {
			run.State, run.Reason = state, reason
			changes = append(changes, Change{Kind: GiveUp, Run: run})
		}
	}
	return changes
}

// Verdict is what a node's end means for its job. Of a gang's, the highest counts.
type Verdict int

// The verdicts.
const (
	// Live has not ended.
	Live Verdict = iota
	Succeeded
	// Dismissed was stopped with the reason PeerEnded.
	Dismissed
	Stopped
	Faulted
	// Misfired failed to start, which may be the host's fault.
	Misfired
	// Interrupted was ended by its host, or never launched.
	Interrupted
)

// PeerEnded is the reason with which the other members of a gang are stopped when one has not succeeded.
const PeerEnded = "another member of its gang had ended"

// AttemptNode names a node of an attempt, and the index of its job.
type AttemptNode struct {
	Token string
	Index int
}

// Outcome is how a node of an attempt turned out.
type Outcome struct {
	Verdict  Verdict
	Reason   string
	PID      int
	ExitCode int
	Took     time.Duration
}

// RetireArgs names a sweep.
type RetireArgs struct {
	Sweep  string
	DryRun bool
}

// StandArgs asks for Count places like the Claim, whose Batch is their sweep or start. Those that
// stand keep their turn, unless they are taken Anew.
type StandArgs struct {
	Claim  record.Claim
	Count  int
	Within time.Duration
	Anew   bool
	// Preempts has the preemptible nodes that are in their way asked to yield.
	Preempts bool
}

// ReadJobsArgs names some jobs of a sweep.
type ReadJobsArgs struct {
	Sweep string
	record.Span
}

// ReadBlobsArgs names some of a sweep's blobs.
type ReadBlobsArgs struct {
	Sweep string
	Blobs []Blob
}
