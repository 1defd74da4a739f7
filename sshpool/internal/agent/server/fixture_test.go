//go:build linux

package server_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/wire"
	"github.com/pool/pool/sshpool/internal/fakehost"
	"github.com/pool/pool/sshpool/internal/fleet"
	"github.com/pool/pool/sshpool/internal/fleettest"
	"github.com/pool/pool/sshpool/internal/remote"
)

const reservedFor = time.Minute

// client makes single calls to the agent of one host, with none of a master's own care.
type client struct {
	t      *testing.T
	lab    *fleettest.Lab
	host   *fakehost.Host
	master *fleettest.Master
}

func onHost(t *testing.T, cpus int, test func(t *testing.T, c *client)) {
	t.Helper()
	fleettest.Run(t, []int{cpus}, func(t *testing.T, lab *fleettest.Lab) {
		test(t, &client{t: t, lab: lab, host: lab.Hosts[0], master: lab.NewMaster()})
	})
}

// another has a connection, and so an agent, of its own.
func (c *client) another() *client {
	other := *c
	other.master = c.lab.NewMaster()
	return &other
}

func try[A, R any](c *client, method wire.Method[A, R], args A) (R, error) {
	return remote.Call(c.t.Context(), c.master.Hosts()[0].Host, method, args, time.Minute)
}

func call[A, R any](c *client, method wire.Method[A, R], args A) R {
	c.t.Helper()
	reply, err := try(c, method, args)
	require.NoError(c.t, err)
	return reply
}

// reservation asks for so many nodes of one CPU.
func reservation(nodes int) wire.ReserveArgs {
	args := wire.ReserveArgs{Within: reservedFor}
	for range nodes {
		args.Claims = append(args.Claims, record.Claim{
			Token:   fleet.NewToken(),
			Owner:   "tester",
			Worker:  "w",
			Holder:  "first",
			Ordinal: record.NoOrdinal,
			Want:    record.Want{CPU: 1},
		})
	}
	return args
}

func tokensOf(args wire.ReserveArgs) (tokens []string) {
	for _, claim := range args.Claims {
		tokens = append(tokens, claim.Token)
	}
	return tokens
}

// commitOf starts a sleeper on each of the claims, which must have been reserved.
func commitOf(reserved wire.ReserveArgs) wire.CommitArgs {
	spec := wire.Spec{Command: []string{"sleep", "1000000"}, Vars: map[string]string{"POOL_WORKER": "w"}, ReadyTimeout: time.Minute}
	args := wire.CommitArgs{Spec: spec, Wait: wire.Poll}
	for _, token := range tokensOf(reserved) {
		args.Members = append(args.Members, wire.Member{Token: token})
	}
	return args
}

// startOf reserves and commits in one call.
func startOf(wanted wire.ReserveArgs) wire.CommitArgs {
	args := commitOf(wanted)
	args.Reserve = &wanted
	return args
}

func (c *client) start(wanted wire.ReserveArgs) []record.Node {
	c.t.Helper()
	reply := call(c, wire.Commit, startOf(wanted))
	require.Empty(c.t, reply.Refusal)
	return reply.Nodes
}

func (c *client) claims() []record.Node {
	c.t.Helper()
	return call(c, wire.Look, wire.LookArgs{}).Claims
}

func stopOf(node record.Node) wire.StopArgs {
	return wire.StopArgs{Refs: []wire.Ref{{PID: node.Process.PID}}, Cause: record.CauseStop}
}
