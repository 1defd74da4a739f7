//go:build linux

package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/pool/pool/sshpool/internal/agent/ledger"
	"github.com/pool/pool/sshpool/internal/agent/proc"
	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/supervisor"
	"github.com/pool/pool/sshpool/internal/agent/wire"
)

func noNode(ref wire.Ref) error {
	if ref.Token != "" {
		return &wire.Error{Code: wire.NoNode, Text: "no node came of that start"}
	}
	return &wire.Error{Code: wire.NoNode, Text: fmt.Sprintf("pid %d is not a node", ref.PID)}
}

// entry is a node with its private side.
type entry struct {
	record.Node
	rec record.Record
	// lingering, unless nil, leads to the supervisor of an ended node that has stayed on.
	lingering *supervisor.Link
}

// find returns one of this account's nodes as it now is. It has an End only when all of its
// processes are gone, the supervisor too, unless that lingers for want of a disk.
func (s *server) find(ctx context.Context, ref wire.Ref) (record.Node, error) {
	found, err := s.findEntry(ctx, ref)
	return found.Node, err
}

func (s *server) findEntry(ctx context.Context, ref wire.Ref) (entry, error) {
	token, err := s.resolve(ctx, ref)
	if err != nil {
		return entry{}, err
	}
	found, remains, err := s.inspect(ctx, token)
	if remains != nil {
		s.bury(ctx, []ledger.Remains{*remains})
		found, _, err = s.inspect(ctx, token)
	}
	switch {
	case errors.Is(err, fs.ErrNotExist), err == nil && ref.Token == "" && found.Process.PID != ref.PID:
		return entry{}, noNode(ref)
	case err != nil:
		return entry{}, err
	}
	return found, nil
}

func (s *server) resolve(ctx context.Context, ref wire.Ref) (string, error) {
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
	if err == nil {
		return token, nil
	}
	// The id was deleted, or lost to a power cut.
	if found, ok := s.askAny(ctx, func(l supervisor.Link) bool { return l.Process.PID == ref.PID }); ok {
		return found.Token, nil
	}
	if token := s.tokenByFolder(ref.PID); token != "" {
		return token, nil
	}
	return "", noNode(ref)
}

// inspect returns remains for a node that died with nobody to record it.
func (s *server) inspect(ctx context.Context, token string) (entry, *ledger.Remains, error) {
	// The claim goes after the record is final, so it is read first.
	node, noClaim := s.ledger.Claim(token)
	rec, noRecord := s.ledger.Record(token)
	claimed := noClaim == nil && node.Committed()
	thisBoot := rec.Boot == s.ledger.Boot
	switch {
	case !claimed && rec.End != nil && (!thisBoot || !proc.Alive(rec.Claim.Process)):
		return s.entryOf(rec), nil, nil
	case noClaim == nil && !claimed && noRecord != nil:
		// It is only a reservation so far.
		return entry{}, nil, noRecord
	case !claimed || noRecord != nil || rec.End != nil || s.unwritable() != "":
		// The ledger may not be the whole truth.
		if found, ok := s.ask(ctx, token, cmp.Or(node.Process, rec.Claim.Process)); ok {
			return found, nil, nil
		}
	}
	if noRecord != nil {
		if rec, noRecord = s.salvage(token, noRecord); noRecord != nil && !claimed {
			return entry{}, nil, noRecord
		}
	}
	if !claimed {
		node = s.ledger.Node(rec)
		node.End, node.Status.State = nil, record.StateStopping
		if rec.Boot != s.ledger.Boot {
			return entry{Node: node, rec: rec}, &ledger.Remains{Boot: rec.Boot, Token: token}, nil
		}
		if rec.End == nil {
			// A cleaner took the claim, and the supervisor will put it back.
			node.Status.State = record.StateStarting
		}
	}
	node.Command, node.Workdir = rec.Command, rec.Workdir
	if s.ledger.Counts(&node) {
		return entry{Node: node, rec: rec}, nil, nil
	}
	if _, released := s.ledger.Claim(token); released != nil {
		if final, err := s.ledger.Record(token); err == nil && final.End != nil {
			return s.entryOf(final), nil, nil
		}
	}
	return entry{Node: node, rec: rec}, &ledger.Remains{Boot: s.ledger.Boot, Token: token}, nil
}

func (s *server) entryOf(rec record.Record) entry {
	return entry{Node: s.ledger.Node(rec), rec: rec}
}

// history lists the ended nodes. It fails if one cannot be read, which must not pass for its absence.
func (s *server) history(ctx context.Context, _ wire.None) ([]record.Node, error) {
	entries, err := s.endedEntries(ctx)
	nodes := make([]record.Node, len(entries))
	for i := range entries {
		nodes[i] = entries[i].Node
	}
	return nodes, err
}

func (s *server) endedEntries(ctx context.Context) ([]entry, error) {
	tokens, err := s.nodeTokens()
	var ended []entry
	for _, token := range tokens {
		found, failure := s.findEntry(ctx, wire.Ref{Token: token})
		if failure != nil && !wire.HasCode(failure, wire.NoNode) {
			err = cmp.Or(err, failure)
		}
		if found.End != nil {
			ended = append(ended, found)
		}
	}
	slices.SortFunc(ended, func(a, b entry) int { return a.Started.Compare(b.Started) })
	return ended, err
}
