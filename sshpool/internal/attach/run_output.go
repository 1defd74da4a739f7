package attach

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/pool/pool/sshpool/internal/agent/wire"
	"github.com/pool/pool/sshpool/internal/fleet"
	"github.com/pool/pool/sshpool/internal/shipment"
)

// follow makes a node a member of the run, and begins to pass on its output.
func (r *run) follow(ctx context.Context, node fleet.Node, files *shipment.Shipment, fail context.CancelCauseFunc) {
	m := &member{Node: node, guard: shipment.NewGuard(files, "."+folderName(node)), read: make(chan struct{})}
	r.mu.Lock()
	r.members[node.Token] = m
	var to Streams
	if r.Output != nil {
		to.Stdout, to.Stderr = r.Output(node.Public())
	}
	r.mu.Unlock()
	reader := logReader{
		log:    r.fleet.Log,
		host:   node.Host,
		to:     to,
		args:   wire.ReadArgs{Ref: node.Ref(), Follow: true, Consume: true},
		outage: untilExpired(node),
	}
	go func() {
		defer close(m.read)
		first, err := reader.next(ctx)
		if err == nil {
			m.missing, err = reader.copyFrom(ctx, first)
		}
		if wire.HasCode(err, wire.NoNode) {
			err = errors.New("its record and its log were deleted before all had been read")
		}
		if err != nil {
			fail(fmt.Errorf("the output of %s: %w", node.ID(), err))
		}
	}()
}

func (r *run) awaitReaders(ctx context.Context) {
	for _, m := range r.members {
		select {
		case <-m.read:
		case <-ctx.Done():
			return
		}
	}
}

// awaitReadersBriefly leaves behind a reader that is blocked in the caller's Write.
func (r *run) awaitReadersBriefly() {
	ctx, cancel := context.WithTimeout(context.Background(), 500*time.Millisecond)
	defer cancel()
	r.awaitReaders(ctx)
}

// awaitReadersWhileConnected waits for the readers of the nodes that have ended. A node that has
// not is stuck, and so is its reader.
func (r *run) awaitReadersWhileConnected(ctx context.Context) {
	members, handles := r.listMembers()
	for i, found := range fleet.Find(ctx, handles, wire.Now) {
		if found.Node.End != nil {
			members[i].awaitReaderWhileConnected(ctx)
		}
	}
}

func (m *member) awaitReaderWhileConnected(ctx context.Context) {
	for {
		changed := m.Host.NextChange()
		if !m.Host.State().Connected {
			return
		}
		select {
		case <-changed:
		case <-m.read:
			return
		case <-ctx.Done():
			return
		}
	}
}

func (r *run) listMembers() (members []*member, handles []fleet.Handle) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, m := range r.members {
		members = append(members, m)
		handles = append(handles, m.Handle())
	}
	return members, handles
}
