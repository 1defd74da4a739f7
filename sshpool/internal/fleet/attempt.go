package fleet

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/pool/pool/elastic"
	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/wire"
	"github.com/pool/pool/sshpool/internal/placement"
	"github.com/pool/pool/sshpool/internal/remote"
)

// attempt is one try at a plan. It ends with all of its nodes ready, or with none.
type attempt struct {
	*start
	parts []*part
	// groupVars are the variables that all members share.
	groupVars map[string]string
	// mu guards the start's notes while the parts run side by side.
	mu sync.Mutex
}

// part is one host's share of an attempt.
type part struct {
	host    *Host
	shot    *wire.Snapshot
	claims  []record.Claim
	victims []record.Node
	// nodes are the reservations, and after the commit the nodes.
	nodes []record.Node
	// touched is set while the host may hold something of this part; sent once a commit may have arrived.
	touched, sent bool
}

// reservationTerm is how long a host keeps a reservation, or an unconfirmed member of a
// gang, with no word from the master.
func reservationTerm(host *Host) time.Duration { return 3 * host.Target.Timeout }

// newAttempt notes the plan as pending. The caller holds the planning lock.
func (s *start) newAttempt(hosts []*Host, shares []placement.Share) *attempt {
	a := &attempt{start: s}
	for _, share := range shares {
		host := hosts[share.Host]
		p := &part{host: host, shot: host.State().Snapshot, victims: share.Victims}
		for i := range share.Count {
			claim := s.claim(host)
			claim.Token, claim.Batch = newToken(), a.batch
			p.claims = append(p.claims, claim)
			if i < len(share.Grants()) {
				claim.Phase, claim.Grant = record.Reserved, share.Grants()[i]
				host.pending = append(host.pending, record.Node{Claim: claim, UID: p.shot.UID})
			}
		}
		a.parts = append(a.parts, p)
	}
	if a.job.group == nil {
		a.rank()
	}
	return a
}

// rank gives each claim its place in the start.
func (a *attempt) rank() {
	var claims []*record.Claim
	for _, p := range a.parts {
		for i := range p.claims {
			claims = append(claims, &p.claims[i])
		}
	}
	for rank, claim := range claims {
		claim.Rank, claim.Size = rank, len(claims)
	}
}

// settle drops the plan's guess at a host, which now shows the truth.
func (a *attempt) settle(p *part) {
	a.fleet.planning.Lock()
	p.host.pending = slices.DeleteFunc(p.host.pending, func(n record.Node) bool { return n.Batch == a.batch })
	a.fleet.planning.Unlock()
	a.fleet.announce()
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

func (a *attempt) reservation(p *part) wire.ReserveArgs {
	return wire.ReserveArgs{Claims: p.claims, Within: reservationTerm(p.host), Queue: a.job.Queue, Victims: p.victimTokens(), Epoch: a.job.Holder.currentEpoch()}
}

// each runs a step on all parts. An error that ends the start goes before errAgain.
func (a *attempt) each(step func(*part) error) (failure error) {
	for _, err := range Each(a.parts, func(_ int, p *part) error { return step(p) }) {
		if err != nil && (failure == nil || errors.Is(failure, errAgain)) {
			failure = err
		}
	}
	return failure
}

func (a *attempt) run(ctx context.Context) ([]Node, error) {
	for _, p := range a.parts {
		defer a.job.Holder.hold(p.host, p.claims[0].Lease)()
	}
	err := a.launch(ctx)
	for _, p := range a.parts {
		a.settle(p)
	}
	if err != nil {
		return nil, a.undo(ctx, err)
	}
	var nodes []Node
	for _, p := range a.parts {
		for _, node := range p.nodes {
			nodes = append(nodes, Node{Node: node, Host: p.host})
		}
	}
	return nodes, nil
}

func (a *attempt) launch(ctx context.Context) error {
	only := a.parts[0]
	if !a.job.numbered() && !a.job.leads && len(only.victims) == 0 && len(a.cargo.files.Blobs(only.shot.Platform)) == 0 {
		// Nothing has to happen between the reservation and the commit, so they are one call.
		if err := a.commit(ctx, only); err != nil {
			return err
		}
		return a.awaitReady(ctx)
	}
	consulted := a.number()
	if err := a.each(func(p *part) error { return a.reserve(ctx, p) }); err != nil {
		return err
	}
	keeping := a.keepAlive(ctx)
	defer keeping.stop()
	for _, step := range []func() error{
		func() error { return a.verify(ctx, consulted) },
		func() error { return a.each(func(p *part) error { return a.verdict(ctx, p, "", a.stage(ctx, p)) }) },
		func() error { return a.each(func(p *part) error { return a.verdict(ctx, p, "", a.preempt(ctx, p)) }) },
		func() error { return a.commitAll(ctx, keeping) },
		func() error { return a.awaitReady(ctx) },
	} {
		if err := step(); err != nil {
			return err
		}
	}
	if keeping.stop(); !a.job.gang() {
		return nil
	}
	return a.each(func(p *part) error {
		_, err := persistFor(ctx, a.fleet, p.host, wire.Confirm, wire.ConfirmArgs{Tokens: p.tokens(), Final: true}, wire.Poll, p.host.Target.Timeout)
		return err
	})
}

func (a *attempt) commitAll(ctx context.Context, keeping *keeper) error {
	// The variables are made from the reservations, which the commits then replace.
	members := a.members()
	keeping.committed.Store(true)
	return a.each(func(p *part) error { return a.send(ctx, p, a.commitArgs(p, members[p])) })
}

func (a *attempt) reserve(ctx context.Context, p *part) error {
	defer a.settle(p)
	reply, err := remote.Call(ctx, p.host.Host, wire.Reserve, a.reservation(p), a.look().GPUWait)
	p.touched = remote.IsLost(err) || (err == nil && reply.Refusal == "")
	if err == nil && reply.Refusal == "" && len(reply.Nodes) != len(p.claims) {
		reply.Refusal = "the reservation has lapsed"
	}
	p.nodes = reply.Nodes
	return a.verdict(ctx, p, reply.Refusal, err)
}

// verdict turns a host's refusal or failure into a note against it, and errAgain.
func (a *attempt) verdict(ctx context.Context, p *part, refusal string, err error) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	source, unreadable := errors.AsType[*remote.SourceError](err)
	switch {
	case err == nil && refusal == "":
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	case a.fleet.Closed() != nil:
		return a.fleet.Closed()
	case wire.HasCode(err, wire.Superseded):
		a.job.Holder.supersede()
		return elastic.ErrSuperseded
	case unreadable:
		return source
	case remote.IsLost(err) && a.cuts[p.host] < mostCuts:
		// The reservation died with the connection; the files that arrived whole are kept.
		a.cuts[p.host]++
	case err != nil:
		a.fleet.Log.DebugContext(ctx, "passing over a host", "error", err)
		a.passedOver[p.host] = setback{why: "failed: " + remote.Cause(err).Error(), broken: true}
	default:
		// Most refusals are races, which the host's new snapshot explains. One that it
		// does not explain, such as a port that an outsider holds, would come back forever.
		if a.refusals[p.host]++; a.stillFits(p) || a.refusals[p.host] > mostRefusals {
			a.passedOver[p.host], a.refusals[p.host] = setback{why: refusal}, 0
		}
	}
	return errAgain
}

// A host is passed over after this many refusals, or this many broken connections.
const (
	mostRefusals = 50
	mostCuts     = 2
)

// stillFits reports whether a host that refused looks no fuller than it did before.
func (a *attempt) stillFits(p *part) bool {
	known := map[string]bool{}
	for i := range p.shot.Claims {
		known[p.shot.Claims[i].Token] = true
	}
	now := p.host.State().Snapshot
	// Another start's reservation may have come and gone in between, so it gets two more tries.
	return a.refusals[p.host] > 2 && !slices.ContainsFunc(now.Claims, func(n record.Node) bool { return !known[n.Token] })
}

// preempt comes last before the commit, so that a start that fails sooner costs no other node.
func (a *attempt) preempt(ctx context.Context, p *part) error {
	targets := make([]Target, len(p.victims))
	for i, victim := range p.victims {
		node := Node{Node: victim, Host: p.host}
		targets[i] = node.Target()
		a.fleet.Log.InfoContext(ctx, "preempting "+string(node.ID()))
	}
	_, err := a.fleet.Stop(ctx, targets, wire.StopArgs{Grace: wire.OwnGrace, Cause: record.CausePreempt, Reason: "its room was needed for " + a.job.Worker.Name})
	return err
}
