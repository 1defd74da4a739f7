package web

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/pool/pool/cmd/pool/internal/render"
	"github.com/pool/pool/elastic"
	"github.com/pool/pool/sshpool"
)

// overview is what the page shows.
type overview struct {
	Taken    time.Time
	Interval time.Duration
	Hosts    []sshpool.HostStatus
	// Machines and Up count hosts. Total is of those that answered, and Free of those that are up.
	Machines, Up int
	Total, Free  amount
	Owners       []holding
}

// amount is resources added up across hosts, where a GPU's id means nothing.
type amount struct {
	CPU, GPU int
	Memory   elastic.Bytes
}

func (a *amount) add(r elastic.Resources) {
	a.CPU += r.CPU
	a.GPU += len(r.GPUs)
	a.Memory += r.Memory
}

// holding is what one owner's nodes hold.
type holding struct {
	amount
	Owner         string
	Nodes, Queued int
}

func newOverview(status sshpool.Status, taken time.Time, interval time.Duration) overview {
	hosts := machines(status)
	o := overview{Taken: taken, Interval: interval, Hosts: status.Hosts, Machines: len(hosts), Owners: holdings(hosts)}
	for _, host := range hosts {
		if host.State != sshpool.HostUnreachable {
			o.Total.add(host.Total)
		}
		if host.State == sshpool.HostUp {
			o.Up++
			o.Free.add(host.Free)
		}
	}
	return o
}

// machines leaves out the second names of a machine, which would count it twice.
func machines(status sshpool.Status) []sshpool.HostStatus {
	return slices.DeleteFunc(slices.Clone(status.Hosts), func(host sshpool.HostStatus) bool { return host.SameAs != "" })
}

// holdings lists the owners, those who hold most first.
func holdings(hosts []sshpool.HostStatus) []holding {
	byOwner := map[string]holding{}
	for _, host := range hosts {
		// An owner's nodes may share a card.
		counted := map[[2]string]bool{}
		for _, node := range host.Nodes {
			h := byOwner[node.Owner]
			h.Owner = node.Owner
			if node.State == elastic.Queued {
				h.Queued++
			} else {
				h.Nodes++
				h.add(elastic.Resources{CPU: node.Resources.CPU, Memory: node.Resources.Memory})
				for _, id := range node.Resources.GPUs {
					if card := [2]string{node.Owner, id}; !counted[card] {
						counted[card] = true
						h.GPU++
					}
				}
			}
			byOwner[node.Owner] = h
		}
	}
	return slices.SortedFunc(maps.Values(byOwner), func(a, b holding) int {
		return cmp.Or(cmp.Compare(b.GPU, a.GPU), cmp.Compare(b.CPU, a.CPU), cmp.Compare(a.Owner, b.Owner))
	})
}

// bar is a part of a whole, drawn and in words.
type bar struct {
	Name, Words string
	Part, Whole float64
}

func sizeBar(name string, part, whole elastic.Bytes) bar {
	return bar{name, fmt.Sprintf("%s of %s", part, whole), float64(part), float64(whole)}
}

// claimedBars and usedBars are for a host that answered.
func claimedBars(host sshpool.HostStatus) []bar {
	unclaimed := render.Unclaimed(host)
	cpus := host.Total.CPU - unclaimed.CPU
	return []bar{
		{"CPUs", fmt.Sprintf("%d of %d", cpus, host.Total.CPU), float64(cpus), float64(host.Total.CPU)},
		sizeBar("Memory", host.Total.Memory-unclaimed.Memory, host.Total.Memory),
		sizeBar("Scratch", host.Total.Scratch-unclaimed.Scratch, host.Total.Scratch),
	}
}

func usedBars(host sshpool.HostStatus) []bar {
	return []bar{
		{"Load", strconv.FormatFloat(host.Use.Load, 'f', 1, 64), host.Use.Load, float64(host.Total.CPU)},
		sizeBar("Memory", host.Use.MemoryUsed, host.Use.MemorySize),
		sizeBar("Disk", host.Use.DiskUsed, host.Use.DiskSize),
	}
}

// holder says who has a card.
func holder(host sshpool.HostStatus, gpu sshpool.GPU) string {
	var owners []string
	for _, node := range host.Nodes {
		if slices.Contains(gpu.Nodes, node.ID) && !slices.Contains(owners, node.Owner) {
			owners = append(owners, node.Owner)
		}
	}
	if gpu.Outsider != "" {
		owners = append(owners, gpu.Outsider+" (outside the pool)")
	}
	return cmp.Or(strings.Join(owners, ", "), string(gpu.State))
}

// reading is what a card's driver reports, or why it does not.
func reading(gpu sshpool.GPU) string {
	var parts []string
	if gpu.Utilization != nil {
		parts = append(parts, fmt.Sprintf("%d%% busy", *gpu.Utilization))
	}
	if gpu.MemorySize != nil && gpu.MemoryUsed != nil {
		parts = append(parts, fmt.Sprintf("%s of %s", *gpu.MemoryUsed, *gpu.MemorySize))
	}
	if gpu.Reason != "" {
		parts = append(parts, gpu.Reason)
	}
	return strings.Join(parts, ", ")
}
