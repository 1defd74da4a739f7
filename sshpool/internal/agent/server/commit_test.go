//go:build linux

package server_test

import (
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/wire"
	"github.com/pool/pool/sshpool/internal/fakehost"
	"github.com/pool/pool/sshpool/internal/fleettest"
)

func TestAReservationIsAllOrNone(t *testing.T) {
	onHost(t, 2, func(t *testing.T, c *client) {
		assert.NotEmpty(t, call(c, wire.Reserve, reservation(3)).Refusal)
		assert.Empty(t, c.claims())

		both := reservation(2)
		assert.Len(t, call(c, wire.Reserve, both).Nodes, 2)
		assert.Len(t, call(c, wire.Reserve, both).Nodes, 2, "a repeat finds its claims")
		assert.NotEmpty(t, call(c.another(), wire.Reserve, reservation(1)).Refusal)
	})
}

func TestAReservationEndsWithItsDeadlineOrItsConnection(t *testing.T) {
	for name, lapse := range map[string]func(*client){
		"deadline":   func(*client) { time.Sleep(reservedFor + time.Second) },
		"connection": func(c *client) { c.master.Link.Cut(c.host); time.Sleep(time.Second) },
	} {
		t.Run(name, func(t *testing.T) {
			onHost(t, 1, func(t *testing.T, c *client) {
				reserved := reservation(1)
				call(c, wire.Reserve, reserved)
				lapse(c)
				other := c.another()
				assert.Empty(t, other.claims())
				assert.Equal(t, "the reservation has lapsed, or was lost with its connection", call(other, wire.Commit, commitOf(reserved)).Refusal)
				assert.Empty(t, c.lab.Runs())
			})
		})
	}
}

func TestACommitThatComesTwiceAtOnceRunsOneWorker(t *testing.T) {
	onHost(t, 4, func(t *testing.T, c *client) {
		args := startOf(reservation(1))
		var pids [2]int
		var both sync.WaitGroup
		for i, caller := range []*client{c, c.another()} {
			both.Go(func() {
				if reply, err := try(caller, wire.Commit, args); assert.NoError(t, err) && assert.Len(t, reply.Nodes, 1) {
					pids[i] = reply.Nodes[0].Process.PID
				}
			})
		}
		both.Wait()
		assert.Equal(t, pids[0], pids[1])
		assert.Len(t, c.lab.Runs(), 1)
	})
}

func TestACommitWaitsForNoVictim(t *testing.T) {
	onHost(t, 1, func(t *testing.T, c *client) {
		idle := reservation(1)
		idle.Claims[0].Preemptible = true
		victim := c.start(idle)[0]

		needy := reservation(1)
		needy.Victims = []string{victim.Token}
		require.Empty(t, call(c, wire.Reserve, needy).Refusal)
		commit := commitOf(needy)
		commit.Victims = needy.Victims
		require.ErrorContains(t, call(c, wire.Commit, commit).Failure, "a preempted node has not ended")
		assert.Len(t, c.lab.Runs(), 1)

		call(c, wire.Stop, stopOf(victim))
		assert.Equal(t, record.StateRunning, call(c, wire.Commit, commit).Nodes[0].Status.State)
	})
}

func TestARefusedRepeatKeepsTheFirstCallFromStartingLater(t *testing.T) {
	onHost(t, 1, func(t *testing.T, c *client) {
		rival := c.start(reservation(1))[0]
		first := reservation(1)
		repeat := first
		repeat.Again = true
		require.NotEmpty(t, call(c, wire.Commit, startOf(repeat)).Refusal)

		call(c, wire.Stop, stopOf(rival))
		assert.NotEmpty(t, call(c, wire.Commit, startOf(first)).Refusal)
		assert.Zero(t, c.lab.Workers())
	})
}

func TestAnAbortUndoesAStartAtAnyStage(t *testing.T) {
	for name, begin := range map[string]func(*client, wire.ReserveArgs){
		"before it arrives": func(*client, wire.ReserveArgs) {},
		"reserved":          func(c *client, args wire.ReserveArgs) { call(c, wire.Reserve, args) },
		"running":           func(c *client, args wire.ReserveArgs) { c.start(args) },
	} {
		t.Run(name, func(t *testing.T) {
			onHost(t, 2, func(t *testing.T, c *client) {
				wanted := reservation(2)
				begin(c, wanted)
				call(c, wire.Abort, wire.AbortArgs{Tokens: tokensOf(wanted), Unanswered: true})
				ran := c.lab.Runs()

				call(c, wire.Commit, startOf(wanted))
				assert.Equal(t, ran, c.lab.Runs(), "a commit that comes late starts nothing")
				assert.Zero(t, c.lab.Workers())
				assert.Empty(t, c.claims())
			})
		})
	}
}

func TestACommitThatAnAbortOvertookStartsNothingThoughTheLedgerIsDeleted(t *testing.T) {
	onHost(t, 1, func(t *testing.T, c *client) {
		wanted := reservation(1)
		call(c, wire.Abort, wire.AbortArgs{Tokens: tokensOf(wanted), Unanswered: true})
		c.host.Delete(fleettest.Ledger)
		assert.Equal(t, wire.Lapsed, call(c, wire.Commit, startOf(wanted)).Refusal)
		assert.Empty(t, c.lab.Runs())
	})
}

func TestAnAbortThatCannotBeNotedFailsOnlyIfACommitMayCome(t *testing.T) {
	onHost(t, 1, func(t *testing.T, c *client) {
		c.claims()
		c.host.SetSpace(fakehost.ReadOnly)
		args := wire.AbortArgs{Tokens: tokensOf(reservation(1))}
		call(c, wire.Abort, args)

		args.Unanswered = true
		_, err := try(c, wire.Abort, args)
		assert.ErrorContains(t, err, "read-only")
	})
}

func TestATokenThatIsAPathIsRefused(t *testing.T) {
	onHost(t, 1, func(t *testing.T, c *client) {
		wanted := reservation(1)
		wanted.Claims[0].Token = "../../../elsewhere"
		_, err := try(c, wire.Commit, startOf(wanted))
		require.ErrorContains(t, err, "a reservation needs a token")
		assert.NotEmpty(t, call(c, wire.Commit, commitOf(wanted)).Refusal)
		found := call(c, wire.Await, wire.AwaitArgs{Refs: []wire.Ref{{Token: wanted.Claims[0].Token}}})
		assert.Equal(t, wire.NoNode, found[0].Failure.Code)
	})
}

func TestARepeatedStartFindsItsNodeWhateverWasDeleted(t *testing.T) {
	for _, folder := range []string{"/claims", "/nodes", "/ids", "/"} {
		t.Run(folder, func(t *testing.T) {
			onHost(t, 2, func(t *testing.T, c *client) {
				wanted := reservation(1)
				first := c.start(wanted)[0]
				c.host.Delete(fleettest.Ledger + folder)
				wanted.Again = true
				assert.Equal(t, first.Process, c.another().start(wanted)[0].Process)
				assert.Len(t, c.lab.Runs(), 1)
			})
		})
	}
}
