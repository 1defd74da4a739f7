package elastictest

import (
	"fmt"
	"slices"

	"github.com/pool/pool/elastic"
)

// fullError is an ErrNoCapacity that remembers the lab as it was.
type fullError struct {
	req elastic.Request
	// hosts are those that take new nodes, and nodes is what was on each.
	hosts []Host
	nodes [][]*record
}

// refuse says why no host has taken the request.
func (l *Lab) refuse(req elastic.Request) error {
	full, possible := &fullError{req: req}, false
	for _, m := range l.hosts {
		_, ever := m.grant(req, nil)
		possible = possible || ever
		if !m.down && !m.draining {
			full.hosts = append(full.hosts, m.Host)
			full.nodes = append(full.nodes, l.on(m))
		}
	}
	if !possible {
		return fmt.Errorf("%v: %w", req, elastic.ErrUnsatisfiable)
	}
	return full
}

func (e *fullError) Error() string { return fmt.Sprintf("%v: %v", e.req, elastic.ErrNoCapacity) }

func (e *fullError) Unwrap() error { return elastic.ErrNoCapacity }

// FitsWithout needs no lock, as a node's id and resources never change.
func (e *fullError) FitsWithout(nodes []elastic.NodeID) bool {
	named := func(r *record) bool { return slices.Contains(nodes, r.node.ID) }
	for i, host := range e.hosts {
		if !slices.ContainsFunc(e.nodes[i], named) {
			continue
		}
		rest := slices.DeleteFunc(slices.Clone(e.nodes[i]), named)
		if _, fits := host.grant(e.req, rest); fits {
			return true
		}
	}
	return false
}
