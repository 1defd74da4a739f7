//go:build linux

package server

import (
	"context"
	"time"

	"github.com/pool/pool/sshpool/internal/agent/control"
	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/wait"
	"github.com/pool/pool/sshpool/internal/agent/wire"
)

func (s *server) await(ctx context.Context, args wire.AwaitArgs) (record.Node, error) {
	return s.awaitBriefly(ctx, args.Ref, args.Until)
}

func (s *server) awaitBriefly(ctx context.Context, ref wire.Ref, until wire.Until) (record.Node, error) {
	ctx, cancel := context.WithTimeout(ctx, wire.Poll)
	defer cancel()
	return s.awaitNode(ctx, ref, until)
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
