package elastic

import "time"

// Status is what a [Scaler] knew at its latest decision. Its lists are the caller's own. The maps
// and slices inside their nodes and requests are shared, and must not be changed.
type Status struct {
	// Running is set while Run is under way.
	Running bool `json:"running"`
	// At is when this was true. It is zero before the first Run.
	At time.Time `json:"at,omitzero"`
	// Nodes are the oldest first. Starts that have no node yet come last, without an id.
	Nodes []NodeStatus `json:"nodes"`
	// Waiting accounts for all of [Demand.Waiting], the largest requests first. It is empty while Demand fails.
	Waiting []Wait `json:"waiting"`
	// Backoffs are the requests whose latest start failed, the next to be tried first.
	Backoffs []Backoff `json:"backoffs"`
	// Failing holds the calls other than Create whose latest attempt failed.
	Failing []Failure `json:"failing"`
}

// NodeStatus is a node, and what a [Scaler] makes of it.
type NodeStatus struct {
	// Node has only a state and the expected resources until its Create has returned.
	Node  Node  `json:"node"`
	Phase Phase `json:"phase"`
	// Reason says why a node is cordoned or stopping, if the Scaler is the cause: "it is idle".
	Reason string `json:"reason"`
}

// Phase is where a node is between a Factory and a Queue. Later versions may add phases.
type Phase string

// The phases of a node.
const (
	PhaseStarting Phase = "starting" // it is not ready yet
	PhaseJoining  Phase = "joining"  // it is ready, and the queue does not list it
	PhaseIdle     Phase = "idle"     // it has joined, and has no work, or the queue is anonymous
	PhaseBusy     Phase = "busy"     // it has work
	PhaseCordoned Phase = "cordoned" // it gets no new work, and goes once it has none
	PhaseStopping Phase = "stopping" // it is being retired or shut down
	PhaseUnknown  Phase = "unknown"  // its host does not answer
)

// Wait is equal requests that wait for the same reason.
type Wait struct {
	Request Request    `json:"request"`
	Count   int        `json:"count"`
	Reason  WaitReason `json:"reason"`
	// Err is why the latest start for such a request failed, or nil. It is the Factory's own error, if Create gave one.
	Err error `json:"error"`
}

// WaitReason is one word for why a request waits. Later versions may add words.
type WaitReason string

// The reasons for a [Wait].
const (
	WaitQueue         WaitReason = "queue"         // a node has room for it, and the queue has yet to hand it out
	WaitStarting      WaitReason = "starting"      // a node for it is starting, or has yet to join
	WaitNoCapacity    WaitReason = "no_capacity"   // the Factory has no room now
	WaitUnsatisfiable WaitReason = "unsatisfiable" // it is invalid, or no host could ever hold it
	WaitFailed        WaitReason = "failed"        // the latest start for it failed
	WaitMakingWay     WaitReason = "making_way"    // nodes are making way, for it or for another request
	WaitAdoption      WaitReason = "adoption"      // a host has been silent from the outset; see Policy.AdoptTimeout
	WaitMaxNodes      WaitReason = "max_nodes"     // Policy.MaxNodes is reached
	WaitMaxStarting   WaitReason = "max_starting"  // Policy.MaxStarting is reached
	WaitMaxStarts     WaitReason = "max_starts"    // Policy.MaxStarts is used up
)

// Backoff is a request that is not tried again for a while.
type Backoff struct {
	// Request is the zero Request for the nodes of a minimum.
	Request Request `json:"request"`
	// Until is when the next try is due. It is in the past while that try is under way.
	Until time.Time `json:"until"`
	// Err is as in [Wait], and never nil.
	Err error `json:"error"`
}
