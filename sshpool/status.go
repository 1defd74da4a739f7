package sshpool

import (
	"cmp"
	"context"
	"time"

	"github.com/pool/pool/elastic"
	"github.com/pool/pool/sshpool/internal/agent/admit"
	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/wire"
	"github.com/pool/pool/sshpool/internal/fleet"
	"github.com/pool/pool/sshpool/internal/placement"
	"github.com/pool/pool/sshpool/internal/remote"
)

// Status is every host at about one moment. Its JSON is that of pool status --json.
type Status struct {
	Hosts []HostStatus `json:"hosts"`
}

// HostState says whether a host takes new nodes.
type HostState string

// The states of a host.
const (
	HostUp HostState = "up"
	// HostDisabled takes no new nodes: by the config, by a mark, or because its ledger cannot be read or written.
	HostDisabled HostState = "disabled"
	// HostDraining takes no new nodes, and its nodes are to move.
	HostDraining    HostState = "draining"
	HostUnreachable HostState = "unreachable"
)

// HostStatus is one host.
type HostStatus struct {
	Name  string    `json:"name"`
	State HostState `json:"state"`
	// Reason says why the host is not up.
	Reason string `json:"reason"`
	// Labels are the declared ones and, unless that is among them, "gpu" for the model of the cards.
	Labels map[string]string `json:"labels"`
	// Total is the capacity. Free is what a start could get now. Kept is what no node has claimed
	// either, but is kept for the nodes in the host's queue. An unreachable host has neither.
	Total elastic.Resources `json:"total"`
	Free  elastic.Resources `json:"free"`
	Kept  elastic.Resources `json:"kept"`
	// Nodes are the live nodes of all accounts.
	Nodes []elastic.Node `json:"nodes"`
	GPUs  []GPU          `json:"gpus"`
	// GPUsAgeSeconds is how old the reading is that GPUs shows. It grows where nvidia-smi is too slow to be waited for.
	GPUsAgeSeconds int `json:"gpus_age_seconds"`
	// Marks are those of all accounts, whether or not they bind this one.
	Marks []Mark `json:"marks"`
	// Line is what waits for room on the host, in the order of its turns.
	Line []Waiter `json:"line"`
	// WaitingJobs counts the jobs of all accounts that wait on the host. Few of them are in Line.
	WaitingJobs int `json:"waiting_jobs"`
	// Use is nil for an unreachable host.
	Use *HostUse `json:"use"`
	// LastSeen is when an unreachable host last answered, by this machine's clock. Only [Pool.Follow] knows that.
	LastSeen *time.Time `json:"last_seen,omitempty"`
	// SameAs is set on a second name of a machine, which totals must leave out.
	SameAs string `json:"same_as,omitempty"`
}

// HostUse is what is really in use on a host, inside the pool or out.
type HostUse struct {
	// Load is the load average over a minute.
	Load       float64       `json:"load"`
	MemoryUsed elastic.Bytes `json:"memory_used"`
	MemorySize elastic.Bytes `json:"memory_size"`
	// DiskUsed and DiskSize are of the disk that holds the scratch folders.
	DiskUsed elastic.Bytes `json:"disk_used"`
	DiskSize elastic.Bytes `json:"disk_size"`
}

// Status asks every host. A host that does not answer is no error: it is [HostUnreachable].
func (p *Pool) Status(ctx context.Context) (Status, error) {
	survey := fleet.Look(ctx, p.fleet.Hosts(), statusLook())
	if err := cmp.Or(ctx.Err(), p.fleet.Closed()); err != nil {
		return Status{}, err
	}
	return statusOf(survey), nil
}

func statusLook() wire.LookArgs { return wire.LookArgs{GPUWait: wire.GPUGlance, CountJobs: true} }

func statusOf(survey fleet.Survey) Status {
	// A machine's nodes are listed under its first name, whichever name is in their ids.
	first := map[*fleet.Host]*fleet.Host{}
	for _, view := range survey {
		first[view.Host] = cmp.Or(view.SameAs, view.Host)
	}
	nodes := map[*fleet.Host][]fleet.Node{}
	for _, node := range survey.Nodes() {
		nodes[first[node.Host]] = append(nodes[first[node.Host]], node)
	}
	var status Status
	for _, view := range survey {
		status.Hosts = append(status.Hosts, hostStatus(view, nodes[view.Host]))
	}
	return status
}

const silentHost = "its host does not answer"

func hostStatus(view fleet.View, nodes []fleet.Node) HostStatus {
	if view.Snapshot != nil {
		shown := *view.Snapshot
		shown.Capacity = shown.Capacity.AsLastRead()
		view.Snapshot = &shown
	}
	entry, shot := view.Host.Entry(), view.Snapshot
	host := HostStatus{
		Name:   view.Host.Name(),
		Labels: placement.LabelsOf(entry, shot),
		Nodes:  fleet.Public(nodes),
		GPUs:   []GPU{},
		Marks:  marksOf(view),
		Line:   lineOf(view),
	}
	host.State, host.Reason = hostState(view)
	if view.SameAs != nil {
		host.SameAs = view.SameAs.Name()
	}
	if shot == nil {
		site := entry.Site
		host.Total = fleet.Resources(record.Grant{CPU: max(site.CPU, 0), Memory: site.Memory, Scratch: site.Scratch, GPUs: site.GPUs})
		for _, id := range site.GPUs {
			host.GPUs = append(host.GPUs, GPU{ID: id, State: GPUUnknown, Reason: silentHost, Nodes: []elastic.NodeID{}})
		}
		return host
	}
	total := shot.Capacity
	host.Total = fleet.Resources(record.Grant{CPU: total.CPU, Memory: total.Memory, Scratch: total.Scratch})
	if view.Err == nil {
		host.WaitingJobs = shot.WaitingJobs
		host.GPUsAgeSeconds = int(total.CardsAge / time.Second)
		host.Use = &HostUse{
			Load:       shot.Load,
			MemoryUsed: elastic.Bytes(shot.MemoryUsed),
			MemorySize: elastic.Bytes(shot.MemorySize),
			DiskUsed:   elastic.Bytes(shot.DiskUsed),
			DiskSize:   elastic.Bytes(shot.DiskCapacity),
		}
	}
	// While the claims are not wholly known, neither is what they leave.
	if view.Err == nil && shot.Trouble == "" {
		room := shot.Available(admit.Asker{})
		host.Free = fleet.Resources(record.Grant{CPU: room.CPU, Memory: room.Memory, Scratch: room.Scratch, GPUs: room.FreeCards()})
		host.Kept = fleet.Resources(shot.Kept())
	}
	for _, card := range total.Cards {
		if shot.Trouble != "" {
			card.Withheld = true
		}
		if view.Err != nil {
			// Only what the card is, and not how it was used, stays true.
			card.MemoryUsed, card.Utilization, card.Outsider = record.Unread, record.Unread, ""
			card.Unreadable, card.Withheld = silentHost, true
			card.Fault, card.Unlisted = "", 0
		}
		host.Total.GPUs = append(host.Total.GPUs, card.ID)
		host.GPUs = append(host.GPUs, gpuStatus(card, nodes, &host))
	}
	return host
}

func hostState(view fleet.View) (HostState, string) {
	shot := view.Snapshot
	switch {
	case view.Err != nil:
		return HostUnreachable, remote.Cause(view.Err).Error()
	case shot.Mark != nil && shot.Mark.Drain:
		return HostDraining, shot.Mark.Why()
	case shot.Mark != nil:
		return HostDisabled, shot.Mark.Why()
	case view.Host.Entry().Disabled:
		return HostDisabled, view.Host.Entry().WhyDisabled()
	case shot.Trouble != "":
		return HostDisabled, shot.Trouble
	case shot.Unwritable != "":
		return HostDisabled, shot.Unwritable
	case view.SameAs != nil:
		return HostUp, "the same machine as " + view.SameAs.Name()
	case shot.Capacity.CardsUnknown != "":
		return HostUp, "GPUs unknown: " + shot.Capacity.CardsUnknown
	}
	return HostUp, ""
}
