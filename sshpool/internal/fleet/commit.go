package fleet

import (
	"context"
	"maps"
	"net"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/wire"
	"github.com/pool/pool/sshpool/internal/remote"
)

// readyWait is how long a commit's reply waits for the nodes, which saves most starts a second call.
const readyWait = time.Second

// commit reserves and commits in one call.
func (a *attempt) commit(ctx context.Context, p *part) error {
	args := a.commitArgs(p, a.members()[p])
	args.Reserve = new(a.reservation(p))
	return a.send(ctx, p, args)
}

func (a *attempt) commitArgs(p *part, members []wire.Member) wire.CommitArgs {
	args := wire.CommitArgs{Spec: a.spec(p.host, p.shot), Members: members, Victims: p.victimTokens(), Wait: readyWait}
	maps.Copy(args.Spec.Vars, a.groupVars)
	args.Spec.Fetches = a.job.Fetches
	// These need the master's help before they are ready, or its ear.
	if a.job.Queue || a.job.Worker.Tunnel || a.job.Attached {
		args.Wait = 0
	}
	return args
}

// members gives each node the variables of its place in the group.
func (a *attempt) members() map[*part][]wire.Member {
	var peers []string
	for _, p := range a.parts {
		for i := range p.claims {
			port := wire.OwnPort
			if a.job.gang() {
				port = strconv.Itoa(p.nodes[i].Grant.Port)
			}
			peers = append(peers, net.JoinHostPort(p.shot.Addr, port))
		}
	}
	shared := map[string]string{}
	if a.job.group == nil {
		shared["POOL_SIZE"] = strconv.Itoa(len(peers))
	}
	if a.job.leads || (a.job.group == nil && !a.job.Queue) {
		shared["POOL_LEADER"], shared["POOL_LEADER_PORT"] = a.parts[0].shot.Addr, wire.OwnPort
	}
	if a.job.gang() {
		shared["POOL_LEADER_PORT"] = strconv.Itoa(a.parts[0].nodes[0].Grant.Port)
	}
	if a.job.gang() || (len(peers) == 1 && a.job.group == nil && a.demand.Want.Port != 0) {
		shared["POOL_PEERS"] = strings.Join(peers, ",")
	}
	if leader := a.job.leader; leader != nil {
		shared["POOL_LEADER"], shared["POOL_LEADER_PORT"] = leader.Host.State().Snapshot.Addr, strconv.Itoa(leader.Grant.Port)
	}
	a.groupVars = shared
	members, rank := map[*part][]wire.Member{}, 0
	for _, p := range a.parts {
		for _, claim := range p.claims {
			member := wire.Member{Token: claim.Token, Vars: map[string]string{}}
			if claim.Size > 0 {
				member.Vars["POOL_RANK"] = strconv.Itoa(claim.Rank)
			}
			if claim.Ordinal != record.NoOrdinal {
				member.Vars["POOL_ORDINAL"] = strconv.Itoa(claim.Ordinal)
			}
			if rank == 0 {
				member.Stdin, member.Terminal = a.job.Stdin, a.job.Terminal
			}
			members[p], rank = append(members[p], member), rank+1
		}
	}
	return members
}

// send never moves on from a host that may have the commit. After a lost reply it asks the
// same host again, with the same tokens, until that host answers or time is up.
func (a *attempt) send(ctx context.Context, p *part, args wire.CommitArgs) error {
	defer a.settle(p)
	// Each supervisor takes a moment to start, more on a busy host.
	wait := args.Wait + a.look().GPUWait + time.Duration(len(args.Members))*100*time.Millisecond
	reply, err := remote.Once(ctx, p.host.Host, wire.Commit, args, wait)
	if remote.IsLost(err) {
		if p.touched, p.sent = true, true; args.Reserve != nil {
			args.Reserve = new(*args.Reserve)
			args.Reserve.Again = true
		}
		a.fleet.Log.DebugContext(ctx, "the reply to a start was lost; asking again", "error", err)
		reply, err = persistFor(ctx, a.fleet, p.host, wire.Commit, args, wait, p.host.Target.Timeout)
	}
	switch {
	case err == nil && reply.Refusal != "":
		// A fused start that was refused holds nothing, and a repeat of it has spent its token.
		p.sent = args.Reserve == nil
		p.touched = p.sent
	case err == nil && len(reply.Nodes) == len(p.claims):
		p.touched, p.sent, p.nodes = true, true, reply.Nodes
		for _, node := range p.nodes {
			a.committed(Node{Node: node, Host: p.host})
		}
	case err == nil:
		p.touched, p.sent, reply.Refusal = true, true, "its reply makes no sense"
	case remote.IsAnswer(err):
		p.touched, p.sent = true, true
	}
	return a.verdict(ctx, p, reply.Refusal, err)
}

func (a *attempt) committed(node Node) {
	if node.Tunnel {
		a.job.Holder.serveTunnel(node.Host, node.Token)
	}
	if a.job.Committed != nil {
		a.job.Committed(node, a.cargo.files)
	}
}

// keeper tells the hosts that the master is still at work on a start.
type keeper struct {
	committed atomic.Bool
	stop      func()
}

func (a *attempt) keepAlive(ctx context.Context) *keeper {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	k := &keeper{stop: func() {
		cancel()
		running.Wait()
	}}
	for _, p := range a.parts {
		extend := a.reservation(p)
		extend.Extend = true
		running.Go(func() {
			// What fails here shows when the reservation is committed, or the gang confirmed.
			for a.fleet.pause(ctx, nil, reservationTerm(p.host)/6) == nil {
				if !k.committed.Load() {
					_, _ = remote.Call(ctx, p.host.Host, wire.Reserve, extend, 0)
				} else if a.job.gang() {
					_, _ = remote.Call(ctx, p.host.Host, wire.Confirm, wire.ConfirmArgs{Tokens: p.tokens()}, 0)
				}
			}
		})
	}
	return k
}
