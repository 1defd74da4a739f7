//go:build linux

package server

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/pool/pool/sshpool/internal/agent/ledger"
	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/store"
	"github.com/pool/pool/sshpool/internal/agent/supervisor"
	"github.com/pool/pool/sshpool/internal/agent/wire"
)

// bury has heirs clear up after dead nodes, and waits a moment for them.
func (s *server) bury(ctx context.Context, dead []ledger.Remains) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	listening := supervisor.Listening()
	each(len(dead), 8, func(i int) {
		atWork := func(l supervisor.Link) bool { return l.Token == dead[i].Token && l.Ours() }
		if slices.ContainsFunc(listening, atWork) {
			return
		}
		ending := supervisor.Ending{Cause: record.CauseReboot, Reason: "the host was restarted"}
		switch dead[i].Boot {
		case s.ledger.Boot:
			ending = supervisor.Ending{Cause: record.CauseLost, Reason: "its supervisor was killed"}
		case unknownBoot:
			ending = supervisor.Ending{Cause: record.CauseLost}
		}
		// If this fails, the next look finds the node dead again.
		if heir, err := s.summonHeir(dead[i], ending); err == nil {
			select {
			case <-heir.Done:
			case <-ctx.Done():
			}
		}
	})
}

func (s *server) summonHeir(of ledger.Remains, ending supervisor.Ending) (*supervisor.Recruit, error) {
	rec, err := s.ledger.Record(of.Token)
	if err != nil {
		if rec, err = s.salvage(of.Token, err); errors.Is(err, fs.ErrNotExist) {
			// Only a claim of an earlier boot is left, of a start that never ran anything.
			return nil, cmp.Or(s.ledger.Release(of.Boot, of.Token), err)
		} else if err != nil {
			return nil, err
		}
		ending.Reason = strings.TrimPrefix(ending.Reason+"; "+damaged, "; ")
	}
	rec.Boot = of.Boot
	if node, err := s.ledger.Claim(of.Token); err == nil && node.Committed() {
		rec.Claim, rec.Status = node.Claim, node.Status
	}
	heir, err := supervisor.Launch(s.children, of.Token)
	if err != nil {
		return nil, err
	}
	orders := s.orders(rec, wire.Spec{})
	orders.Heir = &ending
	return heir, heir.Order(orders)
}

// recoverFromReboot clears up after the nodes of earlier boots. Their claims are not synced, so
// after a power cut only their records are sure to show them.
func (s *server) recoverFromReboot(ctx context.Context) error {
	tokens, err := s.nodeTokens()
	var dead []ledger.Remains
	for _, token := range tokens {
		rec, failure := s.ledger.Record(token)
		if failure != nil {
			rec, failure = s.salvage(token, failure)
		}
		switch {
		case failure != nil || rec.Boot == s.ledger.Boot:
		case rec.End == nil:
			dead = append(dead, ledger.Remains{Boot: rec.Boot, Token: token})
		default:
			// Their removal may not have reached the disk.
			err = errors.Join(err, store.Remove(rec.Folders.Secrets), store.Remove(rec.Folders.Scratch))
		}
	}
	s.bury(ctx, dead)
	return err
}
