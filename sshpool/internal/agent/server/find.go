//go:build linux

package server

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/pool/pool/sshpool/internal/agent/ledger"
	"github.com/pool/pool/sshpool/internal/agent/proc"
	"github.com/pool/pool/sshpool/internal/agent/supervisor"
	"github.com/pool/pool/sshpool/internal/agent/wire"
)

func noNode(ref wire.Ref) error {
	if ref.Token != "" {
		return &wire.Error{Code: wire.NoNode, Text: "no node came of that start"}
	}
	return &wire.Error{Code: wire.NoNode, Text: fmt.Sprintf("pid %d is not a node", ref.PID)}
}

// find returns one of this account's nodes as it now is. It has an End only when its claim
// is released and all of its processes are gone, the supervisor too.
func (s *server) find(ctx context.Context, ref wire.Ref) (wire.Node, error) {
	token, err := s.resolve(ref)
	if err != nil {
		return wire.Node{}, err
	}
	node, remains, err := s.inspect(token)
	if remains != nil {
		s.bury(ctx, []ledger.Remains{*remains})
		node, _, err = s.inspect(token)
	}
	if err != nil || (ref.Token == "" && node.Process.PID != ref.PID) {
		return wire.Node{}, noNode(ref)
	}
	return node, nil
}

func (s *server) resolve(ref wire.Ref) (string, error) {
	if ref.Token != "" {
		if !ledger.ValidToken(ref.Token) {
			return "", noNode(ref)
		}
		return ref.Token, nil
	}
	token, err := s.ledger.TokenOf(ref.PID)
	if _, released := s.ledger.Claim(token); err == nil && released == nil {
		return token, nil
	}
	// A live node goes before an ended one of another account's that had the same pid.
	for _, node := range s.ledger.Read().Claims {
		switch {
		case node.Process.PID != ref.PID || !node.Committed():
		case node.Mine:
			return node.Token, nil
		default:
			return "", fmt.Errorf("the node belongs to account %s", node.Account)
		}
	}
	if err != nil {
		return "", noNode(ref)
	}
	return token, nil
}

// inspect returns remains for a node that died with nobody to record it.
func (s *server) inspect(token string) (wire.Node, *ledger.Remains, error) {
	// The claim goes after the record is final, so it is read first.
	node, noClaim := s.ledger.Claim(token)
	record, noRecord := s.ledger.Record(token)
	if noClaim != nil || !node.Committed() {
		if noRecord != nil {
			return wire.Node{}, nil, noRecord
		}
		node = s.ledger.Node(record)
		if record.Boot != s.ledger.Boot && record.End != nil {
			return node, nil, nil
		} else if record.Boot != s.ledger.Boot {
			node.Status.State = wire.StateStopping
			return node, &ledger.Remains{Boot: record.Boot, Token: token}, nil
		}
		if record.End != nil && !proc.Alive(node.Process) {
			return node, nil, nil
		}
		if node.End, node.Status.State = nil, wire.StateStopping; record.End == nil {
			// A cleaner took the claim, and the supervisor will put it back.
			node.Status.State = wire.StateStarting
		}
	}
	node.Command, node.Workdir = record.Command, record.Workdir
	if s.ledger.Counts(&node) {
		return node, nil, nil
	}
	if _, released := s.ledger.Claim(token); released != nil {
		if final, err := s.ledger.Record(token); err == nil && final.End != nil {
			return s.ledger.Node(final), nil, nil
		}
	}
	return node, &ledger.Remains{Boot: s.ledger.Boot, Token: token}, nil
}

// bury has heirs clear up after dead nodes, and waits a moment for them.
func (s *server) bury(ctx context.Context, dead []ledger.Remains) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	each(len(dead), 8, func(i int) {
		ending := supervisor.Ending{Cause: wire.CauseLost, Reason: "its supervisor was killed"}
		if dead[i].Boot != s.ledger.Boot {
			ending = supervisor.Ending{Cause: wire.CauseReboot, Reason: "the host was restarted"}
		}
		if heir, err := s.summonHeir(dead[i], ending); err == nil {
			select {
			case <-heir.Done:
			case <-ctx.Done():
			}
		}
	})
}

func (s *server) summonHeir(of ledger.Remains, ending supervisor.Ending) (*supervisor.Recruit, error) {
	record, _ := s.ledger.Record(of.Token)
	record.Boot, record.Claim.Token = of.Boot, of.Token
	if node, err := s.ledger.Claim(of.Token); err == nil && node.Committed() {
		record.Claim, record.Status = node.Claim, node.Status
	}
	heir, err := supervisor.Launch(s.children, of.Token)
	if err != nil {
		return nil, err
	}
	orders := s.orders(record, wire.Spec{})
	orders.Heir = &ending
	return heir, heir.Order(orders)
}

func (s *server) await(ctx context.Context, args wire.AwaitArgs) (wire.Node, error) {
	return s.awaitBriefly(ctx, args.Ref, args.Until)
}

func (s *server) awaitBriefly(ctx context.Context, ref wire.Ref, until wire.Until) (wire.Node, error) {
	ctx, cancel := context.WithTimeout(ctx, wire.Poll)
	defer cancel()
	return s.awaitNode(ctx, ref, until)
}

// awaitNode returns the node when it gets there, or as it is when the context ends.
func (s *server) awaitNode(ctx context.Context, ref wire.Ref, until wire.Until) (wire.Node, error) {
	for delay, abandoned := 100*time.Microsecond, false; ; {
		node, err := s.find(ctx, ref)
		arrived := until == wire.Now || node.End != nil || (until == wire.Ready && node.Status.WasReady)
		if err != nil || arrived || ctx.Err() != nil {
			return node, err
		}
		ref = wire.Ref{Token: node.Token}
		if until == wire.Ready && !abandoned && !proc.Alive(node.Process) {
			// Nobody is left to see it become ready, or to give up on it.
			abandoned = s.orderEnd(ctx, node, supervisor.Ending{Cause: wire.CauseLost, Reason: "its supervisor was killed", Grace: abortGrace}) == nil
		}
		// A live supervisor says when to look again. One that is exiting or dead does not.
		// Its word on being ready goes before the ledger's, which a full disk may have kept back.
		if status, err := supervisor.LinkTo(node.Claim).Await(ctx, until == wire.Ready); err == nil && until == wire.Ready && status.WasReady {
			if admitted, err := s.ledger.Claim(node.Token); err == nil {
				node.Claim = admitted.Claim
			}
			node.Status = status
			return node, nil
		}
		pause(ctx, delay)
		delay = min(2*delay, 200*time.Millisecond)
	}
}

func (s *server) history(ctx context.Context, _ wire.None) ([]wire.Node, error) {
	var ended []wire.Node
	for _, token := range s.ledger.Tokens() {
		if node, err := s.find(ctx, wire.Ref{Token: token}); err == nil && node.End != nil && node.Process.PID > 0 {
			ended = append(ended, node)
		}
	}
	slices.SortFunc(ended, func(a, b wire.Node) int { return a.Started.Compare(b.Started) })
	return ended, nil
}
