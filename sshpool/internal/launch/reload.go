package launch

import (
	"cmp"
	"context"
	"slices"

	"github.com/pool/pool/sshpool/internal/fleet"
	"github.com/pool/pool/sshpool/internal/placement"
)

// rules are what the config says of all starts. They are replaced whole, and never changed.
type rules struct {
	policy placement.Policy
	limits Limits
}

// SetRules is for the starts to come. One under way takes them up when the fleet next has a new inventory.
func (l *Launcher) SetRules(policy placement.Policy, limits Limits) {
	l.rules.Store(&rules{policy, limits})
}

// Limits are the current ones.
func (l *Launcher) Limits() Limits { return l.rules.Load().limits }

func (s *start) outdated() bool { return s.inventory != s.Fleet.Inventory() }

// catchUp takes up a new inventory and new rules. The start keeps its places on the hosts that are still in the running.
func (s *start) catchUp(ctx context.Context) error {
	if !s.outdated() {
		return nil
	}
	s.inventory, s.reloaded = s.Fleet.Inventory(), true
	s.limits = s.Limits()
	now := s.DemandOf(s.Worker)
	s.demand.Policy, s.demand.MaxGPUs = now.Policy, now.MaxGPUs
	hosts := candidates(s.inventory, s.demand)

	var kept, left []placement.Places
	for _, p := range s.line.places {
		if at := slices.Index(hosts, s.hosts[p.Host]); at >= 0 {
			p.Host = at
			kept = append(kept, p)
		} else {
			left = append(left, placement.Places{Host: p.Host})
		}
	}
	s.putPlaces(ctx, left, 0)
	if len(left) > 0 && s.demand.Count != 1 {
		// Several nodes stand where they could all start together, which must be worked out anew.
		s.line.places = fleet.Where(s.line.places, func(p placement.Places) bool { return slices.Contains(hosts, s.hosts[p.Host]) })
		s.leaveLine(ctx)
		kept = nil
	}
	s.hosts, s.line.places = hosts, kept
	return s.checkLimits()
}

func (s *start) checkLimits() error {
	return cmp.Or(s.limits.CheckTime(s.Worker), CheckGPUs(s.demand))
}

// claimHosts comes before an attempt's first call, once its hosts are kept from departing.
func (a *attempt) claimHosts(ctx context.Context) error {
	return a.each(func(p *part) error {
		if entry := p.host.Entry(); entry.Disabled {
			return &retryError{p.host.Name() + " is disabled " + entry.WhyDisabled()}
		}
		err := a.Holder.Outrank(ctx, p.host)
		return cmp.Or(a.Holder.Err(), a.hostFailed(ctx, p.host, err))
	})
}
