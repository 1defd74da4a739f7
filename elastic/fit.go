package elastic

import "slices"

// Fits reports whether free has the amounts that the request needs: at least one CPU, and whole
// cards. An invalid request fits nowhere. It is the [Scaler]'s own rule, as are [Request.FitsOn],
// [Resources.Without] and [Request.Equal], so a [Queue] that hands out work by them agrees with it.
func (r Request) Fits(free Resources) bool {
	return free.CPU >= max(r.CPU, 1) && len(free.GPUs) >= r.GPU && free.Memory >= r.Memory && free.Scratch >= r.Scratch &&
		r.malformed() == nil
}

// FitsOn reports whether a task with this request could begin now on a node with that load. Beyond
// the amounts, the node must have the request's labels, be on one of its hosts, and have been started
// with as much GPUMemory. An Exclusive request needs an exclusive node that is idle.
func (r Request) FitsOn(node Node, load Load) bool {
	return r.suits(&node, Request{}, load.Busy) && r.Fits(load.freeOf(node.Resources))
}

// Without is what is left once a task with that request has taken its share: as many CPUs as are
// free up to MaxCPU, and the first cards of the list. An Exclusive request leaves nothing, and no
// amount falls below zero. The result shares its list of cards with r.
func (r Resources) Without(req Request) Resources {
	if req.Exclusive {
		return Resources{}
	}
	return Resources{
		CPU:     max(r.CPU-max(req.CPU, req.MaxCPU, 1), 0),
		Memory:  max(r.Memory-max(req.Memory, 0), 0),
		Scratch: max(r.Scratch-max(req.Scratch, 0), 0),
		GPUs:    r.GPUs[min(max(req.GPU, 0), len(r.GPUs)):],
	}
}

// Equal reports whether a [Scaler] takes two requests for the same, so that they back off and are
// rejected together. Nil equals empty. Zero CPUs differ from one, as a Factory may have a default.
func (r Request) Equal(other Request) bool { return shapeOf(r) == shapeOf(other) }

// freeOf is what a node of that size has free.
func (l Load) freeOf(size Resources) Resources {
	if l.Busy {
		return l.Free
	}
	return size
}

// suits checks all but the amounts. What a node does not show is taken from what was asked for
// it, so a node always suits the request that it was created for.
func (r Request) suits(node *Node, asked Request, busy bool) bool {
	for key, value := range r.Labels {
		if node.Labels[key] != value && asked.Labels[key] != value {
			return false
		}
	}
	forbidden := func(host string) bool { return !slices.Contains(r.Hosts, host) }
	confined := len(asked.Hosts) > 0 && !slices.ContainsFunc(asked.Hosts, forbidden)
	if len(r.Hosts) > 0 && forbidden(node.Host) && !confined {
		return false
	}
	if r.Exclusive && (busy || (!asked.Exclusive && !node.Request.Exclusive)) {
		return false
	}
	return max(asked.GPUMemory, node.Request.GPUMemory) >= r.GPUMemory
}
