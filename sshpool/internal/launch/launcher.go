package launch

import (
	"sync"
	"sync/atomic"

	"github.com/pool/pool/deploy"
	"github.com/pool/pool/elastic"
	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/fleet"
	"github.com/pool/pool/sshpool/internal/placement"
	"github.com/pool/pool/sshpool/internal/shipment"
)

// Progress is told how much of a start's files a host has been sent.
type Progress func(host string, sent, total elastic.Bytes)

// Launcher starts nodes on a fleet. It is safe for concurrent use.
type Launcher struct {
	Fleet *fleet.Fleet

	rules    atomic.Pointer[rules]
	progress Progress
	hasher   shipment.Hasher
	// warned has the latest warnings about each worker's files, by the worker's name.
	warned sync.Map

	// planning makes concurrent starts see each other's plans before the hosts do.
	planning sync.Mutex
	// planned holds the claims that are on their way to each host. The planning lock guards it.
	planned map[*fleet.Host][]record.Node
}

// New returns a Launcher. Progress may be nil.
func New(f *fleet.Fleet, policy placement.Policy, limits Limits, progress Progress) *Launcher {
	l := &Launcher{Fleet: f, progress: progress, planned: map[*fleet.Host][]record.Node{}}
	l.SetRules(policy, limits)
	return l
}

// Candidates are the hosts that the inventory leaves in the running for a worker.
func (l *Launcher) Candidates(w deploy.Worker) []*fleet.Host {
	return candidates(l.Fleet.Inventory(), l.DemandOf(w))
}

func candidates(inventory *fleet.Inventory, demand *placement.Demand) []*fleet.Host {
	return fleet.Where(inventory.Hosts, func(host *fleet.Host) bool { return demand.Candidate(host.Entry()) })
}

// DemandOf is what each node of the worker needs.
func (l *Launcher) DemandOf(w deploy.Worker) *placement.Demand {
	r, rules := w.Request, l.rules.Load()
	demand := &placement.Demand{
		Want: record.Want{
			CPU:       r.CPU,
			MaxCPU:    r.MaxCPU,
			Memory:    int64(r.Memory),
			Scratch:   int64(r.Scratch),
			GPU:       r.GPU,
			GPUMemory: int64(r.GPUMemory),
			GPUShare:  r.GPUShare,
			Exclusive: r.Exclusive,
			Port:      w.Port,
			Pin:       w.Enforce,
		},
		Labels:      r.Labels,
		Owner:       l.Fleet.Owner,
		Policy:      rules.policy,
		Preemptible: w.Preemptible,
	}
	if !w.Preemptible {
		demand.MaxGPUs = rules.limits.MaxGPUs
	}
	if w.Port == deploy.AutoPort {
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
