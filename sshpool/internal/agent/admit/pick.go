package admit

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/pool/pool/sshpool/internal/agent/record"
)

// Automatic ports lie below Linux's ephemeral range, where no outgoing connection takes
// one between the grant and the worker's bind.
const (
	firstPort = 20000
	portCount = 12000
)

// unchosenCPU stands in an offer for each CPU that the host has yet to choose.
const unchosenCPU = -1

// Hardware is what only the host itself knows.
type Hardware interface {
	// Cores lists the CPUs that may be pinned, grouped by physical core.
	Cores() [][]int
	// TryPort fails if a program could not listen on the port now.
	TryPort(port int) error
}

// grant takes an offer from the room, with its port and its CPUs chosen.
func (r *Room) grant(want record.Want, tenant record.Tenant, among int, hardware Hardware) (record.Grant, string) {
	grant, refusal := r.Offer(want, tenant, among)
	if refusal == "" && want.Port != 0 {
		grant.Port, refusal = r.pickPort(want.Port, hardware)
	}
	if refusal != "" {
		return record.Grant{}, refusal
	}
	if want.Pin {
		grant.Pinned = pickCPUs(hardware.Cores(), r.pinned, grant.CPU)
		grant.CPU = len(grant.Pinned)
	}
	if grant.CPU < max(want.CPU, 1) {
		return record.Grant{}, fmt.Sprintf("%d real CPUs are left to pin", grant.CPU)
	}
	r.Take(grant, tenant)
	return grant, ""
}

func (r *Room) pickPort(wanted int, hardware Hardware) (int, string) {
	if wanted != record.AnyPort {
		if err := hardware.TryPort(wanted); err != nil {
			return 0, fmt.Sprintf("port %d cannot be had: %v", wanted, err)
		}
		return wanted, ""
	}
	// A random port keeps apart the ledgers of one machine, which cannot see each other's grants.
	for range 200 {
		port := firstPort + rand.IntN(portCount)
		if !slices.Contains(r.ports, port) && hardware.TryPort(port) == nil {
			return port, ""
		}
	}
	return 0, "no port is free"
}

// pickCPUs chooses up to n CPUs that are not taken. Whole cores come first; an odd remainder
// goes to a core that is already split, so that other whole cores stay whole.
func pickCPUs(cores [][]int, taken []int, n int) []int {
	var picked []int
	var rest [][]int
	for _, core := range cores {
		free := slices.DeleteFunc(slices.Clone(core), func(cpu int) bool { return slices.Contains(taken, cpu) })
		if len(free) == len(core) && len(picked)+len(free) <= n {
			picked = append(picked, free...)
		} else {
			rest = append(rest, free)
		}
	}
	slices.SortStableFunc(rest, func(a, b []int) int { return cmp.Compare(len(a), len(b)) })
	picked = append(picked, slices.Concat(rest...)...)
	picked = picked[:min(n, len(picked))]
	slices.Sort(picked)
	return picked
}
