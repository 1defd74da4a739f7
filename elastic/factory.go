package elastic

import "context"

// Factory supplies the nodes of one worker. An implementation is safe for concurrent
// use, and every method returns soon after its context ends.
type Factory interface {
	// Create starts a node with at least the requested resources, and returns when it is
	// ready. A Create that fails or is cancelled leaves no node, unless the error is
	// [ErrOutcomeUnknown]. With no room it returns [ErrNoCapacity] or [ErrUnsatisfiable].
	//
	// An ErrNoCapacity may have the method FitsWithout(nodes []NodeID) bool, which reports
	// without blocking whether the request would have fitted but for those nodes of one host.
	// A [Scaler] then stops only the idle nodes that are in the way; otherwise it has to try.
	Create(ctx context.Context, req Request) (Node, error)

	// Nodes lists the live nodes, those still starting too. When some hosts are silent it
	// returns what it saw beside a [*PartialError], with the nodes last seen on those
	// hosts as [Unknown].
	Nodes(ctx context.Context) ([]Node, error)

	// Shutdown ends a node, also one that is still starting, and returns once its
	// resources are free. It succeeds for a node that has already ended.
	Shutdown(ctx context.Context, id NodeID) error
}

// Adopter is a Factory whose nodes can outlive their master.
type Adopter interface {
	// Adopt takes over the nodes that an earlier master of the same worker left, and
	// returns them as Nodes does. From then on that master gets [ErrSuperseded]. A node that it
	// was starting may be taken over too, and then stays even if its Create is cancelled.
	Adopt(ctx context.Context) ([]Node, error)
}

// Watcher is a Factory that reports changes as they happen.
type Watcher interface {
	// Watch calls report for each event, one at a time, until ctx ends, and then returns
	// ctx's error. It begins with the events that the live nodes have already had.
	Watch(ctx context.Context, report func(Event)) error
}

// Event is a change in one node.
type Event struct {
	Kind EventKind
	Node Node
}

// EventKind says what happened to a node.
type EventKind string

// The kinds of [Event].
const (
	// NodeStarted: the node exists.
	NodeStarted EventKind = "started"
	// NodeReady: the node is [Running], for the first time or after it was lost.
	NodeReady EventKind = "ready"
	// NodeExited: the node has ended.
	NodeExited EventKind = "exited"
	// NodeLost: the node's host stopped answering, and the node is [Unknown].
	NodeLost EventKind = "lost"
)
