package fleet

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/pool/pool/sshpool/internal/agent/wire"
	"github.com/pool/pool/sshpool/internal/remote"
)

// Target names a node to act on.
type Target struct {
	Host *Host
	Ref  wire.Ref
}

// Target is the node's.
func (n Node) Target() Target { return Target{n.Host, n.Ref()} }

// Stop ends nodes, and returns those that have ended. The error has every other one.
// Leaders go after all the rest.
func (f *Fleet) Stop(ctx context.Context, targets []Target, how wire.StopArgs) ([]Node, error) {
	if len(targets) < 2 {
		return f.stopTogether(ctx, targets, how)
	}
	leads := make(map[Target]bool)
	groups := byHost(targets, func(t Target) *Host { return t.Host })
	// A connection's first snapshot tells who leads, at no extra call.
	down := Each(groups, func(_ int, group []Target) error { return group[0].Host.Connect(ctx) })
	var reachable []Target
	for i, group := range groups {
		if down[i] != nil {
			continue
		}
		reachable = append(reachable, group...)
		for _, claim := range group[0].Host.State().Snapshot.Claims {
			if claim.Leads {
				leads[Target{group[0].Host, wire.Ref{Token: claim.Token}}] = true
				leads[Target{group[0].Host, wire.Ref{PID: claim.Process.PID}}] = true
			}
		}
	}
	followers, first := f.stopTogether(ctx, slices.DeleteFunc(slices.Clone(reachable), func(t Target) bool { return leads[t] }), how)
	leaders, second := f.stopTogether(ctx, slices.DeleteFunc(reachable, func(t Target) bool { return !leads[t] }), how)
	return append(followers, leaders...), Join(append(down, first, second)...)
}

func (f *Fleet) stopTogether(ctx context.Context, targets []Target, how wire.StopArgs) ([]Node, error) {
	groups := byHost(targets, func(t Target) *Host { return t.Host })
	ended := make([][]Node, len(groups))
	errs := Each(groups, func(i int, group []Target) (err error) {
		args := how
		for _, target := range group {
			args.Refs = append(args.Refs, target.Ref)
		}
		ended[i], err = f.stopOn(ctx, group[0].Host, args)
		return err
	})
	return slices.Concat(ended...), Join(errs...)
}

func (f *Fleet) stopOn(ctx context.Context, host *Host, args wire.StopArgs) (ended []Node, _ error) {
	var errs []error
	for since := time.Now(); len(args.Refs) > 0; {
		reply, err := remote.Call(ctx, host.Host, wire.Stop, args, wire.Poll)
		if remote.IsLost(err) && ctx.Err() == nil {
			reply, err = remote.Call(ctx, host.Host, wire.Stop, args, wire.Poll)
		}
		if err == nil && len(reply.Results) != len(args.Refs) {
			err = &remote.Error{Host: host.Name(), Err: errors.New("its reply makes no sense")}
		}
		if err != nil {
			return ended, Join(append(errs, err)...)
		}
		args.Refs = nil
		for _, result := range reply.Results {
			node := Node{Node: result.Node, Host: host}
			if result.Failure != nil {
				errs = append(errs, &remote.Error{Host: host.Name(), Err: result.Failure})
			} else if node.End != nil {
				ended = append(ended, node)
			} else if err := overdue(node, since, args.Grace); err != nil {
				errs = append(errs, err)
			} else {
				args.Refs = append(args.Refs, node.Ref())
			}
		}
	}
	return ended, Join(errs...)
}

// overdue fails for a node that will not end. Its claim stays.
func overdue(node Node, since time.Time, grace time.Duration) error {
	switch {
	case node.Status.Stuck:
		return fmt.Errorf("%s: %s", node.ID(), node.Status.Reason)
	case time.Since(since) > max(grace, node.Grace)+wire.TeardownLimit+time.Minute:
		return fmt.Errorf("%s is still stopping; its claim holds until it has ended", node.ID())
	}
	return nil
}
