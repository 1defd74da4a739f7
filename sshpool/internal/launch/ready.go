package launch

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/wire"
	"github.com/pool/pool/sshpool/internal/fleet"
	"github.com/pool/pool/sshpool/internal/remote"
)

// How much of a failed worker's log its error carries.
const (
	tailLines = 12
	tailBytes = 2 << 10
)

// awaitReady returns at the first node that fails.
func (a *attempt) awaitReady(ctx context.Context) error {
	var slots []*record.Node
	for _, p := range a.parts {
		for i := range p.nodes {
			slots = append(slots, &p.nodes[i])
		}
	}
	oneTimeout := func(n fleet.Node) time.Duration { return n.Host.Destination().Timeout }
	results, stop := fleet.Await(ctx, a.nodes(), wire.Ready, oneTimeout)
	defer stop()
	for range slots {
		found := <-results
		if found.Err != nil {
			return a.hostFailed(ctx, found.Node.Host, found.Err)
		}
		if !found.Node.Status.WasReady {
			return a.neverReady(ctx, found.Node)
		}
		*slots[found.Index] = found.Node.Node
	}
	return nil
}

func (a *attempt) neverReady(ctx context.Context, node fleet.Node) error {
	if node.End == nil {
		return fmt.Errorf("%s: %s", node.ID(), node.Status.Reason)
	}
	switch node.End.Cause {
	case record.CauseStart, record.CauseLost, record.CauseReboot:
		return a.workerFailed(node.Host, errors.New(node.Host.Name()+": "+node.End.Reason+a.logTail(ctx, node)))
	}
	// Somebody meant it to end, or it would end the same way anywhere.
	why := strings.TrimSuffix(string(node.End.Cause)+": "+node.End.Reason, ": ")
	return fmt.Errorf("%s ended before it was ready (%s)", node.ID(), why)
}

// logTail is empty for a node in the foreground, whose output has been shown already.
func (a *attempt) logTail(ctx context.Context, node fleet.Node) string {
	if a.Foreground != nil {
		return ""
	}
	reply, err := remote.Call(ctx, node.Host.Host, wire.Tail, wire.TailArgs{Ref: node.Ref(), Lines: tailLines, Bytes: tailBytes}, 0)
	if err != nil || len(reply.Chunks) == 0 {
		return ""
	}
	tail := fmt.Appendf(nil, "; the end of its log (pool logs %s):\n", node.ID())
	for _, chunk := range reply.Chunks {
		tail = append(tail, chunk.Data...)
	}
	return strings.ReplaceAll(strings.TrimRight(string(tail), "\n"), "\n", "\n  | ")
}
