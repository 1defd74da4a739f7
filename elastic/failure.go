package elastic

import (
	"encoding/json"
	"fmt"
	"time"
)

// Failure is one thing that went wrong under a [Scaler]. A lack of room is none: [Scaler.Status] tells of that.
type Failure struct {
	Kind FailureKind `json:"kind"`
	At   time.Time   `json:"at"`
	// Node is empty if the failure is not about a node that has an id.
	Node NodeID `json:"node"`
	// Request is what backs off because of the failure, or nil. That of a node of the minimum is the zero Request.
	Request *Request `json:"request"`
	// Err is the Factory's or the Queue's own error, if a call failed. It is never nil.
	Err error `json:"error"`
}

// MarshalJSON writes the error as its text, and the request as [Node] does, with its labels and hosts.
func (f Failure) MarshalJSON() ([]byte, error) {
	type plain Failure
	return json.Marshal(struct {
		plain
		Request *requestJSON `json:"request"`
		Err     string       `json:"error"`
	}{plain(f), jsonOf(f.Request), textOf(f.Err)})
}

// FailureKind says what failed. Later versions may add kinds.
type FailureKind string

// The kinds of [Failure].
const (
	FailedStart  FailureKind = "start"  // Create failed, or the request is invalid
	FailedJoin   FailureKind = "join"   // a node was absent from the queue for Policy.JoinTimeout
	FailedEarly  FailureKind = "early"  // a node ended within 10 seconds, having had no work
	FailedNode   FailureKind = "node"   // any other node that had been ready ended, and not by the Scaler
	FailedHost   FailureKind = "host"   // a node's host stopped answering
	FailedStop   FailureKind = "stop"   // Shutdown failed
	FailedList   FailureKind = "list"   // Nodes failed, and not only in part
	FailedWatch  FailureKind = "watch"  // Watch ended, so the nodes are polled from now on
	FailedDemand FailureKind = "demand" // Demand failed
	FailedRetire FailureKind = "retire" // Retire failed, and not with ErrBusy
	FailedCordon FailureKind = "cordon" // Cordon failed
)

// callWarning is the log's message for a call that failed.
func (k FailureKind) callWarning() string {
	switch k {
	case FailedList:
		return "cannot list the nodes"
	case FailedWatch:
		return "polling the nodes, as they cannot be watched"
	case FailedDemand:
		return "cannot read the queue"
	case FailedRetire:
		return "cannot retire a node"
	case FailedCordon:
		return "cannot cordon a node"
	case FailedStop:
		return "cannot stop a node"
	default:
		return "cannot start a node"
	}
}

// endError says how a node ended, as far as that is known.
func endError(node Node) error {
	how := ""
	if node.Cause != "" {
		how += ", cause " + node.Cause
	}
	if node.ExitCode != nil {
		how += fmt.Sprint(", exit code ", *node.ExitCode)
	}
	if node.State == Exited && node.Reason != "" {
		how += ": " + node.Reason
	}
	return fmt.Errorf("node %s has ended%s", node.ID, how)
}
