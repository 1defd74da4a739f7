package fleet

import (
	"slices"
	"sync"

	"github.com/pool/pool/elastic"
	"github.com/pool/pool/sshpool/internal/placement"
)

// refusal says why the job cannot be placed, and whether waiting in this process could help.
func (s *start) refusal() (worthWaiting bool, err error) {
	s.fleet.planning.Lock()
	hosts := s.picture(s.fleet.Hosts)
	s.fleet.planning.Unlock()
	explanation := placement.Explain(hosts, s.demand)
	possible := placement.Possible(hosts, s.demand)
	working := func(h *Host) bool { return h.State().Connected && !s.passedOver[h].broken }
	switch {
	case !possible && placement.PossibleOnceEnabled(hosts, s.demand):
		// A host that the config disables is out for a while, as a drained one is, so this is no
		// "never". But it returns only with a new config, which this Pool will not see.
		return false, s.full(hosts, s.job.describe(false)+", unless more hosts are enabled"+explanation)
	case !possible:
		return false, errorOf(elastic.ErrUnsatisfiable, "%s%s", s.job.describe(false), explanation)
	case !slices.ContainsFunc(s.hosts, working):
		return len(s.failures) == 0, &noHostError{explanation}
	}
	return true, s.full(hosts, s.job.describe(true)+explanation)
}

// fullError is an elastic.ErrNoCapacity that can tell which nodes were in the way.
type fullError struct {
	text    string
	demand  *placement.Demand
	preempt bool
	hosts   []placement.Host
	// claims is built on first use, as most refusals are only ever printed.
	claims func() map[elastic.NodeID]claimAt
}

// claimAt is a claim's token, and the indexes of the hosts that show it: a machine can have two names.
type claimAt struct {
	token string
	hosts []int
}

func (s *start) full(hosts []placement.Host, text string) *fullError {
	e := &fullError{text: text, demand: s.demand, preempt: !s.job.Worker.Preemptible, hosts: hosts}
	for i, host := range s.fleet.Hosts {
		// A host that refused for lack of room may well take the job once nodes have left it.
		if why, refused := s.passedOver[host]; refused && !why.broken {
			hosts[i].Obstacle = ""
		}
	}
	e.claims = sync.OnceValue(func() map[elastic.NodeID]claimAt { return e.indexClaims(s.fleet.Hosts) })
	return e
}

func (e *fullError) Error() string { return e.text }

func (e *fullError) Unwrap() error { return elastic.ErrNoCapacity }

// FitsWithout is the optional method that elastic.Factory describes.
func (e *fullError) FitsWithout(nodes []elastic.NodeID) bool {
	var tokens []string
	var hosts []int
	for _, id := range nodes {
		if claim, known := e.claims()[id]; known {
			tokens, hosts = append(tokens, claim.token), claim.hosts
		}
	}
	return slices.ContainsFunc(hosts, func(i int) bool { return placement.FitsWithout(e.hosts[i], e.demand, tokens, e.preempt) })
}

func (e *fullError) indexClaims(inventory []*Host) map[elastic.NodeID]claimAt {
	tokens, shownBy := map[elastic.NodeID]string{}, map[string][]int{}
	for i, host := range e.hosts {
		if host.Snapshot == nil {
			continue
		}
		for _, node := range host.Snapshot.Claims {
			if node.Mine && node.Committed() {
				tokens[Node{Node: node, Host: inventory[i]}.ID()] = node.Token
				shownBy[node.Token] = append(shownBy[node.Token], i)
			}
		}
	}
	claims := map[elastic.NodeID]claimAt{}
	for id, token := range tokens {
		claims[id] = claimAt{token: token, hosts: shownBy[token]}
	}
	return claims
}
