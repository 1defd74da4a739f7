//go:build linux

package server

import (
	"context"
	"path/filepath"

	"github.com/pool/pool/sshpool/internal/agent/disk"
	"github.com/pool/pool/sshpool/internal/agent/store"
	"github.com/pool/pool/sshpool/internal/agent/supervisor"
	"github.com/pool/pool/sshpool/internal/agent/wire"
)

// ahead is the work folder that is being filled for a reservation. Unless its node has taken it, it is removed when
// the transfer fails, the start is called off, the supervisor exits or the connection ends.
type ahead struct {
	*store.Ahead
	drop    context.CancelFunc
	dropped <-chan struct{}
}

func (s *server) fillAhead(ctx context.Context, cache store.Cache, args wire.PutArgs) *ahead {
	ctx, drop := context.WithCancel(ctx)
	a := &ahead{cache.NewAhead(filepath.Join(s.data(), workFolder), args.Blobs), drop, ctx.Done()}
	s.aheads.Store(args.Token, a)
	s.work.Go(func() {
		a.Fill(ctx, args.Files)
		<-ctx.Done()
		s.removeDraft(a.Dir)
	})
	return a
}

// removeDraft leaves that to another process, as it can take minutes. The agent must exit soon
// after its connection has ended, since its reservations last for as long as it lives.
func (s *server) removeDraft(dir string) {
	if !disk.Exists(s.sys.Disk, dir) {
		return
	}
	if _, err := s.sys.Launcher.Start(s.sys.Agent(store.RemoveDraftCommand, dir)); err != nil {
		_ = store.RemoveDraft(s.sys.Disk, dir)
	}
}

// takeAhead returns nil if the token has none.
func (s *server) takeAhead(token string) *ahead {
	stored, _ := s.aheads.LoadAndDelete(token)
	a, _ := stored.(*ahead)
	return a
}

func (s *server) dropAhead(token string) {
	if a := s.takeAhead(token); a != nil {
		a.drop()
	}
}

// order reports no failure: the supervisor is then dead, and the node is recorded as lost.
func (s *server) order(standby supervisor.Standby, orders supervisor.Orders) {
	a := s.takeAhead(orders.Record.Claim.Token)
	if a == nil {
		_ = standby.Order(orders)
		return
	}
	tell := standby.OrderBeforeFolder(orders)
	s.work.Go(func() { tell(a.Await()) })
	s.work.Go(func() {
		select {
		case <-standby.Done:
			a.drop()
		case <-a.dropped:
		}
	})
}
