package elastictest

import (
	"slices"
	"strconv"
	"time"

	"github.com/pool/pool/elastic"
)

// Host is the capacity of one machine.
type Host struct {
	Name            string
	CPU             int
	Memory, Scratch elastic.Bytes
	// GPU is the number of cards, whose ids are "0", "1" and so on. They have any memory
	// that is asked for, and are never shared.
	GPU    int
	Labels map[string]string
}

// machine is a Host with what has happened to it.
type machine struct {
	Host
	down, draining bool
	downSince      time.Time
}

func (h Host) capacity() elastic.Resources {
	total := elastic.Resources{CPU: h.CPU, Memory: h.Memory, Scratch: h.Scratch}
	for id := range h.GPU {
		total.GPUs = append(total.GPUs, strconv.Itoa(id))
	}
	return total
}

// grant is what the host would give the request beside the given nodes.
func (h Host) grant(req elastic.Request, beside []*record) (elastic.Resources, bool) {
	free := h.capacity()
	for _, r := range beside {
		held := r.node.Resources
		free.CPU, free.Memory, free.Scratch = free.CPU-held.CPU, free.Memory-held.Memory, free.Scratch-held.Scratch
		free.GPUs = slices.DeleteFunc(free.GPUs, func(id string) bool { return slices.Contains(held.GPUs, id) })
	}
	least := max(req.CPU, 1)
	switch {
	case !h.matches(req) || free.CPU < least || free.Memory < req.Memory || free.Scratch < req.Scratch || len(free.GPUs) < req.GPU:
		return elastic.Resources{}, false
	case req.Exclusive:
		return free, len(beside) == 0
	}
	most := max(req.MaxCPU, least)
	if req.CPU == 0 && req.MaxCPU == 0 && req.GPU > 0 {
		most = max(h.CPU*req.GPU/h.GPU, 1)
	}
	return elastic.Resources{CPU: min(free.CPU, most), Memory: req.Memory, Scratch: req.Scratch, GPUs: slices.Clone(free.GPUs[:req.GPU])}, true
}

func (h Host) matches(req elastic.Request) bool {
	for key, value := range req.Labels {
		if has, ok := h.Labels[key]; !ok || has != value {
			return false
		}
	}
	return len(req.Hosts) == 0 || slices.Contains(req.Hosts, h.Name)
}
