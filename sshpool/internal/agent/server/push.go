//go:build linux

package server

import (
	"context"
	"time"

	"github.com/pool/pool/sshpool/internal/agent/ledger"
	"github.com/pool/pool/sshpool/internal/agent/wait"
	"github.com/pool/pool/sshpool/internal/agent/wire"
)

// The gaps between snapshots grow with the number of claims, so that a ledger of thousands takes no
// larger part of a core than one of fifty.
const (
	// Changes are left to gather for a while.
	leastGather    = 50 * time.Millisecond
	gatherPerClaim = time.Millisecond
	// A killed supervisor, a lapsed reservation and a full disk touch no file, so the ledger is
	// also read every so often.
	leastReread    = 2 * time.Second
	rereadPerClaim = 40 * time.Millisecond
	mostReread     = 30 * time.Second
)

// pushChanges keeps the master's picture of the host current, so that a start needs no look first.
func (s *server) pushChanges(ctx context.Context, stream *wire.Codec, sent wire.Snapshot, watcher *ledger.Watcher, changed <-chan struct{}) {
	for {
		claims := len(sent.Claims)
		due := time.Now().Add(min(max(leastReread, time.Duration(claims)*rereadPerClaim), mostReread))
		if !wait.For(ctx, changed, time.Until(due)) {
			return
		}
		// A start or a stop changes much, and ends with a snapshot of its own.
		for wait.Pause(ctx, max(leastGather, time.Duration(claims)*gatherPerClaim)) && s.changing.Load() > 0 && time.Now().Before(due) {
			continue
		}
		if ctx.Err() != nil {
			return
		}
		changed = watcher.Next()
		next := s.snapshot(ctx)
		// Another call's snapshot may have shown the master something that has passed since.
		known := next.Seq == sent.Seq+1 && next.SameLedger(&sent)
		sent = next
		if !known && stream.Reply(next) != nil {
			return
		}
	}
}
