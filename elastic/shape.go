package elastic

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
)

// shape is a Request in a form that can key a map.
type shape struct {
	cpu, maxCPU, gpu, gpuShare int
	memory, scratch, gpuMemory Bytes
	exclusive                  bool
	// where spells out the labels and hosts.
	where string
}

func shapeOf(r Request) shape {
	s := shape{r.CPU, r.MaxCPU, r.GPU, r.GPUShare, r.Memory, r.Scratch, r.GPUMemory, r.Exclusive, ""}
	if len(r.Labels) > 0 || len(r.Hosts) > 0 {
		s.where = fmt.Sprintf("%q %q", r.Labels, r.Hosts)
	}
	return s
}

// atLeast reports whether s fits nowhere that other does not. An amount of zero is comparable with
// no other, as a Factory may put any default in its place.
func (s shape) atLeast(other shape) bool {
	return noLess(s.cpu, other.cpu) && noLess(s.gpu, other.gpu) && noLess(s.memory, other.memory) &&
		noLess(s.scratch, other.scratch) && noLess(s.gpuMemory, other.gpuMemory) &&
		s.maxCPU == other.maxCPU && s.gpuShare == other.gpuShare && s.exclusive == other.exclusive && s.where == other.where
}

func noLess[T int | Bytes](a, b T) bool { return a == b || (b > 0 && a > b) }

// batch is equal requests. A queue of a million tasks has few.
type batch struct {
	Request
	shape shape
	count int
}

// largestFirst orders by what is scarcest, and totally, so that the order of a queue changes no plan.
func largestFirst(requests []Request) []batch {
	var batches []batch
	index := map[shape]int{}
	for _, req := range requests {
		s := shapeOf(req)
		if _, seen := index[s]; !seen {
			index[s], batches = len(batches), append(batches, batch{Request: req, shape: s})
		}
		batches[index[s]].count++
	}
	slices.SortFunc(batches, func(x, y batch) int {
		a, b := y.shape, x.shape
		return cmp.Or(
			compareBool(a.exclusive, b.exclusive), cmp.Compare(a.gpu, b.gpu), cmp.Compare(a.gpuMemory, b.gpuMemory),
			cmp.Compare(a.cpu, b.cpu), cmp.Compare(a.memory, b.memory), cmp.Compare(a.scratch, b.scratch),
			cmp.Compare(a.maxCPU, b.maxCPU), cmp.Compare(a.gpuShare, b.gpuShare), cmp.Compare(a.where, b.where),
		)
	})
	return batches
}

func compareBool(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return 1
	}
	return -1
}

// grownTo is what a node for the request asks of the Factory. The request's own labels and
// hosts win, as the node is no use to it elsewhere.
func (r Request) grownTo(size Request) Request {
	if r.Validate() != nil {
		// Growing must not hide the fault from the Factory.
		return r
	}
	r.CPU, r.MaxCPU = max(r.CPU, size.CPU), max(r.MaxCPU, size.MaxCPU)
	if r.MaxCPU < r.CPU {
		r.MaxCPU = 0
	}
	r.Memory, r.Scratch, r.GPU = max(r.Memory, size.Memory), max(r.Scratch, size.Scratch), max(r.GPU, size.GPU)
	r.GPUMemory, r.GPUShare, r.Exclusive = max(r.GPUMemory, size.GPUMemory), cmp.Or(r.GPUShare, size.GPUShare), r.Exclusive || size.Exclusive
	if len(r.Hosts) == 0 {
		r.Hosts = size.Hosts
	}
	own := r.Labels
	if len(size.Labels) > 0 {
		r.Labels = maps.Clone(size.Labels)
		maps.Copy(r.Labels, own)
	}
	return r
}
