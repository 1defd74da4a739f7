package fleet

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/pool/pool/elastic"
	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/wire"
	"github.com/pool/pool/sshpool/internal/placement"
)

// Node is a claim with the host that it is on.
type Node struct {
	record.Node
	Host *Host
	// Unknown is set on a node that was last seen on a host that is now silent.
	Unknown bool
}

// ID is "host:pid".
func (n Node) ID() elastic.NodeID {
	return elastic.NodeID(fmt.Sprintf("%s:%d", n.Host.Name(), n.Process.PID))
}

// Ref finds the node by its token, which outlasts even its id.
func (n Node) Ref() wire.Ref { return wire.Ref{Token: n.Token} }

// Handle names the node by its token.
func (n Node) Handle() Handle { return Handle{n.Host, n.Ref()} }

// Failed is [elastic.Node.Failed].
func (n Node) Failed() bool { return n.Public().Failed() }

// Expiry is how long after its master fell silent the node has certainly stopped itself.
// It is zero for a node with no lease.
func (n Node) Expiry() time.Duration {
	if n.Lease <= 0 {
		return 0
	}
	return n.Lease + wire.RenewEvery(n.Lease) + n.Grace
}

// Public is the node as the library's user sees it. It shares nothing with the fleet.
func (n Node) Public() elastic.Node {
	shot := n.Host.State().Snapshot
	public := elastic.Node{
		ID:          n.ID(),
		Host:        n.Host.Name(),
		PID:         n.Process.PID,
		WorkerPID:   n.Status.Worker.PID,
		State:       elastic.State(n.Status.State),
		Reason:      n.Status.Reason,
		Account:     n.Account,
		Owner:       n.Owner,
		Worker:      n.Worker,
		Tags:        maps.Clone(n.Tags),
		Labels:      placement.LabelsOf(n.Host.Entry(), shot),
		Command:     slices.Clone(n.Command),
		Workdir:     n.Workdir,
		Started:     n.Started,
		Request:     Request(n.Want),
		Resources:   Resources(n.Grant),
		Port:        n.Grant.Port,
		Batch:       n.Batch,
		Restarts:    n.Status.Restarts,
		Preemptible: n.Preemptible,
		Expiry:      n.Expiry(),
	}
	if shot != nil {
		public.Addr = shot.Addr
		public.Draining = shot.Mark != nil && shot.Mark.Drain
	}
	if n.Attempt != nil {
		public.Job = n.Attempt.JobID()
	}
	if n.Ordinal != record.NoOrdinal {
		public.Ordinal = new(n.Ordinal)
	}
	if n.Size > 0 {
		public.Rank = new(n.Rank)
	}
	if n.Phase != record.Queued {
		// An older build does not note the time, and the start is the best guess at it.
		public.RunningSince = new(cmp.Or(n.RunningSince, n.Started))
	}
	if n.End == nil && !n.Unknown && !n.Status.GPUIdleSince.IsZero() {
		public.GPUIdleSince = new(n.Status.GPUIdleSince)
	}
	switch {
	case n.End != nil:
		public.State, public.Ended = elastic.Exited, new(n.End.Time)
		public.Cause, public.Reason = string(n.End.Cause), n.End.Reason
		if n.End.ExitCode != record.NoExitCode {
			public.ExitCode = new(n.End.ExitCode)
		}
	case n.Unknown:
		public.State, public.Reason = elastic.Unknown, "its host does not answer"
	}
	return public
}

// Public converts a list.
func Public(nodes []Node) []elastic.Node {
	public := make([]elastic.Node, len(nodes))
	for i := range nodes {
		public[i] = nodes[i].Public()
	}
	return public
}

// Resources is a grant as the library's user sees it.
func Resources(grant record.Grant) elastic.Resources {
	return elastic.Resources{
		CPU:     grant.CPU,
		Memory:  elastic.Bytes(grant.Memory),
		Scratch: elastic.Bytes(grant.Scratch),
		GPUs:    slices.Clone(grant.GPUs),
	}
}

// Request is a want as the library's user sees it.
func Request(want record.Want) elastic.NodeRequest {
	return elastic.NodeRequest{
		CPU:       want.CPU,
		MaxCPU:    want.MaxCPU,
		Memory:    elastic.Bytes(want.Memory),
		Scratch:   elastic.Bytes(want.Scratch),
		GPU:       want.GPU,
		GPUMemory: elastic.Bytes(want.GPUMemory),
		GPUShare:  want.GPUShare,
		Exclusive: want.Exclusive,
	}
}
