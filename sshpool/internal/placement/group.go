package placement

import (
	"cmp"
	"slices"

	"github.com/pool/pool/sshpool/internal/agent/record"
)

// Size is a group's size in nodes, CPUs or GPUs. As a target, at most one is set.
type Size struct{ Nodes, CPU, GPU int }

func (s Size) plus(n *record.Node, sign int) Size {
	cpu, gpu := n.Grant.CPU, len(n.Grant.GPUs)
	if n.Phase == record.Queued {
		cpu, gpu = max(n.Want.CPU, 1), n.Want.GPU
	}
	return Size{s.Nodes + sign, s.CPU + sign*cpu, s.GPU + sign*gpu}
}

func (s Size) covers(target Size) bool {
	return s.Nodes >= target.Nodes && s.CPU >= target.CPU && s.GPU >= target.GPU
}

// Resize says what a group lacks, or else which members (by index) it can do without.
// Those with no ordinal or a doubled one go first, and then the highest.
func Resize(members []record.Node, target Size) (lack Size, surplus []int) {
	var size Size
	order, first := make([]int, len(members)), map[int]int{}
	for i := range members {
		size = size.plus(&members[i], 1)
		order[i] = i
		if old, seen := first[members[i].Ordinal]; !seen || members[i].Token < members[old].Token {
			first[members[i].Ordinal] = i
		}
	}
	if !size.covers(target) {
		return Size{max(target.Nodes-size.Nodes, 0), max(target.CPU-size.CPU, 0), max(target.GPU-size.GPU, 0)}, nil
	}
	ownsOrdinal := func(i int) int {
		ordinal := members[i].Ordinal
		if ordinal != record.NoOrdinal && first[ordinal] == i {
			return 1
		}
		return 0
	}
	// The order depends on nothing but the members, so two masters pick the same ones.
	slices.SortFunc(order, func(a, b int) int {
		return cmp.Or(
			ownsOrdinal(a)-ownsOrdinal(b),
			members[b].Ordinal-members[a].Ordinal,
			members[b].Started.Compare(members[a].Started),
			cmp.Compare(members[a].Token, members[b].Token),
		)
	})
	for _, i := range order {
		size = size.plus(&members[i], -1)
		if !size.covers(target) {
			break
		}
		surplus = append(surplus, i)
	}
	return Size{}, surplus
}

// FreeOrdinals returns the lowest n from the first on that no claim has.
func FreeOrdinals(claims []record.Node, first, n int) []int {
	taken := map[int]bool{}
	for i := range claims {
		taken[claims[i].Ordinal] = true
	}
	var free []int
	for ordinal := first; len(free) < n; ordinal++ {
		if !taken[ordinal] {
			free = append(free, ordinal)
		}
	}
	return free
}
