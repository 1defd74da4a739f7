package fleet

import (
	"context"
	"sync"
	"time"

	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/wire"
	"github.com/pool/pool/sshpool/internal/remote"
)

// Outage says for how long a node's host may be away before a wait for the node fails.
type Outage func(Node) time.Duration

// AnyOutage never gives up.
func AnyOutage(Node) time.Duration { return remote.Forever }

// Await sends one Found for each node: when it has reached a point in its life, or when that can
// no longer be told. A node that is stuck counts as having reached wire.Ready. The cost is a
// goroutine and a call in flight for each host, however many nodes there are. The caller calls stop.
func Await(ctx context.Context, nodes []Node, until wire.Until, outage Outage) (_ <-chan Found, stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	found := make(chan Found, len(nodes))
	var running sync.WaitGroup
	for _, share := range ByHost(Handles(nodes)) {
		w := &waiter{host: share.Host, until: until, found: found, pending: map[string][]int{}}
		for _, index := range share.Indexes {
			node := &nodes[index]
			w.outage = max(w.outage, outage(*node))
			w.pending[node.Token] = append(w.pending[node.Token], index)
			w.turns = append(w.turns, node.Token)
			if w.reached(&node.Node) {
				w.report(node.Token, node.Node, nil)
			}
		}
		running.Go(func() { w.run(ctx) })
	}
	return found, func() {
		cancel()
		running.Wait()
	}
}

// waiter waits for the nodes of one host. It learns of most from the snapshots that the host
// pushes. It also keeps one call in flight, about each node in turn, which is the quicker way to
// hear of a single node, makes a broken connection again, and finds a node whose supervisor died.
type waiter struct {
	host   *Host
	until  wire.Until
	outage time.Duration
	found  chan<- Found
	// pending leads from the token of each node that is still awaited to its indexes.
	pending map[string][]int
	// turns holds the tokens in the order in which to ask about them. Some are no longer pending.
	turns []string
}

func (w *waiter) run(ctx context.Context) {
	ctx, cancel := context.WithCancel(ctx)
	var calls sync.WaitGroup
	defer calls.Wait()
	defer cancel()

	replies := make(chan Found, 1)
	var asked string
	var changed <-chan struct{}
	for len(w.pending) > 0 {
		if asked == "" {
			asked = w.nextTurn()
			one := []Handle{{w.host, wire.Ref{Token: asked}}}
			calls.Go(func() { replies <- findThrough(ctx, one, w.until, w.outage)[0] })
		}
		if changed == nil {
			changed = w.host.NextChange()
			w.readSnapshot(ctx, asked)
			continue
		}
		select {
		case <-changed:
			changed = nil
		case reply := <-replies:
			w.take(asked, reply)
			asked = ""
		}
	}
}

func (w *waiter) nextTurn() string {
	for {
		token := w.turns[0]
		w.turns = w.turns[1:]
		if w.pending[token] != nil {
			w.turns = append(w.turns, token)
			return token
		}
	}
}

func (w *waiter) take(token string, reply Found) {
	switch {
	case reply.Err != nil && !remote.IsAnswer(reply.Err):
		for token := range w.pending {
			w.report(token, record.Node{}, reply.Err)
		}
	case reply.Err != nil || w.reached(&reply.Node.Node):
		w.report(token, reply.Node.Node, reply.Err)
	}
}

// readSnapshot reports the nodes that the host shows to be ready, and asks in one call after those
// that it no longer shows. They have most likely ended, but their claims may have been deleted.
func (w *waiter) readSnapshot(ctx context.Context, asked string) {
	state := w.host.State()
	if !state.Connected {
		return
	}
	shown := make(map[string]bool, len(state.Snapshot.Claims))
	for i := range state.Snapshot.Claims {
		claim := &state.Snapshot.Claims[i]
		shown[claim.Token] = true
		if w.reached(claim) {
			w.report(claim.Token, *claim, nil)
		}
	}
	var gone []Handle
	for token := range w.pending {
		if !shown[token] && token != asked {
			gone = append(gone, Handle{w.host, wire.Ref{Token: token}})
		}
	}
	// What a broken connection keeps from this call is asked again when it is back.
	for i, found := range Find(ctx, gone, w.until) {
		if remote.IsAnswer(found.Err) || w.reached(&found.Node.Node) {
			w.report(gone[i].Ref.Token, found.Node.Node, found.Err)
		}
	}
}

func (w *waiter) reached(node *record.Node) bool {
	return node.End != nil || (w.until == wire.Ready && (node.Status.WasReady || node.Status.Stuck))
}

// report does nothing for a node that is not pending.
func (w *waiter) report(token string, node record.Node, err error) {
	for _, index := range w.pending[token] {
		w.found <- Found{Index: index, Node: Node{Node: node, Host: w.host}, Err: err}
	}
	delete(w.pending, token)
}
