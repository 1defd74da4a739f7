//go:build linux

package server_test

import (
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pool/pool/sshpool/internal/agent/proc"
	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/wire"
	"github.com/pool/pool/sshpool/internal/fakehost"
	"github.com/pool/pool/sshpool/internal/fleettest"
)

func TestAnAdoptionShutsOutTheEarlierHolder(t *testing.T) {
	onHost(t, 2, func(t *testing.T, c *client) {
		node := c.start(reservation(1))[0]
		assert.False(t, call(c.another(), wire.Hold, wire.HoldArgs{Owner: "tester", Worker: "w", Holder: "second", Epoch: 7}).Superseded)
		assert.Equal(t, "second", c.claims()[0].Holder)

		assert.True(t, call(c, wire.Hold, wire.HoldArgs{Owner: "tester", Worker: "w", Holder: "first"}).Superseded)
		stop := stopOf(node)
		stop.Owner, stop.Worker, stop.Holder = "tester", "w", "first"
		_, err := try(c, wire.Stop, stop)
		assert.True(t, wire.HasCode(err, wire.Superseded), err)
		_, err = try(c, wire.Reserve, reservation(1))
		assert.True(t, wire.HasCode(err, wire.Superseded), err)
		call(c, wire.Abort, wire.AbortArgs{Tokens: []string{node.Token}, Holder: "first"})
		assert.Equal(t, 1, c.lab.Workers())
	})
}

func TestAPidThatIsNoNodeIsNotSignalled(t *testing.T) {
	onHost(t, 1, func(t *testing.T, c *client) {
		bystander := c.host.Login("ann")
		worker := c.start(reservation(1))[0].Status.Worker
		refs := []wire.Ref{{PID: bystander.PID}, {PID: worker.PID}, {PID: 0}, {PID: 1}, {PID: -1}}
		results := call(c, wire.Stop, wire.StopArgs{Refs: refs, Cause: record.CauseStop}).Results
		require.Len(t, results, len(refs))
		for _, result := range results {
			require.NotNil(t, result.Failure)
			assert.Equal(t, wire.NoNode, result.Failure.Code)
		}
		assert.True(t, bystander.Alive())
		assert.Equal(t, 1, c.lab.Workers())
	})
}

func TestANodeIsStoppedByItsPidWhateverWasDeleted(t *testing.T) {
	for _, folder := range []string{"/claims", "/nodes", "/ids", "/"} {
		t.Run(folder, func(t *testing.T) {
			onHost(t, 1, func(t *testing.T, c *client) {
				node := c.start(reservation(1))[0]
				c.host.Delete(fleettest.Ledger + folder)
				result := call(c.another(), wire.Stop, stopOf(node)).Results[0]
				require.Nil(t, result.Failure)
				require.NotNil(t, result.Node.End)
				assert.Equal(t, record.CauseStop, result.Node.End.Cause)
				assert.Zero(t, c.lab.Workers())
			})
		})
	}
}

func TestAnOrphanWhoseClaimWasDeletedGetsItBackWhenItIsFound(t *testing.T) {
	onHost(t, 1, func(t *testing.T, c *client) {
		node := c.start(reservation(1))[0]
		c.host.Process(node.Process.PID).Signal(syscall.SIGKILL)
		c.host.Delete(fleettest.Ledger + "/claims")

		assert.Nil(t, call(c, wire.History, false)[0].End)
		require.Len(t, c.claims(), 1)
		assert.NotEmpty(t, call(c, wire.Reserve, reservation(1)).Refusal)
		require.Nil(t, call(c, wire.Stop, stopOf(node)).Results[0].Failure)
		assert.Zero(t, c.lab.Workers())
		assert.Empty(t, c.claims())
	})
}

func TestANodeThatWasReportedOutlastsAPowerCutAsARecord(t *testing.T) {
	onHost(t, 1, func(t *testing.T, c *client) {
		node := c.start(reservation(1))[0]
		c.host.PowerCut(nil)

		after := c.another()
		history := call(after, wire.History, false)
		require.Len(t, history, 1)
		assert.Equal(t, node.Token, history[0].Token)
		assert.Equal(t, record.CauseReboot, history[0].End.Cause)
		assert.Empty(t, after.claims())
	})
}

func TestAChangeReachesEveryMasterUnasked(t *testing.T) {
	onHost(t, 1, func(t *testing.T, c *client) {
		onlooker := c.another()
		onlooker.claims()
		onlooker.master.Calls()

		node := c.start(reservation(1))[0]
		time.Sleep(200 * time.Millisecond)
		assert.Len(t, onlooker.master.Hosts()[0].Claims(), 1)
		call(c, wire.Stop, stopOf(node))
		time.Sleep(200 * time.Millisecond)
		assert.Empty(t, onlooker.master.Hosts()[0].Claims())
		assert.Empty(t, onlooker.master.Calls())
	})
}

func TestCleanTakesOnlyTheOwnersEndedNodes(t *testing.T) {
	onHost(t, 3, func(t *testing.T, c *client) {
		wanted := reservation(3)
		wanted.Claims[2].Owner = "colleague"
		nodes := c.start(wanted)
		call(c, wire.Stop, stopOf(nodes[1]))
		call(c, wire.Stop, stopOf(nodes[2]))

		assert.NotEmpty(t, call(c, wire.Clean, wire.CleanArgs{Owner: "tester", DryRun: true}).Leftovers)
		assert.Len(t, call(c, wire.History, false), 3)
		assert.Empty(t, call(c, wire.Clean, wire.CleanArgs{Owner: "tester"}).Failure)
		history := call(c, wire.History, false)
		require.Len(t, history, 2)
		assert.ElementsMatch(t, []string{nodes[0].Token, nodes[2].Token}, []string{history[0].Token, history[1].Token})

		assert.Contains(t, call(c, wire.Clean, wire.CleanArgs{All: true}).Failure, "still has nodes here (1)")
		assert.Equal(t, 1, c.lab.Workers())
	})
}

func TestAPowerCutBringsBackNoSecretOfANodeThatWasCleaned(t *testing.T) {
	onHost(t, 1, func(t *testing.T, c *client) {
		args := startOf(reservation(1))
		args.Spec.Secrets = map[string][]byte{"token": []byte("hush")}
		node := call(c, wire.Commit, args).Nodes[0]
		// All that is written so far reaches the disk, but for the claim.
		c.host.Delete(fleettest.Ledger + "/claims")
		c.host.PowerCut(func() bool { return true })
		c = c.another()
		require.NotNil(t, call(c, wire.Await, wire.AwaitArgs{Refs: []wire.Ref{{Token: node.Token}}})[0].Node.End)
		require.Empty(t, call(c, wire.Clean, wire.CleanArgs{Owner: "tester"}).Failure)
		// A start syncs the folder of the records, and so the removal of the first.
		c.start(reservation(1))
		c.host.PowerCut(nil)

		c.another().claims()
		for path, content := range c.host.Files(fleettest.Ledger) {
			assert.NotEqual(t, "hush", content, path)
		}
	})
}

func TestANodeOfAnEarlierBootIsInTheHistoryWhileItsTeardownRuns(t *testing.T) {
	onHost(t, 1, func(t *testing.T, c *client) {
		args := startOf(reservation(1))
		args.Spec.Teardown = []string{"sleep", "30"}
		call(c, wire.Commit, args)
		c.host.PowerCut(nil)

		history := call(c.another(), wire.History, false)
		require.Len(t, history, 1)
		assert.Equal(t, record.StateStopping, history[0].Status.State)
		assert.Nil(t, history[0].End)
	})
}

func TestTwoStopsOfAnOrphanRunOneTeardownThoughItsRecordIsDeletedBetweenThem(t *testing.T) {
	onHost(t, 1, func(t *testing.T, c *client) {
		teardowns := 0
		c.lab.Programs["tidy"] = func(p *fakehost.Process) int { teardowns++; p.Sleep(3 * time.Second); return 0 }
		args := startOf(reservation(1))
		args.Spec.Teardown = []string{"tidy"}
		node := call(c, wire.Commit, args).Nodes[0]
		other := c.another()
		other.claims()
		c.host.Process(node.Process.PID).Signal(syscall.SIGKILL)

		c.host.SetExecTime(time.Second)
		time.AfterFunc(1500*time.Millisecond, func() { _, _ = try(other, wire.Stop, stopOf(node)) })
		time.AfterFunc(2200*time.Millisecond, func() { c.host.Delete(fleettest.Ledger + "/nodes") })
		call(c, wire.Stop, stopOf(node))
		time.Sleep(time.Minute)
		assert.Equal(t, 1, teardowns)
		assert.Empty(t, call(c, wire.History, false)[0].End.Reason, "the teardown was not cut short")
	})
}

func TestAStopSparesAStrangerWithThePidAndStartTimeOfAnEarlierBoot(t *testing.T) {
	onHost(t, 1, func(t *testing.T, c *client) {
		args := startOf(reservation(1))
		args.Spec.Teardown = []string{"sleep", "60"}
		node := call(c, wire.Commit, args).Nodes[0]

		c.host.PowerCut(nil)
		stranger := c.host.Login("ann")
		time.Sleep(time.Duration(node.Process.Start-stranger.Start) * proc.Tick)
		for stranger.PID < node.Process.PID {
			stranger = c.host.Login("ann")
		}
		require.Equal(t, node.Process, stranger.Process)

		// The teardown keeps the node from having ended, and only its cleaner still knows of it.
		c.claims()
		c.host.Delete(fleettest.Ledger + "/nodes")
		reply := call(c, wire.Stop, wire.StopArgs{Refs: []wire.Ref{{Token: node.Token}}, Cause: record.CauseStop})
		require.Nil(t, reply.Results[0].Failure)
		assert.True(t, stranger.Alive())
	})
}
