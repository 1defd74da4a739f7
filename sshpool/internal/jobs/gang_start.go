package jobs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"time"

	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/wire"
	"github.com/pool/pool/sshpool/internal/fleet"
	"github.com/pool/pool/sshpool/internal/launch"
	"github.com/pool/pool/sshpool/internal/quota"
	"github.com/pool/pool/sshpool/internal/remote"
)

// startGang reserves room for all members, then notes the attempt where the job is kept, and only then
// commits. Of several masters, the one whose note the job's host takes goes on.
type startGang struct {
	sweep   *Sweep
	job     Part
	members []members
	// maxGPUs is the cap to verify it against, if the sweep has one.
	maxGPUs int
}

func (s startGang) key() (string, time.Duration) {
	return fmt.Sprint("start ", s.sweep.ID, " ", s.job.From, " ", s.job.Generation), shortRest
}

// gangPart is one host's share of a gang that is being started.
type gangPart struct {
	host     *Host
	template wire.Template
	claims   []record.Claim
	reserved []record.Node
}

func (p *gangPart) tokens() (tokens []string) {
	for i := range p.claims {
		tokens = append(tokens, p.claims[i].Token)
	}
	return tokens
}

var errRival = quietIf(true, errors.New("another start came first"))

func (s startGang) do(ctx context.Context, w *Watch) (err error) {
	list, err := w.list(ctx, s.sweep)
	if err != nil {
		return err
	}
	secrets, err := secretsOn(ctx, s.job.Holding)
	if err != nil {
		return err
	}
	parts, nodes := s.parts(w.knownOrder(s.sweep.ID), list)
	each := func(do func(*gangPart) error) error {
		return cmp.Or(fleet.Each(parts, func(_ int, p *gangPart) error { return do(p) })...)
	}
	defer func() {
		if err != nil {
			_ = each(func(p *gangPart) error { return p.abort(ctx) })
		}
	}()

	if err := each(func(p *gangPart) error { return p.reserve(ctx, s.sweep.ID, s.term(p)) }); err != nil {
		return err
	}
	if s.sweep.MaxGPUs > 0 {
		if err := (quota.Cap{Fleet: w.fleet, GPUs: s.maxGPUs}).Verify(ctx, parts[0].claims[0].Batch); err != nil {
			return quietError{err}
		}
	}
	begin := record.Run{Span: s.job.Span, Job: record.Job{Generation: s.job.Generation, Nodes: nodes}}
	holding, err := w.edit(ctx, s.job.Holding, wire.EditArgs{Changes: changes(wire.Begin, []record.Run{begin})})
	attempt, begun := holding.RunningOn(nodes[0].Token)
	if err != nil || !begun {
		return cmp.Or(err, errRival)
	}
	vars := peerVars(parts)
	err = each(func(p *gangPart) error {
		spec := p.template.SpecFor(*p.claims[0].Attempt, attempt.Attempts, list, secrets)
		maps.Copy(spec.Vars, vars)
		spec.Confirm = s.term(p)
		err := p.commit(ctx, spec)
		if remote.IsAnswer(err) {
			// The attempt itself will count as interrupted, and would be made again without end.
			_, _ = w.edit(ctx, s.sweep.on(p.host), wire.EditArgs{Misfire: "it failed to start: " + causeOf(err)})
		}
		return err
	})
	if err != nil {
		return err
	}
	return each(func(p *gangPart) error {
		// The next gang of the sweep goes to the back of the line.
		_ = leave{p.host.Host, s.sweep.ID}.do(ctx, w)
		_, err := remote.Persist(ctx, p.host.Host.Host, wire.Confirm, wire.ConfirmArgs{Tokens: p.tokens(), Final: true}, p.callTime(), p.host.Destination().Timeout)
		return err
	})
}

// term is how long a host keeps a reservation, or a member that is not confirmed.
func (s startGang) term(p *gangPart) time.Duration {
	return 3*p.host.Destination().Timeout + remote.TimeFor(s.sweep.Nodes)
}

func (p *gangPart) callTime() time.Duration { return wire.Poll + remote.TimeFor(len(p.claims)) }

func (s startGang) parts(order *known, list wire.List) (parts []*gangPart, nodes []record.JobNode) {
	batch := fleet.NewToken()
	for _, m := range s.members {
		p := &gangPart{host: m.host, template: order.template(m.host, order.demand)}
		for range m.count {
			claim := p.template.ClaimFor(s.sweep.ID, list, s.job.From, s.job.Generation+1)
			claim.Batch, claim.Rank = batch, len(nodes)
			p.claims = append(p.claims, claim)
			nodes = append(nodes, record.JobNode{Holding: s.sweep.on(m.host).ID, Host: claim.Host, Token: claim.Token})
		}
		parts = append(parts, p)
	}
	return parts, nodes
}

func peerVars(parts []*gangPart) map[string]string {
	var addrs, ports []string
	for _, p := range parts {
		for i := range p.reserved {
			addrs, ports = append(addrs, p.host.Snapshot.Addr), append(ports, strconv.Itoa(p.reserved[i].Grant.Port))
		}
	}
	return launch.GangVars(addrs, ports)
}

func (p *gangPart) reserve(ctx context.Context, sweep string, term time.Duration) error {
	args := wire.ReserveArgs{Claims: p.claims, Within: term, Place: sweep}
	reply, err := remote.Call(ctx, p.host.Host.Host, wire.Reserve, args, wire.GPUStudy+p.callTime())
	if err == nil && len(reply.Nodes) != len(p.claims) {
		return errRival
	}
	p.reserved = reply.Nodes
	return err
}

func (p *gangPart) commit(ctx context.Context, spec wire.Spec) error {
	args := wire.CommitArgs{Spec: spec}
	for i := range p.claims {
		args.Members = append(args.Members, wire.Member{Token: p.claims[i].Token, Vars: map[string]string{"POOL_RANK": strconv.Itoa(p.claims[i].Rank)}})
	}
	reply, err := remote.Call(ctx, p.host.Host.Host, wire.Commit, args, p.callTime())
	switch {
	case err != nil:
		return err
	case reply.Failure != nil:
		return errorOn(p.host.Host, reply.Failure)
	case reply.Refusal != "":
		return errorOn(p.host.Host, errors.New(reply.Refusal))
	}
	return nil
}

// abort is a courtesy: reservations lapse, and members that are not confirmed stop themselves.
func (p *gangPart) abort(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 4*time.Second)
	defer cancel()
	_, err := remote.Call(ctx, p.host.Host.Host, wire.Abort, wire.AbortArgs{Tokens: p.tokens(), Unanswered: true}, p.callTime())
	return err
}
