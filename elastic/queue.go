package elastic

import (
	"context"
	"errors"
	"time"
)

// Queue is a task master as a [Scaler] sees it. The Queue hands out the work; the Scaler only
// supplies nodes. An implementation is safe for concurrent use, and every method returns soon
// after its context ends.
type Queue interface {
	// Demand describes one moment: a task is either waiting or on a node, never both.
	// While it fails, the Scaler stops no node and starts only those of [Policy.MinNodes].
	Demand(ctx context.Context) (Demand, error)

	// Retire is asked before a node is shut down. Either the node has no work, and gets none
	// from now on, even if it joins only later; or the result is [ErrBusy] and nothing changes.
	// The check and the change are one step, so that no task is handed out between them.
	// The promise ends with the node: a Factory may give its id to a later one.
	Retire(ctx context.Context, id NodeID) error
}

// ErrBusy is how a Queue keeps a node that it was asked to retire.
var ErrBusy = errors.New("the node is busy")

// Demand is what a Queue wants, and what it has. The Scaler does not change it.
type Demand struct {
	// Waiting has a request for each task that could run now and has no node.
	Waiting []Request
	// MinNodes is the least number of nodes to have, for a queue that counts in nodes.
	MinNodes int
	// Joined has each node whose worker has called in and not left.
	Joined map[NodeID]Load
	// Anonymous is for a queue that cannot tell who has joined. Every running node then counts
	// as joined and not busy, so that only MinNodes and Retire protect its work.
	Anonymous bool
}

// Load is a Queue's use of one node. The zero value is an idle node.
type Load struct {
	// Busy is set while the node has work.
	Busy bool
	// Free is what a busy node has left for more tasks.
	Free Resources
	// LastBusy is when the node last had work, if the queue knows. Without it, a node whose
	// tasks all fall between two calls of Demand looks idle.
	LastBusy time.Time
}

// Cordoner is a Queue that can empty a busy node. Without it a node that has to go, as it is
// Draining, Outdated or beyond MaxNodes, stays until it happens to be idle, and a stream of small
// tasks can keep a large one waiting.
type Cordoner interface {
	// Cordon gives the node no new work, for good, and lets it finish what it has.
	Cordon(ctx context.Context, id NodeID) error
}

// Rejecter is a Queue that wants to know of requests that are invalid, or that no host could ever hold.
type Rejecter interface {
	// Reject is told of such a request, with an [ErrUnsatisfiable]. If the request
	// goes on waiting, it is tried and rejected again now and then.
	Reject(ctx context.Context, req Request, cause error)
}
