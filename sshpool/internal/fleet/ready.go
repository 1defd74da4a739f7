package fleet

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/wire"
	"github.com/pool/pool/sshpool/internal/remote"
)

// How much of a failed worker's log its error carries.
const (
	tailLines = 12
	tailBytes = 2 << 10
)

// awaitReady returns at the first node that fails.
func (a *attempt) awaitReady(ctx context.Context) error {
	if a.job.Queue {
		return nil
	}
	group, ctx := errgroup.WithContext(ctx)
	for _, p := range a.parts {
		for i := range p.nodes {
			if !p.nodes[i].Status.WasReady {
				group.Go(func() error { return a.awaitNode(ctx, p, &p.nodes[i]) })
			}
		}
	}
	return group.Wait()
}

func (a *attempt) awaitNode(ctx context.Context, p *part, node *record.Node) error {
	for !node.Status.WasReady && node.End == nil {
		if node.Status.Stuck {
			return fmt.Errorf("%s: %s", Node{Node: *node, Host: p.host}.ID(), node.Status.Reason)
		}
		now, err := persistFor(ctx, a.fleet, p.host, wire.Await, wire.AwaitArgs{Ref: wire.Ref{Token: node.Token}, Until: wire.Ready}, wire.Poll, p.host.Target.Timeout)
		if err != nil {
			return a.verdict(ctx, p, "", err)
		}
		*node = now
	}
	if node.Status.WasReady {
		return nil
	}
	failed := Node{Node: *node, Host: p.host}
	if node.End.Cause != record.CauseStart && node.End.Cause != record.CauseLost && node.End.Cause != record.CauseReboot {
		// Somebody meant it to end, or it would end the same way anywhere.
		return fmt.Errorf("%s ended before it was ready (%s)", failed.ID(), strings.TrimSuffix(string(node.End.Cause)+": "+node.End.Reason, ": "))
	}
	failure := errors.New(p.host.Name() + ": " + node.End.Reason + a.logTail(ctx, failed))
	a.mu.Lock()
	defer a.mu.Unlock()
	if !a.passedOver[p.host].lasting {
		a.failures = append(a.failures, failure)
		a.passedOver[p.host] = setback{why: "the worker failed there", broken: true, lasting: true}
	}
	return errAgain
}

// logTail is empty for a node in the foreground, whose output has been shown already.
func (a *attempt) logTail(ctx context.Context, node Node) string {
	if a.job.Attached {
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
