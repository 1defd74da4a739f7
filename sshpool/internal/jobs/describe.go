package jobs

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/pool/pool/sshpool/internal/agent/admit"
	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/wire"
	"github.com/pool/pool/sshpool/internal/fleet"
	"github.com/pool/pool/sshpool/internal/placement"
)

// Summary is how a sweep stands.
type Summary struct {
	record.Sweep
	Account string
	Mine    bool
	Counts  record.Counts
	// Remaining is a guess at the time until its last job ends, or zero if there is none.
	Remaining time.Duration
	// Ended is zero while any job of the sweep waits or runs, or is unknown and has not been stopped.
	Ended time.Time
	// Reason says why none of its jobs runs, if some wait.
	Reason string
	// Barred names each host that gets no more of it, and why.
	Barred []string
	// NeedsBalancing is set if some of its jobs cannot start without a master.
	NeedsBalancing bool
}

// Foreign sums up the other accounts' sweeps.
func (l *Lab) Foreign() (all []Summary) {
	at, worked, seen := map[string]int{}, map[string]time.Duration{}, map[string]bool{}
	for _, host := range l.Hosts {
		for _, holding := range host.spool.Foreign {
			id := holding.Sweep.ID
			if !sensible(&holding.Sweep) || seen[holding.ID] || l.Sweep(id) != nil {
				continue
			}
			if _, begun := at[id]; !begun {
				at[id], all = len(all), append(all, Summary{Sweep: holding.Sweep, Account: holding.Account, Counts: record.Counts{Unknown: holding.Sweep.Size}})
			}
			seen[holding.ID] = true
			worked[id] += holding.Worked
			counts := all[at[id]].Counts
			for _, state := range []record.JobState{record.Done, record.Failed, record.Cancelled, record.Running, record.Waiting} {
				n := min(max(holding.Counts[state], 0), counts[Unknown])
				counts[state] += n
				counts[Unknown] -= n
			}
		}
	}
	for i := range all {
		all[i].Remaining = remaining(all[i].Counts, worked[all[i].ID], nil)
	}
	return all
}

// remaining supposes that the jobs left take as long as those done, and that as many run at once as do now.
func remaining(counts record.Counts, worked time.Duration, elapsed []time.Duration) time.Duration {
	if counts[record.Done] == 0 || counts[record.Running] == 0 {
		return 0
	}
	mean := worked / time.Duration(counts[record.Done])
	// A running job whose age is not known is taken to be half way.
	work := mean*time.Duration(counts[record.Waiting]) + mean/2*time.Duration(max(counts[record.Running]-len(elapsed), 0))
	for _, age := range elapsed {
		work += max(mean-age, 0)
	}
	return max(work/time.Duration(counts[record.Running]), time.Second)
}

// Study reads what it takes to say why the sweeps' jobs wait. What cannot be read only makes the reasons poorer.
func (w *Watch) Study(ctx context.Context, lab *Lab, sweeps ...*Sweep) {
	waiting := fleet.Where(sweeps, func(s *Sweep) bool { return s.Count(s.All())[record.Waiting] > 0 })
	fleet.Each(waiting, func(_ int, s *Sweep) error {
		_, err := w.order(ctx, s)
		return err
	})
	if slices.ContainsFunc(waiting, func(s *Sweep) bool { return s.Want.TakesCards() }) {
		fleet.Each(fleet.Where(lab.Hosts, func(h *Host) bool { return h.Snapshot != nil && !h.cardsRead }), func(_ int, h *Host) error {
			w.readCards(ctx, h.Host, wire.GPUGlance)
			h.Snapshot, h.cardsRead = h.State().Snapshot, true
			return nil
		})
	}
}

// Summarize describes the selected jobs of a sweep.
func (w *Watch) Summarize(lab *Lab, s Selection) Summary {
	summary := Summary{Sweep: s.Sweep.Sweep, Account: s.Account, Mine: true, Counts: s.counts()}
	var worked time.Duration
	var elapsed []time.Duration
	over := s.Count(s.All()).Unfinished() == 0 && s.givenUp()
	for _, holding := range s.Holdings {
		worked += holding.Worked
		if over && holding.Changed.After(summary.Ended) {
			summary.Ended = holding.Changed
		}
		if holding.Misfires.Bar() && summary.Counts.Unfinished() > 0 {
			summary.Barred = append(summary.Barred, holding.Host.Name()+" "+barred(holding))
		}
		for _, claim := range holding.Host.Snapshot.Claims {
			if claim.Attempt != nil && claim.Attempt.Sweep == s.ID && claim.Rank == 0 {
				elapsed = append(elapsed, max(time.Since(claim.Started), 0))
			}
		}
	}
	if summary.Counts.Unfinished() > 0 {
		summary.Remaining = remaining(s.Count(s.All()), worked, elapsed)
	}
	waiting := fleet.Where(s.within(s.Spans...), func(p Part) bool { return p.Shown() == record.Waiting })
	if len(waiting) > 0 && s.Count(s.All())[record.Running] == 0 && !waiting[0].Holding.Misfires.Bar() {
		summary.Reason = w.whyWaiting(lab, s.Sweep, &waiting[0])
	}
	summary.NeedsBalancing = stranded(lab, s) || (len(waiting) > 0 && w.idleHost(lab, s.Sweep))
	return summary
}

// idleHost reports whether a host has room for the sweep, and none of its jobs to fill that.
func (w *Watch) idleHost(lab *Lab, s *Sweep) bool {
	order := w.knownOrder(s.ID)
	return order != nil && !s.blocked() && !lab.overCap(s, order.demand, s.MaxGPUs) && slices.ContainsFunc(lab.Hosts, func(host *Host) bool {
		here := host.placement(s, order.demand, noClaim)
		return s.waitingOn(s.on(host)) == 0 && order.demand.Open(&here) && order.demand.Fill(&here, here.Room, 1) > 0
	})
}

func (w *Watch) sayIfStranded(ctx context.Context, lab *Lab, s Selection) {
	if stranded(lab, s) {
		w.fleet.Log.InfoContext(ctx, fmt.Sprintf("some jobs of %s go on only while they are balanced: keep pool wait %[1]s or pool balance running", s.ID))
	}
}

// stranded reports whether some of the jobs would not start, or not end, if their hosts were left to themselves.
func stranded(lab *Lab, s Selection) bool {
	if s.Gang() {
		return s.counts().Unfinished() > 0
	}
	return slices.ContainsFunc(s.within(s.Spans...), func(p Part) bool { return p.Shown() == record.Waiting && strandedOnHost(lab, s.Sweep, &p) })
}

func strandedOnHost(lab *Lab, s *Sweep, part *Part) bool {
	host := part.Holding.Host
	if part.State == record.Leaving || part.Holding.Misfires.Bar() || host.Snapshot.Mark != nil || host.lacksAllowance(s) {
		return true
	}
	if !part.Holding.Blocked() {
		return false
	}
	return slices.ContainsFunc(s.After, func(d record.Dependency) bool {
		parent := lab.Sweep(d.Sweep)
		return parent == nil || parent.Gang() || slices.ContainsFunc(parent.within(d.Span), func(p Part) bool { return p.Hidden || p.Holding.Host != host })
	})
}

func (w *Watch) whyWaiting(lab *Lab, s *Sweep, part *Part) string {
	host, order := part.Holding.Host, w.knownOrder(s.ID)
	switch {
	case part.State == record.Leaving:
		return "on its way to " + s.holding(part.Destination).Host.Name()
	case s.blocked():
		var names []string
		for _, dependency := range s.After {
			if lab.Sweep(dependency.Sweep) == nil {
				dependency.Name += ", which no host that answers has"
			}
			names = append(names, dependency.Name)
		}
		return "after " + strings.Join(names, " and ")
	case part.Holding.Misfires.Bar() && !s.Gang():
		return host.Name() + " gets no more of this sweep"
	case order == nil:
		return "for room"
	case s.Gang() && lab.overCap(s, order.demand, s.MaxGPUs):
		return fmt.Sprintf("policy.max_gpus is %d, and the account's other work leaves too few for a gang", s.MaxGPUs)
	case s.Gang():
		return whyGangWaits(lab, s, order.demand)
	}
	tenant := record.Tenant{UID: host.Snapshot.UID, Owner: s.Owner}
	if over := host.Snapshot.OverAllowance(tenant, order.demand.WantOn(host.Entry()), s.MaxGPUs); over != "" && host.Snapshot.Mark == nil {
		return host.Name() + ": " + over
	}
	// The reason is the one that the host's first job in line has.
	here := host.placement(s, order.demand, func(n record.Node) bool { return ownPlace(n) && n.Batch != s.ID })
	reason := order.demand.Reason(&here)
	if order.demand.Open(&here) && order.demand.Fill(&here, here.Room.Clone(), 1) > 0 {
		reason = "in line"
	} else if order.demand.Fill(&here, host.Snapshot.AtBest(), 1) == 0 && order.demand.Fill(&here, admit.Empty(host.Snapshot.Capacity), 1) > 0 {
		reason += "; it needs the room of your balancer, so stop that"
	}
	if part.Holding.keepsOtherOffer() {
		reason += "; the sweep goes by another entry for this host than your config's"
	}
	return host.Name() + ": " + reason
}

func whyGangWaits(lab *Lab, s *Sweep, demand *placement.Demand) string {
	hosts := lab.placement(s, demand, noClaim)
	if placement.Plan(hosts, demand) != nil {
		return "there is room, and only balancing starts a gang"
	}
	var reasons []string
	for i := range hosts {
		if demand.Candidate(hosts[i].Entry) {
			reasons = append(reasons, hosts[i].Site.Name+": "+demand.Reason(&hosts[i]))
		}
	}
	const most = 4
	if len(reasons) > most {
		reasons = append(reasons[:most], "…")
	}
	return fmt.Sprintf("for room for %d nodes; %s", s.Nodes, cmp.Or(strings.Join(reasons, "; "), "no host of this inventory takes them"))
}
