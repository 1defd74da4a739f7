package jobs

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/wire"
	"github.com/pool/pool/sshpool/internal/placement"
)

func offerOf(entry *placement.Entry) record.Offer {
	return record.Offer{
		CPU:        entry.Site.CPU,
		Memory:     entry.Site.Memory,
		Scratch:    entry.Site.Scratch,
		GPUs:       entry.Site.GPUs,
		DetectGPUs: entry.Site.DetectGPUs,
		GPUIgnore:  entry.Site.GPUIgnore,
		Exclusive:  entry.Exclusive,
	}
}

// offering decides which of a host's holdings a Watch gives its own entry for that host. It gives each entry
// once, to the holdings that are there when it takes that entry up, and never answers another master's change.
// So masters whose configs differ do not undo each other without end: the last to begin, or to be reloaded, holds.
type offering struct {
	current record.Offer
	// former are the offers that the Watch has had. An install that was under way may still bring one.
	former []record.Offer
	// replaces has, for each holding that has been seen, the generation of the offer that is to be replaced, or
	// nil if none is. The map is nil until the host has answered.
	replaces map[string]*int64
}

// review takes note of the entry and the holdings as they now are.
func (o *offering) review(offer record.Offer, holdings []record.Holding) {
	first := o.replaces == nil
	edited := !first && !offer.Same(o.current)
	if edited {
		o.former = append(o.former, o.current)
	}
	if first || edited {
		o.current, o.replaces = offer, map[string]*int64{}
	}
	// A master with no config file knows only the host's name, and must not lift the limits that a file has set.
	nameOnly := offer.Same(record.Offer{DetectGPUs: true})
	for i := range holdings {
		holding := &holdings[i]
		if _, seen := o.replaces[holding.ID]; seen {
			continue
		}
		o.replaces[holding.ID] = nil
		if edited || (first && !nameOnly) || slices.ContainsFunc(o.former, holding.Offer.Same) {
			o.replace(holding)
		}
	}
}

// replace passes over a gang, which each master starts by its own inventory.
func (o *offering) replace(holding *record.Holding) {
	if !holding.Sweep.Gang() && !holding.Offer.Same(o.current) {
		o.replaces[holding.ID] = new(holding.Offer.Generation)
	}
}

// next is the offer to give a holding, or nil.
func (o *offering) next(holding *record.Holding) *record.Offer {
	replaced := o.replaces[holding.ID]
	if replaced == nil || *replaced != holding.Offer.Generation {
		return nil
	}
	offer := o.current
	offer.Generation = *replaced + 1
	return &offer
}

// outdated has the ids of the holdings that are to be given an offer.
func (o *offering) outdated(holdings []record.Holding) map[string]bool {
	ids := map[string]bool{}
	for i := range holdings {
		if o.next(&holdings[i]) != nil {
			ids[holdings[i].ID] = true
		}
	}
	return ids
}

// beginOffering is for the commands that start or move jobs. The others leave the holdings' offers alone.
func (w *Watch) beginOffering() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.offers = true
}

// offerFor is what the next edit of a holding is to give it, or nil.
func (w *Watch) offerFor(h *Holding) *record.Offer {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.offers {
		return nil
	}
	return w.hosts[h.Host.Host].offering.next(&h.Holding)
}

// noteOffered has an offer given anew if the entry changed while that was on its way.
func (w *Watch) noteOffered(host *Host, offer record.Offer, edited record.Holding) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if edited.Offer.Same(offer) {
		w.hosts[host.Host].offering.replace(&edited)
	}
}

// renewOffer gives a holding this master's entry for its host.
type renewOffer struct{ holding *Holding }

func (s renewOffer) key() (string, time.Duration) {
	return fmt.Sprint("offer ", s.holding.ID, " ", s.holding.Offer.Generation), shortRest
}

func (s renewOffer) do(ctx context.Context, w *Watch) error {
	_, err := w.edit(ctx, s.holding, wire.EditArgs{})
	return err
}

// renewOffers takes in all sweeps, whatever the scope of the plan, as they share the host.
func (p *planner) renewOffers() {
	for _, sweep := range p.lab.Sweeps {
		for _, holding := range sweep.Holdings {
			if holding.outdated() && sweep.Count(sweep.All()).Unfinished() > 0 {
				p.add(renewOffer{holding})
			}
		}
	}
}

// outdated reports whether this master is about to replace the holding's offer.
func (h *Holding) outdated() bool { return h.Host.outdated[h.ID] }

// keepsOtherOffer reports whether the holding's jobs go by an entry that is not this master's, and will go on to.
func (h *Holding) keepsOtherOffer() bool {
	return h.Offer.Generation > 0 && !h.Sweep.Gang() && !h.outdated() && !h.Offer.Same(offerOf(h.Host.Entry()))
}

// cutTo is a host with no more than an offer declares, so that no job is planned for room that it cannot have.
func cutTo(offer record.Offer, host placement.Host) placement.Host {
	entry, shot := *host.Entry, *host.Snapshot
	if offer.CPU > 0 && offer.CPU < shot.Capacity.CPU {
		entry.Site.CPU, shot.Capacity.CPU = offer.CPU, offer.CPU
	}
	if offer.Memory > 0 && offer.Memory < shot.Capacity.Memory {
		entry.Site.Memory, shot.Capacity.Memory = offer.Memory, offer.Memory
	}
	if offer.Scratch > 0 && offer.Scratch < shot.Capacity.Scratch {
		entry.Site.Scratch, shot.Capacity.Scratch = offer.Scratch, offer.Scratch
	}
	if !offer.DetectGPUs && len(offer.GPUs) < len(shot.Capacity.Cards) {
		entry.Site.GPUs, entry.Site.DetectGPUs = offer.GPUs, false
	}
	entry.Exclusive = entry.Exclusive || offer.Exclusive
	host.Entry, host.Snapshot = &entry, &shot
	return host
}
