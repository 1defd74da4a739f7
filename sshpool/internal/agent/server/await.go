//go:build linux

package server

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/pool/pool/sshpool/internal/agent/control"
	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/wait"
	"github.com/pool/pool/sshpool/internal/agent/wire"
)

func (s *server) await(ctx context.Context, args wire.AwaitArgs) ([]wire.Result, error) {
	ctx, cancel := context.WithTimeout(ctx, wire.Poll)
	defer cancel()
	results := make([]wire.Result, len(args.Refs))
	for i, ref := range s.withTokens(args.Refs) {
		node, err := s.awaitNode(ctx, ref, args.Until)
		if ref != args.Refs[i] && (err != nil || node.Process.PID != args.Refs[i].PID) {
			// The id led to no node of that pid, so only the full search can tell.
			node, err = s.awaitNode(ctx, args.Refs[i], args.Until)
		}
		results[i] = wire.Result{Node: node, Failure: wire.ErrorOf(err)}
	}
	return results, nil
}

// withTokens replaces the pids of ended nodes with their tokens, at one reading of the ledger for
// all. Looked up alone, each would cost a reading, to see that no live node has the same pid.
func (s *server) withTokens(refs []wire.Ref) []wire.Ref {
	livePIDs := sync.OnceValue(func() map[int]bool {
		live := map[int]bool{}
		for _, node := range s.ledger.Read().Claims {
			live[node.Process.PID] = true
		}
		return live
	})
	refs = slices.Clone(refs)
	for i, ref := range refs {
		if ref.Token != "" || len(refs) == 1 || livePIDs()[ref.PID] {
			continue
		}
		if token, err := s.ledger.TokenOf(ref.PID); err == nil {
			refs[i] = wire.Ref{Token: token}
		}
	}
	return refs
}

// awaitNode returns the node when it gets there, or as it is when the context ends.
func (s *server) awaitNode(ctx context.Context, ref wire.Ref, until wire.Until) (record.Node, error) {
	// A live supervisor says when to look again. The backoff is for one that is exiting or dead.
	backoff := wait.Backoff{First: 100 * time.Microsecond, Most: 200 * time.Millisecond}
	for givenUp := false; ; backoff.Pause(ctx) {
		node, err := s.find(ctx, ref)
		arrived := until == wire.Now || node.End != nil || (until == wire.Ready && node.Status.WasReady)
		if err != nil || arrived || ctx.Err() != nil {
			return node, err
		}
		ref = wire.Ref{Token: node.Token}
		if until == wire.Ready && !givenUp && !s.sys.Alive(node.Process) {
			// Nobody is left to see it become ready, or to give up on it.
			givenUp = s.orderEnd(ctx, node, control.Ending{Cause: record.CauseLost, Reason: supervisorKilled, Grace: abortGrace}) == nil
		}
		// The supervisor's word goes before the ledger's, which a disk that takes nothing may have kept back.
		status, _ := s.linkTo(node.Claim).Await(ctx, until == wire.Ready)
		if status.State == record.StateExited {
			if found, ok := s.ask(ctx, node.Token, node.Process); ok {
				return found.Node, nil
			}
		} else if until == wire.Ready && status.WasReady {
			if admitted, err := s.ledger.Claim(node.Token); err == nil {
				node.Claim = admitted.Claim
			}
			node.Status = status
			return node, nil
		}
	}
}
