package fleet

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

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

// Failed is [elastic.Node.Failed].
func (n Node) Failed() bool { return n.Public().Failed() }

// Public is the node as the library's user sees it. It shares nothing with the fleet.
func (n Node) Public() elastic.Node {
	public := elastic.Node{
		ID: n.ID(), Host: n.Host.Name(), PID: n.Process.PID, WorkerPID: n.Status.Worker.PID,
		State: elastic.State(n.Status.State), Reason: n.Status.Reason, Account: n.Account, Owner: n.Owner, Worker: n.Worker,
		Tags: maps.Clone(n.Tags), Command: slices.Clone(n.Command), Workdir: n.Workdir, Started: n.Started,
		Resources: elastic.Resources{
			CPU: n.Grant.CPU, Memory: elastic.Bytes(n.Grant.Memory), Scratch: elastic.Bytes(n.Grant.Scratch), GPUs: slices.Clone(n.Grant.GPUs),
		},
		Port: n.Grant.Port, Batch: n.Batch, Restarts: n.Status.Restarts, Preemptible: n.Preemptible, Request: requestOf(n.Want),
	}
	shot := n.Host.State().Snapshot
	if public.Labels = placement.LabelsOf(n.Host.Entry, shot); shot != nil {
		public.Addr, public.Draining = shot.Addr, shot.Mark != nil && shot.Mark.Drain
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
	if n.Lease > 0 {
		public.Expiry = n.Lease + wire.RenewEvery(n.Lease) + n.Grace
	}
	switch {
	case n.End != nil:
		public.State, public.Cause, public.Reason, public.Ended = elastic.Exited, string(n.End.Cause), n.End.Reason, new(n.End.Time)
		if n.End.ExitCode != record.NoExitCode {
			public.ExitCode = new(n.End.ExitCode)
		}
	case n.Unknown:
		public.State, public.Reason = elastic.Unknown, "its host does not answer"
	}
	return public
}

func requestOf(want record.Want) elastic.NodeRequest {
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

// Public converts a list.
func Public(nodes []Node) []elastic.Node {
	public := make([]elastic.Node, len(nodes))
	for i := range nodes {
		public[i] = nodes[i].Public()
	}
	return public
}

// byHost groups items, and keeps both the hosts and each one's items in order.
func byHost[T any](items []T, hostOf func(T) *Host) (groups [][]T) {
	index := map[*Host]int{}
	for _, item := range items {
		at, seen := index[hostOf(item)]
		if !seen {
			at, groups = len(groups), append(groups, nil)
			index[hostOf(item)] = at
		}
		groups[at] = append(groups[at], item)
	}
	return groups
}
