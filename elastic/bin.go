package elastic

import (
	"cmp"
	"slices"
)

// bin is a member's room, as one plan fills it.
type bin struct {
	*member
	cpu, gpu        int
	memory, scratch Bytes
	// used is set once the member has work, or is meant for some.
	used bool
}

// binOf counts a node that has not joined as empty: it is on its way.
func binOf(m *member) *bin {
	free, busy := m.Resources, m.joined && m.load.Busy
	if busy {
		free = m.load.Free
	}
	return &bin{member: m, cpu: free.CPU, gpu: len(free.GPUs), memory: free.Memory, scratch: free.Scratch, used: busy}
}

// preferred puts work on nodes that are in use, so that the others can go.
func preferred(a, b *bin) int {
	return cmp.Or(
		compareBool(a.State == Unknown, b.State == Unknown), compareBool(b.joined, a.joined), compareBool(b.used, a.used),
		b.busyAt.Compare(a.busyAt), cmp.Compare(a.seq, b.seq),
	)
}

// take packs up to n such requests, and returns how many are left.
func (b *bin) take(req Request, n int) int {
	if !b.available(req) || !b.suits(req) {
		return n
	}
	least := max(req.CPU, 1)
	for ; n > 0 && b.cpu >= least && b.gpu >= req.GPU && b.memory >= req.Memory && b.scratch >= req.Scratch; n-- {
		b.cpu -= min(b.cpu, max(least, req.MaxCPU))
		b.gpu, b.memory, b.scratch, b.used = b.gpu-max(req.GPU, 0), b.memory-max(req.Memory, 0), b.scratch-max(req.Scratch, 0), true
		if req.Exclusive {
			b.cpu = 0
		}
	}
	return n
}

// available is false for a node that the request may wait for in vain: one on a silent host, or a
// start for another request that is likely to fail again.
func (b *bin) available(req Request) bool {
	doubtful := b.ID == "" && b.order != nil && b.order.probe && shapeOf(b.order.reason) != shapeOf(req)
	return b.State != Unknown && !doubtful
}

// suits checks all but the amounts. What a node does not show is taken from what was asked for
// it, so a node always suits the request that it was created for.
func (b *bin) suits(req Request) bool {
	var asked Request
	if b.order != nil {
		asked = b.order.ask
	}
	for key, value := range req.Labels {
		if b.Labels[key] != value && asked.Labels[key] != value {
			return false
		}
	}
	allowed := func(host string) bool { return slices.Contains(req.Hosts, host) }
	confined := len(asked.Hosts) > 0 && !slices.ContainsFunc(asked.Hosts, func(host string) bool { return !allowed(host) })
	return (len(req.Hosts) == 0 || allowed(b.Host) || confined) && asked.GPUMemory >= req.GPUMemory &&
		(!req.Exclusive || (asked.Exclusive && !b.used))
}
