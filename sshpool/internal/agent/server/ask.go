//go:build linux

package server

import (
	"context"
	"slices"

	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/store"
	"github.com/pool/pool/sshpool/internal/agent/supervisor"
)

// unwritable says why supervisors cannot keep the ledger current, or nothing.
func (s *server) unwritable() string {
	switch {
	case s.ledger.ReadOnly():
		return "state_dir " + s.site.StateDir + " is on a read-only file system"
	case store.Full(s.site.StateDir):
		return "state_dir " + s.site.StateDir + " has no space left"
	}
	return ""
}

// ask has a node described by its supervisor or, if that is not known or is gone, by any that
// listens under its token.
func (s *server) ask(ctx context.Context, token string, process record.Process) (entry, bool) {
	if found, ok := s.askOne(ctx, supervisor.Link{Token: token, Process: process}); ok {
		return found, true
	}
	return s.askAny(ctx, func(l supervisor.Link) bool { return l.Token == token && l.Process.PID != process.PID })
}

func (s *server) askAny(ctx context.Context, wanted func(supervisor.Link) bool) (entry, bool) {
	for _, link := range supervisor.Listening() {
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
func (s *server) askOne(ctx context.Context, link supervisor.Link) (entry, bool) {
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
