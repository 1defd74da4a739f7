//go:build linux

package server

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/pool/pool/sshpool/internal/agent/control"
	"github.com/pool/pool/sshpool/internal/agent/ledger"
	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/wait"
)

// restoreLimit is longer than a supervisor takes to notice by itself that its claim was deleted.
const restoreLimit = 3 * time.Second

// restoring notes since when claims have been missing, so that those which cannot be written again
// delay one call and not every one.
type restoring struct {
	mu    sync.Mutex
	since time.Time
}

func (r *restoring) worthWaiting(missing bool) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !missing {
		r.since = time.Time{}
		return false
	}
	r.since = cmp.Or(r.since, time.Now())
	return time.Since(r.since) < restoreLimit
}

// withClaims runs do under the ledger's lock, with all claims. If some were deleted, it first gives
// their supervisors a moment to write them again. After that the view's Trouble admits nothing.
func (s *server) withClaims(ctx context.Context, patience time.Duration, do func(ledger.View) error) error {
	for backoff := (wait.Backoff{First: 10 * time.Millisecond, Most: 200 * time.Millisecond}); ; {
		var links []control.Link
		again := false
		err := s.ledger.Locked(patience, func() error {
			view := s.ledger.Read()
			links = s.linksTo(view.Missing)
			live := map[string]bool{}
			for _, link := range links {
				live[link.Token] = true
			}
			s.ledger.Tidy(view, live)
			holdsShare := func(node ledger.Missing) bool { return node.PID > 0 }
			again = s.restoring.worthWaiting(len(links) > 0 || slices.ContainsFunc(view.Missing, holdsShare)) && s.ledger.Unwritable() == ""
			if again {
				return nil
			}
			return do(view)
		})
		if !again {
			return err
		}
		limited, cancel := context.WithTimeout(ctx, time.Second)
		each(len(links), 16, func(i int) { _ = links[i].Restore(limited) })
		cancel()
		if !backoff.Pause(ctx) {
			return ctx.Err()
		}
	}
}

// linksTo finds the supervisors of this account's missing claims. Another account's answer only their own.
func (s *server) linksTo(missing []ledger.Missing) (links []control.Link) {
	if len(missing) == 0 {
		return nil
	}
	wanted := map[ledger.Missing]bool{}
	for _, node := range missing {
		wanted[node] = true
	}
	for _, link := range control.Listening(s.sys) {
		if wanted[ledger.Missing{UID: s.sys.UID, PID: link.PID}] || wanted[ledger.Missing{UID: s.sys.UID, Token: link.Token}] {
			links = append(links, link)
		}
	}
	return links
}

// describeMissing returns this account's live nodes that the view lacks, as their supervisors
// know them or else as their records have them.
func (s *server) describeMissing(ctx context.Context, view ledger.View) []record.Node {
	links := s.linksTo(view.Missing)
	nodes := make([]record.Node, len(links))
	each(len(links), 64, func(i int) {
		if found, ok := s.askOne(ctx, links[i]); ok {
			nodes[i] = found.Node
		} else if rec, err := s.ledger.Record(links[i].Token); err == nil && rec.Claim.Process.PID == links[i].PID {
			nodes[i] = s.ledger.Node(rec)
			nodes[i].Status = record.Status{State: record.StateStarting, Reason: "its claim was deleted, and its supervisor does not answer"}
			if rec.Claim.Phase == record.Queued {
				nodes[i].Status.State = record.StateQueued
			}
		}
	})
	return slices.DeleteFunc(nodes, func(n record.Node) bool { return n.Token == "" || n.End != nil })
}

// restoreOrphanClaim is for a node that runs on with neither a claim nor a supervisor to write it again.
// If this fails, the next look at the node tries again.
func (s *server) restoreOrphanClaim(token string) {
	_ = s.ledger.Locked(time.Second, func() error {
		rec, err := s.ledger.Record(token)
		if err != nil || rec.End != nil || s.ledger.HasClaim(token) {
			return err
		}
		return s.ledger.PutClaim(rec.Claim)
	})
}
