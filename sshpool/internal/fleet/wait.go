package fleet

import (
	"context"
	"slices"
	"time"

	"github.com/pool/pool/sshpool/internal/agent/wire"
	"github.com/pool/pool/sshpool/internal/remote"
)

// WaitAll returns the nodes that it saw end, in the order of the targets.
func (f *Fleet) WaitAll(ctx context.Context, targets []Target) ([]Node, error) {
	nodes := make([]Node, len(targets))
	errs := Each(targets, func(i int, target Target) (err error) {
		nodes[i], err = f.wait(ctx, target)
		return err
	})
	ended := slices.DeleteFunc(nodes, func(n Node) bool { return n.End == nil })
	if len(ended) < len(targets) && (ctx.Err() != nil || f.Closed() != nil) {
		return ended, Join(ctx.Err(), f.Closed())
	}
	// A silent host is named once, however many of the nodes are on it.
	var silent Survey
	for i, err := range errs {
		if err == nil || remote.IsAnswer(err) {
			continue
		}
		host := targets[i].Host
		if !slices.ContainsFunc(silent, func(view View) bool { return view.Host == host }) {
			silent = append(silent, View{Host: host, Err: err})
		}
		errs[i] = nil
	}
	return ended, Join(append(errs, silent.Partial())...)
}

// wait returns the node once it has ended. Its host must answer now, and may then be away for any time.
func (f *Fleet) wait(ctx context.Context, target Target) (Node, error) {
	node, err := remote.Call(ctx, target.Host.Host, wire.Await, wire.AwaitArgs{Ref: target.Ref}, 0)
	if found := (Node{Node: node, Host: target.Host}); err != nil || node.End != nil {
		return found, err
	}
	return f.awaitEnd(ctx, Target{target.Host, wire.Ref{Token: node.Token}}, Forever)
}

func (f *Fleet) awaitEnd(ctx context.Context, target Target, outage time.Duration) (Node, error) {
	for {
		node, err := persistFor(ctx, f, target.Host, wire.Await, wire.AwaitArgs{Ref: target.Ref, Until: wire.Ended}, wire.Poll, outage)
		if err != nil || node.End != nil {
			return Node{Node: node, Host: target.Host}, err
		}
	}
}
