package launch

import (
	"context"
	"maps"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/wire"
	"github.com/pool/pool/sshpool/internal/remote"
)

// readyWait is how long a commit's reply waits for the nodes, which saves most starts a second call.
const readyWait = time.Second

// terms are what a Shape decides about a commit.
type terms struct {
	// size, leader and peers are told to the nodes, unless they are zero.
	size   int
	leader endpoint
	peers  []endpoint
	// readyWait is how long the reply may wait for the nodes to be ready.
	readyWait time.Duration
	// unconfirmed nodes stop themselves unless the master confirms them.
	unconfirmed bool
}

// endpoint is where a node can be found. Its port may be wire.OwnPort.
type endpoint struct{ addr, port string }

// firstNode is the first node's endpoint, as it is told to that node itself.
func (a *attempt) firstNode() endpoint { return endpoint{a.parts[0].shot.Addr, wire.OwnPort} }

func (a *attempt) reservedEndpoints() (all []endpoint) {
	for _, p := range a.parts {
		for i := range p.nodes {
			all = append(all, endpoint{p.shot.Addr, strconv.Itoa(p.nodes[i].Grant.Port)})
		}
	}
	return all
}

// reserveAndCommit makes the two one call if nothing has to happen between them.
func (a *attempt) reserveAndCommit(ctx context.Context, t terms) error {
	first := a.parts[0]
	alone := len(a.parts) == 1 && a.Ordinals == nil && !a.capped() && a.line.places == nil
	if alone && len(first.victims) == 0 && len(a.inputs.Files.Blobs(first.shot.Platform)) == 0 {
		a.history.warnOfRepeat(ctx, a.Fleet.Log)
		args := a.commitArgs(ctx, first, t, a.groupVars(t))
		args.Reserve = new(a.reserveArgs(first))
		return a.send(ctx, first, args)
	}
	if err := a.prepare(ctx); err != nil {
		return err
	}
	return a.commit(ctx, t)
}

func (a *attempt) commit(ctx context.Context, t terms) error {
	a.history.warnOfRepeat(ctx, a.Fleet.Log)
	vars := a.groupVars(t)
	return a.each(func(p *part) error { return a.send(ctx, p, a.commitArgs(ctx, p, t, vars)) })
}

// groupVars are the variables that the nodes of all hosts share.
func (a *attempt) groupVars(t terms) map[string]string {
	if a.Role != nil {
		t.leader = a.Role.leader(a.firstNode().addr)
	}
	return t.vars()
}

// GangVars are the variables that tell the nodes of a gang of each other, given their addresses and
// ports in the order of their ranks. A node that is alone may have wire.OwnPort, or no port.
func GangVars(addrs, ports []string) map[string]string {
	t := terms{size: len(addrs), leader: endpoint{addrs[0], wire.OwnPort}}
	for i, port := range ports {
		t.peers = append(t.peers, endpoint{addrs[i], port})
		t.leader = t.peers[0]
	}
	return t.vars()
}

func (t terms) vars() map[string]string {
	peers := make([]string, len(t.peers))
	for i, peer := range t.peers {
		peers[i] = net.JoinHostPort(peer.addr, peer.port)
	}
	vars := map[string]string{
		"POOL_LEADER":      t.leader.addr,
		"POOL_LEADER_PORT": t.leader.port,
		"POOL_PEERS":       strings.Join(peers, ","),
	}
	if t.size > 0 {
		vars["POOL_SIZE"] = strconv.Itoa(t.size)
	}
	return vars
}

func (a *attempt) commitArgs(ctx context.Context, p *part, t terms, groupVars map[string]string) wire.CommitArgs {
	args := wire.CommitArgs{Spec: a.spec(p.host, p.shot), Victims: p.victimTokens(), Wait: t.readyWait}
	maps.Copy(args.Spec.Vars, groupVars)
	a.lendAgent(ctx, p.host, args.Spec.Env)
	if t.unconfirmed {
		args.Spec.Confirm = a.term(p.host)
	}
	// The master opens a node's tunnel, and begins to read the output of a run, only when it has
	// the reply. The node may need either to become ready.
	if a.Worker.Tunnel || a.Foreground != nil {
		args.Wait = 0
	}
	for i := range p.claims {
		args.Members = append(args.Members, memberOf(&p.claims[i]))
	}
	if a.Foreground != nil && p == a.parts[0] {
		args.Members[0].Stdin, args.Members[0].Terminal = a.Foreground.Stdin, a.Foreground.Terminal
	}
	return args
}

func memberOf(claim *record.Claim) wire.Member {
	member := wire.Member{Token: claim.Token, Vars: map[string]string{}}
	if claim.Size > 0 {
		member.Vars["POOL_RANK"] = strconv.Itoa(claim.Rank)
	}
	if claim.Ordinal != record.NoOrdinal {
		member.Vars["POOL_ORDINAL"] = strconv.Itoa(claim.Ordinal)
	}
	return member
}

// send never moves on from a host that may have the commit. After a lost reply it asks the
// same host again, with the same tokens, until that host answers or time is up.
func (a *attempt) send(ctx context.Context, p *part, args wire.CommitArgs) error {
	defer a.forgetPlan(p)
	takes := args.Wait + a.look().GPUWait + p.callTime()
	reply, err := remote.Once(ctx, p.host.Host, wire.Commit, args, takes)
	if err == nil || remote.IsAnswer(err) || remote.IsLost(err) {
		p.mayHold = workers
	}
	if remote.IsLost(err) {
		p.unanswered = true
		a.Fleet.Log.DebugContext(ctx, "the reply to a start was lost; asking again", "error", err)
		if args.Reserve != nil {
			again := *args.Reserve
			again.Again = true
			args.Reserve = &again
		}
		reply, err = remote.Persist(ctx, p.host.Host, wire.Commit, args, takes, p.host.Destination().Timeout)
	}
	p.nodes = reply.Nodes
	switch {
	case err != nil:
		return a.hostFailed(ctx, p.host, err)
	case reply.Failure != nil:
		return a.hostFailed(ctx, p.host, &remote.Error{Host: p.host.Name(), Err: reply.Failure})
	case reply.Refusal != "":
		// A refused repeat proves nothing: the first call may have made a node whose files are gone.
		if args.Reserve != nil && !p.unanswered && reply.Refusal != wire.Lapsed {
			p.mayHold = nothing
		}
		return a.hostRefused(ctx, p, reply.Refusal)
	case len(reply.Nodes) != len(p.claims):
		return a.hostRefused(ctx, p, "its reply makes no sense")
	}
	for _, node := range p.host.Nodes(p.nodes) {
		a.Holder.Hold(node)
		if a.Foreground != nil {
			a.Foreground.Committed(node, a.inputs.Files)
		}
	}
	return nil
}
