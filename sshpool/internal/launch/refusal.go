package launch

import (
	"fmt"
	"slices"
	"sync"

	"github.com/pool/pool/elastic"
	"github.com/pool/pool/sshpool/internal/fleet"
	"github.com/pool/pool/sshpool/internal/placement"
)

// refusal says why the start cannot be placed, and whether waiting in this process could help.
func (s *start) refusal() (worthWaiting bool, err error) {
	s.planning.Lock()
	hosts := s.placementHosts(s.inventory.Hosts)
	s.planning.Unlock()
	explanation := placement.Explain(hosts, s.demand)
	possible := placement.Possible(hosts, s.demand)
	working := func(h *fleet.Host) bool { return h.State().Connected && !s.history.of(h).broken() }
	switch {
	case !possible && s.reloaded && s.saidWaiting:
		// The config has changed under a start that waits, and may well change again.
		return true, s.impossible(hosts, explanation)
	case !possible:
		return false, s.impossible(hosts, explanation)
	case !slices.ContainsFunc(s.hosts, working):
		return len(s.history.workerFailures) == 0, &noHostError{explanation}
	}
	full := s.full(hosts, s.headlineAmong(hosts)+explanation)
	full.temporary = true
	return true, full
}

func (s *start) impossible(hosts []placement.Host, explanation string) error {
	if placement.PossibleOnceEnabled(hosts, s.demand) {
		// A host that the config disables is out for a while, as a drained one is, so this is no
		// "never". But it returns only with a new config, which may never come.
		return s.full(hosts, s.headline(false)+", unless more hosts are enabled"+explanation)
	}
	return Never(hosts, s.demand, s.Worker.Request)
}

func (s *start) headline(possible bool) string { return headline(s.demand, s.Worker.Request, possible) }

// headlineAmong does not say of a host that a mark has closed that it is full.
func (s *start) headlineAmong(hosts []placement.Host) string {
	marked := func(h placement.Host) bool {
		return s.demand.Candidate(h.Entry) && h.Snapshot != nil && h.Snapshot.Mark != nil
	}
	switch {
	case !slices.ContainsFunc(hosts, marked):
		return s.headline(true)
	case s.demand.Count == 1 && s.demand.CPU == 0 && s.demand.GPU == 0:
		return fmt.Sprintf("no host that is open to you has %v free", s.Worker.Request)
	}
	return s.headline(true) + ", on the hosts that are open to you"
}

// Never is the elastic.ErrUnsatisfiable of a demand that is not placement.Possible.
func Never(hosts []placement.Host, d *placement.Demand, request elastic.Request) error {
	uncapped, within := *d, ""
	uncapped.MaxGPUs = 0
	if placement.Possible(hosts, &uncapped) {
		within = fmt.Sprintf(", as policy.max_gpus is %d", d.MaxGPUs)
	}
	return &neverError{headline(d, request, false) + within + placement.Explain(hosts, d)}
}

func headline(d *placement.Demand, request elastic.Request, possible bool) string {
	many := fmt.Sprintf("%d nodes", d.Count)
	switch {
	case d.CPU > 0:
		many = fmt.Sprintf("%d more CPUs in nodes", d.CPU)
	case d.GPU > 0:
		many = fmt.Sprintf("%d more GPUs in nodes", d.GPU)
	case d.Count == 1 && possible:
		return fmt.Sprintf("no host has %v free", request)
	case d.Count == 1:
		return fmt.Sprintf("no host could ever offer %v", request)
	}
	if possible {
		return fmt.Sprintf("there is no room for %s, each with %v", many, request)
	}
	return fmt.Sprintf("the hosts could never hold %s, each with %v", many, request)
}

// neverError is an elastic.ErrUnsatisfiable.
type neverError struct{ text string }

func (e *neverError) Error() string { return e.text }

func (e *neverError) Unwrap() error { return elastic.ErrUnsatisfiable }

// noHostError is a start that no host refused: each failed in some other way.
type noHostError struct{ explanation string }

func (e *noHostError) Error() string { return "no host could be used" + e.explanation }

// fullError is an elastic.ErrNoCapacity that can tell which nodes were in the way.
type fullError struct {
	text    string
	demand  *placement.Demand
	preempt bool
	// temporary is set if waiting could help.
	temporary bool
	hosts     []placement.Host
	// claims is built on first use, as most refusals are only ever printed.
	claims func() map[elastic.NodeID]claimAt
}

// claimAt is a claim's token, and the indexes of the hosts that show it: a machine can have two names.
type claimAt struct {
	token string
	hosts []int
}

func (s *start) full(hosts []placement.Host, text string) *fullError {
	e := &fullError{text: text, demand: s.demand, preempt: !s.demand.Preemptible, hosts: hosts}
	for i, host := range s.inventory.Hosts {
		// A host that refused for lack of room may well take the start once nodes have left it.
		if s.history.of(host).obstacle == refused {
			hosts[i].Obstacle = ""
		}
	}
	e.claims = sync.OnceValue(func() map[elastic.NodeID]claimAt { return e.indexClaims(s.inventory.Hosts) })
	return e
}

func (e *fullError) Error() string { return e.text }

func (e *fullError) Unwrap() error { return elastic.ErrNoCapacity }

// Temporary lets the command suggest a wait.
func (e *fullError) Temporary() bool { return e.temporary }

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

func (e *fullError) indexClaims(inventory []*fleet.Host) map[elastic.NodeID]claimAt {
	tokens, shownBy := map[elastic.NodeID]string{}, map[string][]int{}
	for i, host := range e.hosts {
		if host.Snapshot == nil {
			continue
		}
		for _, node := range host.Snapshot.Claims {
			if node.Mine && node.Committed() {
				tokens[fleet.Node{Node: node, Host: inventory[i]}.ID()] = node.Token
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
