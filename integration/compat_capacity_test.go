//go:build compat && linux

package integration

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pool/pool/elastic"
	"github.com/pool/pool/sshpool"
)

func TestCompatGrantsNothingThatTheOtherHolds(t *testing.T) {
	inBothDirections(t, keys{"cpu": 4, "gpus": 2, "scratch": "4GiB"}, func(t *testing.T, _ *lab, one, other buildInLab) {
		held := one.node(one.start(idleScript, "--cpu", "2", "--memory", "10G", "--scratch", "3G", "--gpu", "1", "--port", "auto"))
		other.findsNoRoom("--cpu", "3")
		other.findsNoRoom("--memory", "7G")
		other.findsNoRoom("--scratch", "2G")
		other.findsNoRoom("--cpu", "1", "--gpu", "2")
		other.findsNoRoom("--port", strconv.Itoa(held.Port))
		other.findsNoRoom("--exclusive")

		rest := other.node(other.start(idleScript, "--cpu", "2", "--memory", "6G", "--scratch", "1G", "--gpu", "1"))
		assert.ElementsMatch(t, []string{"0", "1"}, append(held.Resources.GPUs, rest.Resources.GPUs...))
		one.findsNoRoom()
	})
}

func TestCompatRacingStartsGetEachCPUAndGPUOnce(t *testing.T) {
	const cpus, gpus, startsEach, rounds = 4, 3, 4, 2
	inBothDirections(t, keys{"cpu": cpus, "gpus": gpus}, func(t *testing.T, _ *lab, one, other buildInLab) {
		// race returns the cards of the starts that won.
		race := func(room int, flags ...string) (cards []string) {
			var starts []*command
			for range startsEach {
				starts = append(starts, one.command(startOfScript(idleScript, flags...)...).begin())
				starts = append(starts, other.command(startOfScript(idleScript, flags...)...).begin())
			}
			var winners []string
			for _, start := range starts {
				got := start.end()
				require.Contains(t, []int{0, 3}, got.code, got.stderr)
				winners = append(winners, strings.Fields(got.stdout)...)
			}
			require.Len(t, winners, room, "the nodes that were granted %q", flags)
			nodes := one.nodes()
			for _, id := range winners {
				cards = append(cards, nodes[id].Resources.GPUs...)
			}
			other.pool("stop", "--all")
			return cards
		}
		for range rounds {
			race(cpus, "--cpu", "1")
			assert.ElementsMatch(t, []string{"0", "1", "2"}, race(gpus, "--cpu", "1", "--gpu", "1"))
		}
	})
}

// A race is rarely close enough to show that the builds take different locks, so this holds the
// lock that docs/ledger.md names, and expects it to keep both of them out.
func TestCompatBothBuildsAdmitUnderOneLock(t *testing.T) {
	l := parallelLab(t, 2)
	released, today := releasedAndToday(t)
	builds := []buildInLab{{released, l}, {today, l}}
	for _, b := range builds {
		b.pool("status")
	}
	stateDir, err := os.Open(fmt.Sprint(l.host("a").keys["state_dir"]))
	require.NoError(t, err)
	defer stateDir.Close()
	require.NoError(t, syscall.Flock(int(stateDir.Fd()), syscall.LOCK_EX))

	starts := map[string]*command{}
	for _, b := range builds {
		starts[b.name] = b.command(startOfScript(idleScript)...).begin()
	}
	for name, start := range starts {
		assert.NotZero(t, start.end().code, "pool start (%s) was admitted without the lock on state_dir", name)
	}
	require.NoError(t, syscall.Flock(int(stateDir.Fd()), syscall.LOCK_UN))
	for _, b := range builds {
		b.start(idleScript)
	}
}

func TestCompatBothBuildsShareOneQueue(t *testing.T) {
	inBothDirections(t, keys{"cpu": 1, "gpus": 1}, func(t *testing.T, l *lab, one, other buildInLab) {
		note := func(word string) string { return "echo " + word + " >>" + l.path("order") }
		one.start(until(l.path("go"))+"; "+note("first"), "--gpu", "1")
		second := other.start(note("second"), "--gpu", "1", "--queue")
		third := one.start(note("third"), "--gpu", "1", "--queue")
		fourth := other.start(note("fourth")+"; echo >"+l.path("done"), "--gpu", "1", "--queue")
		nodes := one.nodes()
		for _, id := range []string{second, third, fourth} {
			require.Equal(t, elastic.Queued, nodes[id].State)
		}

		// No command runs from here on, so the supervisors alone hand the host on.
		l.write(l.path("go"), "", 0o644)
		l.awaitFile(l.path("done"))
		assert.Equal(t, "first\nsecond\nthird\nfourth", l.awaitFile(l.path("order")))
	})
}

func TestCompatPreemptsTheOthersNode(t *testing.T) {
	inBothDirections(t, keys{"cpu": 1}, func(t *testing.T, _ *lab, one, other buildInLab) {
		yielding := one.start(idleScript, "--preemptible")
		other.start(idleScript)
		assert.Equal(t, elastic.CausePreempt, one.node(yielding).Cause)
	})
}

func TestCompatMarksBindTheOther(t *testing.T) {
	inBothDirections(t, keys{"cpu": 1}, func(t *testing.T, _ *lab, one, other buildInLab) {
		for mark, state := range map[string]sshpool.HostState{"disable": sshpool.HostDisabled, "drain": sshpool.HostDraining} {
			one.pool(mark, "a", "--reason", "fan replacement")
			host := other.host()
			assert.Equal(t, state, host.State)
			assert.Contains(t, host.Reason, "fan replacement")
			other.findsNoRoom()
			other.pool("enable", "a")
			assert.Equal(t, sshpool.HostUp, one.host().State)
		}

		id := other.start(idleScript)
		one.pool("drain", "a", "--after", "1s")
		other.exits(1, "wait", id)
		assert.Equal(t, elastic.CauseDrain, other.node(id).Cause)
	})
}
