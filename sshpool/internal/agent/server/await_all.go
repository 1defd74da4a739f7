//go:build linux

package server

import (
	"context"
	"slices"
	"sync"

	"github.com/pool/pool/sshpool/internal/agent/wire"
)

func (s *server) awaitAll(ctx context.Context, args wire.AwaitAllArgs) ([]wire.AwaitResult, error) {
	ctx, cancel := context.WithTimeout(ctx, wire.Poll)
	defer cancel()
	results := make([]wire.AwaitResult, len(args.Refs))
	for i, ref := range s.withTokens(args.Refs) {
		node, err := s.awaitNode(ctx, ref, args.Until)
		if ref != args.Refs[i] && (err != nil || node.Process.PID != args.Refs[i].PID) {
			// The id led to no node of that pid, so only the full search can tell.
			node, err = s.awaitNode(ctx, args.Refs[i], args.Until)
		}
		results[i] = wire.AwaitResult{Node: node, Failure: wire.ErrorOf(err)}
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
