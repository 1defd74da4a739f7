//go:build linux

package server

import (
	"context"
	"slices"

	"github.com/pool/pool/sshpool/internal/agent/control"
	"github.com/pool/pool/sshpool/internal/agent/record"
)

// ask has a node described by its supervisor or, if that is not known or is gone, by any that
// listens under its token.
func (s *server) ask(ctx context.Context, token string, process record.Process) (entry, bool) {
	if found, ok := s.askOne(ctx, s.linkTo(record.Claim{Token: token, Process: process})); ok {
		return found, true
	}
	return s.askAny(ctx, func(l control.Link) bool { return l.Token == token && l.PID != process.PID })
}

func (s *server) linkTo(claim record.Claim) control.Link { return control.To(s.sys, claim) }

func (s *server) askAny(ctx context.Context, wanted func(control.Link) bool) (entry, bool) {
	for _, link := range control.Listening(s.sys) {
		if !wanted(link) {
			continue
		}
		if found, ok := s.askOne(ctx, link); ok {
			return found, true
		}
	}
	return entry{}, false
}

// askOne is not cut short by the context, or a wait that has run out would take the node for unknown.
func (s *server) askOne(ctx context.Context, link control.Link) (entry, bool) {
	description, err := link.Describe(context.WithoutCancel(ctx))
	if err != nil || description.Ledger != s.ledger.Dir {
		return entry{}, false
	}
	found := s.entryOf(description.Record)
	if found.End != nil {
		found.lingering = &link
	}
	return found, true
}

// corrected brings this account's claims up to date with what their supervisors could not write.
func (s *server) corrected(ctx context.Context, claims []record.Node) []record.Node {
	each(len(claims), 64, func(i int) {
		if node := &claims[i]; node.Mine && node.Committed() {
			if found, ok := s.ask(ctx, node.Token, node.Process); ok {
				node.Status, node.End = found.Status, found.End
			}
		}
	})
	return slices.DeleteFunc(claims, func(n record.Node) bool { return n.End != nil })
}
