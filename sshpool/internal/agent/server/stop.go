//go:build linux

package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"syscall"
	"time"

	"github.com/pool/pool/sshpool/internal/agent/ledger"
	"github.com/pool/pool/sshpool/internal/agent/proc"
	"github.com/pool/pool/sshpool/internal/agent/supervisor"
	"github.com/pool/pool/sshpool/internal/agent/wire"
)

// abortGrace is short: the caller of a start that failed or was cancelled is waiting.
const abortGrace = time.Second

func (s *server) stop(ctx context.Context, args wire.StopArgs) (wire.StopReply, error) {
	s.changing.Add(1)
	defer s.changing.Add(-1)
	limited, cancel := context.WithTimeout(ctx, wire.Poll)
	defer cancel()
	ending := supervisor.Ending{Cause: args.Cause, Reason: args.Reason, Grace: args.Grace}
	reply := wire.StopReply{Results: make([]wire.StopResult, len(args.Refs))}
	failures := make([]error, len(args.Refs))
	// The order to stop is carried out even if the connection is lost meanwhile.
	lasting := context.WithoutCancel(ctx)
	each(len(args.Refs), 64, func(i int) {
		node, err := s.find(lasting, args.Refs[i])
		if err == nil && args.Worker != "" && (node.Owner != args.Owner || node.Worker != args.Worker || node.Attached) && node.End == nil {
			err = fmt.Errorf("node %d is not this factory's: it runs %s for %s", node.Process.PID, node.Worker, node.Owner)
		}
		reply.Results[i].Node, failures[i] = node, err
	})
	// Queued nodes hear of it first, or they would take the room that the others leave.
	for _, queued := range []bool{true, false} {
		each(len(args.Refs), 64, func(i int) {
			if node := reply.Results[i].Node; failures[i] == nil && node.End == nil && (node.Phase == wire.Queued) == queued {
				failures[i] = s.orderEnd(lasting, node, ending)
			}
		})
	}
	for i, err := range failures {
		result := &reply.Results[i]
		if err == nil {
			result.Node, err = s.awaitNode(limited, wire.Ref{Token: result.Node.Token}, wire.Ended)
		}
		if coded, ok := errors.AsType[*wire.Error](err); ok {
			result.Failure = coded
		} else if err != nil {
			result.Failure = &wire.Error{Text: err.Error()}
		}
	}
	reply.Snapshot = s.snapshot(ctx)
	return reply, nil
}

// orderEnd signals nothing but a supervisor whose pid and start time are in the ledger.
// The node's other processes are left to that supervisor, or to its heir.
func (s *server) orderEnd(ctx context.Context, node wire.Node, ending supervisor.Ending) error {
	if record, err := s.ledger.Record(node.Token); err == nil && (record.End != nil || record.Boot != s.ledger.Boot) {
		return nil
	}
	if proc.Alive(node.Process) {
		if stat, _ := proc.Read(node.Process.PID); stat.State == 'T' {
			_ = proc.Signal(node.Process, syscall.SIGCONT)
		}
		if supervisor.LinkTo(node.Claim).Stop(ctx, ending) == nil {
			return nil
		}
		if proc.Alive(node.Process) {
			return proc.Signal(node.Process, syscall.SIGTERM)
		}
	}
	_, err := s.summonHeir(ledger.Remains{Boot: s.ledger.Boot, Token: node.Token}, ending)
	return err
}

func (s *server) abort(ctx context.Context, tokens []string) (wire.StartReply, error) {
	stop := wire.StopArgs{Grace: abortGrace, Cause: wire.CauseStart, Reason: "its start was called off"}
	err := s.ledger.Locked(ledger.LockWait, func() (err error) {
		for _, token := range tokens {
			if !ledger.ValidToken(token) {
				continue
			}
			if node, noClaim := s.ledger.Claim(token); noClaim == nil && node.Committed() {
				stop.Refs = append(stop.Refs, wire.Ref{Token: token})
				continue
			}
			// A disk too full to spend the token is too full to commit it.
			if spent := s.ledger.Spend(token); !errors.Is(spent, syscall.ENOSPC) {
				err = cmp.Or(err, spent)
			}
			err = cmp.Or(err, s.ledger.Release(s.ledger.Boot, token))
		}
		return err
	})
	stopped, _ := s.stop(ctx, stop)
	reply := wire.StartReply{Snapshot: stopped.Snapshot}
	for _, result := range stopped.Results {
		if result.Failure != nil && result.Failure.Code != wire.NoNode {
			return reply, result.Failure
		}
		reply.Nodes = append(reply.Nodes, result.Node)
	}
	return reply, err
}
