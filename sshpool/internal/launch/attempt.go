package launch

import (
	"context"
	"slices"
	"time"

	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/wire"
	"github.com/pool/pool/sshpool/internal/fleet"
	"github.com/pool/pool/sshpool/internal/placement"
	"github.com/pool/pool/sshpool/internal/remote"
)

// attempt is one try at a plan. It ends with all of its nodes started, or with none.
type attempt struct {
	*start
	parts []*part
	// undoAdopted makes an undo stop even the nodes that another master has adopted meanwhile.
	// A gang is all or none, whoever holds some of it.
	undoAdopted bool
}

// part is one host's share of an attempt.
type part struct {
	host    *fleet.Host
	shot    *wire.Snapshot
	claims  []record.Claim
	victims []record.Node
	// nodes are the reservations, and after the commit the nodes.
	nodes []record.Node
	// mayHold is the most that the host may have of this part.
	mayHold holding
	// unanswered is set once a commit has got no reply, and so may still be at work.
	unanswered bool
}

type holding int

const (
	nothing holding = iota
	reservations
	workers
)

// newAttempt notes the plan for concurrent starts to see. The caller holds the planning lock.
func (s *start) newAttempt(shares []placement.Share) *attempt {
	a := &attempt{start: s}
	for _, share := range shares {
		host := s.hosts[share.Host]
		p := &part{host: host, shot: host.State().Snapshot, victims: share.Victims}
		p.claims = slices.Repeat([]record.Claim{s.claim(host)}, share.Count)
		for i := range p.claims {
			p.claims[i].Token = fleet.NewToken()
		}
		for i, grant := range share.Grants {
			planned := record.Node{Claim: p.claims[i], UID: p.shot.UID}
			planned.Phase, planned.Grant = record.Reserved, grant
			s.planned[host] = append(s.planned[host], planned)
		}
		a.parts = append(a.parts, p)
	}
	if s.leads() {
		a.parts[0].claims[0].Ordinal = 0
	}
	return a
}

// forgetPlan drops the guess at a host, which by now shows the truth.
func (a *attempt) forgetPlan(p *part) {
	a.planning.Lock()
	before := a.planned[p.host]
	after := fleet.Where(before, func(n record.Node) bool { return n.Batch != a.batch })
	a.planned[p.host] = after
	if after == nil {
		delete(a.planned, p.host)
	}
	a.planning.Unlock()
	if len(after) < len(before) {
		a.Fleet.Events.Progressed.Notify()
	}
}

func (a *attempt) run(ctx context.Context) ([]fleet.Node, error) {
	for _, p := range a.parts {
		defer a.Holder.Starting(p.host, p.claims[0].Lease)()
		defer p.host.Use()()
	}
	err := a.claimHosts(ctx)
	if err == nil {
		err = a.Shape.launch(ctx, a)
	}
	for _, p := range a.parts {
		a.forgetPlan(p)
	}
	if err != nil {
		return nil, a.undo(ctx, err)
	}
	return a.nodes(), nil
}

// each runs a step on all parts at once. An error that ends the start goes before a retryError.
func (a *attempt) each(step func(*part) error) (failure error) {
	for _, err := range fleet.Each(a.parts, func(_ int, p *part) error { return step(p) }) {
		if err != nil && (failure == nil || isRetry(failure)) {
			failure = err
		}
	}
	return failure
}

// claims lists those of all parts, in the order of their ranks.
func (a *attempt) claims() (claims []*record.Claim) {
	for _, p := range a.parts {
		for i := range p.claims {
			claims = append(claims, &p.claims[i])
		}
	}
	return claims
}

func (a *attempt) nodes() (nodes []fleet.Node) {
	for _, p := range a.parts {
		nodes = append(nodes, p.host.Nodes(p.nodes)...)
	}
	return nodes
}

// rank gives each claim its place in the start.
func (a *attempt) rank() {
	claims := a.claims()
	for rank, claim := range claims {
		claim.Rank, claim.Size = rank, len(claims)
	}
}

func (p *part) tokens() []string {
	tokens := make([]string, len(p.claims))
	for i := range p.claims {
		tokens[i] = p.claims[i].Token
	}
	return tokens
}

func (p *part) victimTokens() (tokens []string) {
	for i := range p.victims {
		tokens = append(tokens, p.victims[i].Token)
	}
	return tokens
}

// callTime is what a call about all of the part's nodes may take.
func (p *part) callTime() time.Duration { return remote.TimeFor(len(p.claims)) }
