package elastictest

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/pool/pool/elastic"
)

// Subject is what the conformance suite tests. Only Factory is required: the checks that
// need one of the others are skipped without it.
type Subject struct {
	// Factory starts a worker that runs until it is shut down, and has no Request of its own.
	Factory elastic.Factory
	// Stuck shares Factory's host, and starts a worker that never becomes ready.
	Stuck elastic.Factory
	// Rival is a second master of Factory's worker, and an [elastic.Adopter].
	Rival elastic.Factory
}

// patience bounds each wait, so that a Factory that hangs fails a check of its own.
const patience = 2 * time.Minute

// Run checks that a Factory keeps the contract of package elastic. For each check it calls open,
// which returns a fresh Subject whose only host is the given one, and registers the cleanup that
// ends any node left on it.
func Run(t *testing.T, open func(t *testing.T, host Host) Subject) {
	t.Helper()
	for _, check := range []struct {
		name string
		run  func(*trial)
	}{
		{"a created node is listed until it is shut down", checkLife},
		{"a node has at least what was asked for", checkResources},
		{"a CPU range takes what is free within it", checkRanges},
		{"an exclusive node has its host to itself", checkExclusive},
		{"not now is told apart from never", checkRefusals},
		{"concurrent creates never over-grant", checkRace},
		{"capacity is back when Shutdown returns", checkCapacityReturns},
		{"Shutdown is idempotent", checkIdempotence},
		{"a starting node can be shut down", checkShutdownWhileStarting},
		{"a Create that is cancelled beforehand leaves no node", checkCancelledEarly},
		{"a Create that is cancelled midway leaves no node", checkCancelledMidway},
		{"Adopt takes the nodes over and supersedes their master", checkAdoption},
		{"a superseded master is refused at its very next call", checkFencing},
		{"Watch reports each node's life in order", checkWatch},
	} {
		t.Run(check.name, func(t *testing.T) {
			host := Host{Name: "h1", CPU: 4, Memory: 4 * elastic.GiB, Scratch: elastic.GiB, GPU: 2, Labels: map[string]string{"rack": "a"}}
			check.run(&trial{T: t, Subject: open(t, host), host: host})
		})
	}
}

// trial is one check's Subject, with calls that fail the test.
type trial struct {
	*testing.T
	Subject
	host Host
}

func (t *trial) ctx() context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return ctx
}

func (t *trial) create(req elastic.Request) elastic.Node {
	t.Helper()
	node, err := t.Factory.Create(t.ctx(), req)
	if err != nil {
		t.Fatalf("Create(%v): %v", req, err)
	}
	return node
}

func (t *trial) shutdown(id elastic.NodeID) {
	t.Helper()
	if err := t.Factory.Shutdown(t.ctx(), id); err != nil {
		t.Fatalf("Shutdown(%s): %v", id, err)
	}
}

func (t *trial) nodes(f elastic.Factory) []elastic.Node {
	t.Helper()
	nodes, err := f.Nodes(t.ctx())
	if err != nil {
		t.Fatalf("Nodes: %v", err)
	}
	return nodes
}

// refuses wants exactly one of the two refusals, as a caller waits on one and not on the other.
func (t *trial) refuses(req elastic.Request, want error) {
	t.Helper()
	_, err := t.Factory.Create(t.ctx(), req)
	if !errors.Is(err, want) || (errors.Is(err, elastic.ErrNoCapacity) && errors.Is(err, elastic.ErrUnsatisfiable)) {
		t.Fatalf("Create(%v) returned %v; want only %q", req, err, want)
	}
}

func (t *trial) same(got []elastic.Node, want ...elastic.Node) {
	t.Helper()
	if !slices.Equal(idsOf(got), idsOf(want)) {
		t.Fatalf("the nodes are %v; want %v", idsOf(got), idsOf(want))
	}
}

func (t *trial) eventually(what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func idsOf(nodes []elastic.Node) (ids []elastic.NodeID) {
	for _, node := range nodes {
		ids = append(ids, node.ID)
	}
	slices.Sort(ids)
	return ids
}
