package fleet

import (
	"slices"
	"time"
)

const (
	// mostFormer bounds what a pool remembers whose hosts come and go under ever new names.
	mostFormer = 1000
	// formerRest is how long a former host that has failed is not asked for the jobs that ended there.
	formerRest = 10 * time.Minute
)

// Inventory is the fleet's hosts between two changes. It is replaced whole, and never changed.
type Inventory struct {
	// Hosts are those of the config, in its order, and then the removed ones that still have work.
	Hosts []*Host

	byName map[string]*Host
	// former has the hosts that are gone, the latest first.
	former   []*Host
	replaced chan struct{}
}

// Replaced is closed once the fleet has another inventory.
func (i *Inventory) Replaced() <-chan struct{} { return i.replaced }

// WithSweeps is Hosts, and then the former hosts on which jobs may have ended. Without those, the jobs would be unknown.
func (i *Inventory) WithSweeps() []*Host {
	return slices.Concat(i.Hosts, Where(i.former, func(h *Host) bool {
		state := h.State()
		return h.hasSweeps.Load() && (!state.Down() || time.Since(state.FailedAt) > formerRest)
	}))
}

// Inventory is the current one.
func (f *Fleet) Inventory() *Inventory { return f.inventory.Load() }

// Hosts are the current ones. Two calls may differ. The list must not be changed.
func (f *Fleet) Hosts() []*Host { return f.Inventory().Hosts }

// Host returns nil for a name that is not in the inventory.
func (f *Fleet) Host(name string) *Host { return f.Inventory().byName[name] }

// Former finds a host that is gone, or returns nil. The ids of its nodes still lead to their records.
func (f *Fleet) Former(name string) *Host {
	for _, host := range f.Inventory().former {
		if host.Name() == name {
			return host
		}
	}
	return nil
}

// publish needs the lock.
func (f *Fleet) publish(hosts, former []*Host) {
	next := &Inventory{
		Hosts:    hosts,
		byName:   make(map[string]*Host, len(hosts)),
		former:   former[:min(len(former), mostFormer)],
		replaced: make(chan struct{}),
	}
	for _, host := range hosts {
		next.byName[host.Name()] = host
	}
	if before := f.inventory.Swap(next); before != nil {
		close(before.replaced)
	}
	f.Events.Announce()
}
