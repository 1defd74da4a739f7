package jobs

import (
	"slices"

	"github.com/pool/pool/sshpool/internal/agent/admit"
	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/wire"
	"github.com/pool/pool/sshpool/internal/fleet"
	"github.com/pool/pool/sshpool/internal/placement"
)

// Lab is the hosts and their sweeps at about one moment. It does not follow them.
type Lab struct {
	// Hosts has each account on a machine once, under the first of its names that answers.
	Hosts []*Host
	// Sweeps are the account's own, oldest first.
	Sweeps []*Sweep
	// cleaned has the ids of the sweeps that some host has cleaned, and retired what the others still have of those.
	cleaned map[string]bool
	retired []*Holding
}

// Host is one host in a Lab.
type Host struct {
	*fleet.Host
	// Snapshot is nil unless the host answers.
	Snapshot *wire.Snapshot
	spool    wire.SweepsReply
	// err says why the host, or some of its spool, is missing. It is nil for one that is unheard.
	err error
	// unheard is set until the first call has been answered or has failed. awaited is also set for a while after a failure.
	unheard, awaited bool
	// cardsRead is set once the host has read its GPUs for this master.
	cardsRead bool
	// hadJobs is set if some were unfinished when it last answered.
	hadJobs bool
	// outdated has the ids of the holdings that this master is about to give its entry.
	outdated map[string]bool
}

func newLab(hosts []*Host) *Lab {
	lab := &Lab{Hosts: hosts, cleaned: map[string]bool{}}
	for _, host := range hosts {
		for _, id := range host.spool.Retired {
			lab.cleaned[id] = true
		}
	}
	byID := map[string]*Sweep{}
	for _, host := range hosts {
		for _, report := range host.spool.Holdings {
			holding, id := &Holding{Holding: report, Host: host}, report.Sweep.ID
			switch {
			case !sensible(&report.Sweep):
				continue
			case lab.cleaned[id] && report.Counts[record.Waiting]+report.Counts[record.Running] == 0:
				lab.retired = append(lab.retired, holding)
				continue
			case byID[id] == nil:
				byID[id] = &Sweep{Sweep: report.Sweep, Account: report.Account}
				lab.Sweeps = append(lab.Sweeps, byID[id])
			}
			byID[id].Holdings = append(byID[id].Holdings, holding)
		}
	}
	slices.SortFunc(lab.Sweeps, func(a, b *Sweep) int { return a.Compare(&b.Sweep) })
	for _, sweep := range lab.Sweeps {
		sweep.merge()
	}
	return lab
}

// sensible bounds what a host, or another account on it, can make a master do.
func sensible(s *record.Sweep) bool {
	return record.ValidSweepID(s.ID) && s.Size > 0 && s.Size <= record.MaxJobs && s.Nodes > 0 && s.Nodes <= placement.MaxNodes
}

// Sweep returns nil for one that no answering host has.
func (l *Lab) Sweep(id string) *Sweep {
	if at := slices.IndexFunc(l.Sweeps, func(s *Sweep) bool { return s.ID == id }); at >= 0 {
		return l.Sweeps[at]
	}
	return nil
}

// Cleaned reports whether some host has cleaned the sweep.
func (l *Lab) Cleaned(id string) bool { return l.cleaned[id] }

// heard reports whether every host has answered or failed.
func (l *Lab) heard() bool {
	return !slices.ContainsFunc(l.Hosts, func(h *Host) bool { return h.unheard })
}

// complete reports whether every host has told all that it has.
func (l *Lab) complete() bool { return l.heard() && l.Partial() == nil }

// Partial names the hosts that have failed in an *elastic.PartialError, or returns nil.
func (l *Lab) Partial() error {
	var survey fleet.Survey
	for _, host := range l.Hosts {
		survey = append(survey, fleet.View{Host: host.Host, Err: host.err})
	}
	return survey.Partial()
}

// Unreachable names the hosts that have failed, or have yet to answer.
func (l *Lab) Unreachable() []string {
	names := []string{}
	for _, host := range l.Hosts {
		if host.err != nil || host.unheard {
			names = append(names, host.Name())
		}
	}
	return names
}

// placement is the host for a sweep's demand, with the room that a request from its place in line
// would see if some claims were gone. The sweep is nil for one that is not submitted yet.
func (h *Host) placement(sweep *Sweep, demand *placement.Demand, gone func(record.Node) bool) placement.Host {
	p := placement.Host{Entry: h.Entry(), Snapshot: h.Snapshot}
	if h.Snapshot == nil {
		if h.err != nil {
			p.Obstacle = "unreachable: " + causeOf(h.err)
		}
		return p
	}
	asker := admit.Asker{Preemptible: demand.Preemptible, Job: true}
	p.Obstacle = h.Snapshot.Unwritable
	if sweep != nil {
		asker.Place = sweep.ID
		holding := sweep.on(h)
		if holding != nil && holding.Misfires.Bar() {
			p.Obstacle = barred(holding)
		}
		if holding != nil && holding.keepsOtherOffer() {
			p = cutTo(holding.Offer, p)
		}
	}
	p.Room = p.Snapshot.Without(gone).Available(asker)
	return p
}

func (l *Lab) placement(sweep *Sweep, demand *placement.Demand, gone func(record.Node) bool) []placement.Host {
	hosts := make([]placement.Host, len(l.Hosts))
	for i, host := range l.Hosts {
		hosts[i] = host.placement(sweep, demand, gone)
	}
	return hosts
}

func noClaim(record.Node) bool { return false }

func everyClaim(record.Node) bool { return true }

// needsCards reports whether it turns on the hosts' GPUs where a demand fits.
func needsCards(demand *placement.Demand) bool {
	return demand.Want.TakesCards() || demand.Labels[placement.ModelLabel] != ""
}

// cardsAwaited reports whether a host that may take the demand has yet to read the GPUs that it needs.
func (l *Lab) cardsAwaited(demand *placement.Demand) bool {
	return needsCards(demand) && slices.ContainsFunc(l.Hosts, func(h *Host) bool { return h.Snapshot != nil && demand.Candidate(h.Entry()) && !h.cardsRead })
}
