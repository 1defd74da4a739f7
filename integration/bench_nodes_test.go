//go:build linux && bench

package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pool/pool/elastic"
	"github.com/pool/pool/sshpool"
)

// runTime is the CPU time of live processes.
func runTime(pids ...int) (total time.Duration) {
	for _, pid := range pids {
		threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", pid))
		for _, path := range threads {
			var ns time.Duration
			content, _ := os.ReadFile(path)
			_, _ = fmt.Sscan(string(content), &ns)
			total += ns
		}
	}
	return total
}

// statField takes the numbers of proc(5).
func statField(pid, number int) int {
	value, _ := strconv.Atoi(statOf(pid)[number-3])
	return value
}

func TestBenchHostCPU(t *testing.T) {
	const nodes = 320
	k := newTrack(t, 1, 0)
	fmt.Println("host CPU for a node, from its start to its stop: the agent, the supervisor and sleep")
	for _, c := range []struct {
		name  string
		count int
		login bool
	}{{"no login shell, one at a time", 1, false}, {"no login shell, eight at a time", 8, false}, {"with a login shell, one at a time", 1, true}} {
		pool, w := k.open(), sleeper()
		w.NoLoginShell = !c.login
		first := k.startOne(pool, w)
		agent := statField(first.PID, 4)
		require.NoError(t, pool.Stop(k.ctx(), sshpool.StopOptions{}, first.ID))
		// The agent has waited for the supervisors, and they for their workers, so it has their times too.
		used := func() time.Duration {
			return time.Duration(statField(agent, 14)+statField(agent, 15)+statField(agent, 16)+statField(agent, 17)) * 10 * time.Millisecond
		}
		before, agentBefore := used(), runTime(agent)
		for range nodes / c.count {
			started, err := pool.Start(k.ctx(), w, sshpool.StartOptions{Count: c.count})
			require.NoError(t, err)
			var ids []elastic.NodeID
			for _, node := range started {
				ids = append(ids, node.ID)
			}
			require.NoError(t, pool.Stop(k.ctx(), sshpool.StopOptions{}, ids...))
		}
		fmt.Printf("  %-34s %6.1f ms, of which the agent %.1f\n", c.name, (used()-before).Seconds()*1000/nodes, (runTime(agent)-agentBefore).Seconds()*1000/nodes)
	}
}

func TestBenchQueue(t *testing.T) {
	k := newTrack(t, 1, 0)
	k.set(k.hosts[0].keys, "cpu", 4)
	// All nodes wait before the first runs, which is the hardest case.
	drain := func(count string) entrant {
		run := func() {
			gate := k.start("--cpu", "4", "--no-login-shell", "--", "sleep", "600")
			k.pool("start", "-n", count, "--queue", "--no-login-shell", "--name", "q", "--", "true")
			k.pool("stop", gate)
			k.pool("wait", "--worker", "q")
		}
		return entrant{count + " nodes", run, k.does("clean")}
	}
	race{"queued nodes of true on 4 CPUs, from the start until wait returns", []entrant{drain("100"), drain("1000")}}.hold(min(*benchRounds, 3))

	pool := k.open()
	nodes, err := pool.Start(k.ctx(), sleeper(), sshpool.StartOptions{Count: 104, Queue: true})
	require.NoError(t, err)
	waiter := k.command("wait", "--all").begin()
	var waiting []int
	var private int64
	// Each supervisor gives back its start's memory after eight seconds.
	time.Sleep(10 * time.Second)
	for _, node := range nodes[4:] {
		waiting = append(waiting, node.PID)
		private += sumIn(fmt.Sprintf("/proc/%d/status", node.PID), "RssAnon:")
	}
	// The span takes in a round of upkeep of each node.
	const span = time.Minute
	agent := statField(nodes[0].PID, 4)
	before := []time.Duration{runTime(waiting...), runTime(agent), runTime(waiter.Process.Pid)}
	time.Sleep(span)
	share := func(i int, pids ...int) float64 { return 100 * float64(runTime(pids...)-before[i]) / float64(span) }
	fmt.Printf("100 nodes wait for %v\n  their supervisors: %.2f%% of a core, %d MiB of private memory\n  a connected agent: %.2f%%; pool wait: %.2f%%\n",
		span, share(0, waiting...), private>>10, share(1, agent), share(2, waiter.Process.Pid))
	k.pool("stop", "--all")
	waiter.end()
}
