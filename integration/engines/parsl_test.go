//go:build engines && linux

package engines

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

// hastily shortens Parsl's own waits, which are minutes.
var hastily = strings.NewReplacer(
	`address="127.0.0.1"`, `address="127.0.0.1", heartbeat_period=1, heartbeat_threshold=15`,
	"retries=2", "retries=2, strategy_period=0.5, max_idletime=2",
)

func TestParslGrowsSurvivesAHostShrinksAndEndsWithPython(t *testing.T) {
	n := newNotebook(t, "Parsl")
	assert.Equal(t, "2646700", n.run(hastily.Replace(n.docs[0])))
	n.run("futures = [parsl.python_app(gate)(x) for x in range(20)]")
	n.await("tasks run on two hosts", func() bool { return len(n.busyHosts()) == 2 })
	assert.Equal(t, "{2}", n.run("{manager['worker_count'] for manager in executor.connected_managers()}"), "a worker for each CPU of the node")

	lost := n.hosts[n.busyHosts()[0]]
	lost.Stop()
	n.await("tasks run on the third host", func() bool { return len(n.busyHosts()) == 3 })
	n.openGate()
	assert.Equal(t, "2470", n.run("sum(future.result() for future in futures)"))
	lost.Restart()
	n.awaitNodes(0)

	n.run("(LAB / 'go-on').unlink()\nfuture = parsl.python_app(gate)(1)")
	n.until("any(manager['tasks'] for manager in executor.connected_managers())")
	n.killLeavesNoNode()
}

func TestParslWaitsForRoomAndUsesOnlyItsOwnCards(t *testing.T) {
	n := newNotebook(t, "Parsl")
	start := func(flags ...string) string {
		return n.pool(append(append([]string{"start", "--host", "h1", "--cpu", "1"}, flags...), "--", "sleep", "600")...).output()
	}
	start("--gpu", "1")
	inTheWay := start()
	n.run(`
import parsl
from parsl.executors import HighThroughputExecutor
from sshpool.parsl import PoolProvider
def load(provider, **options):
    executor = HighThroughputExecutor(provider=provider, address="127.0.0.1", **options)
    return parsl.load(parsl.Config(executors=[executor], strategy_period=0.5))
@parsl.python_app
def cards():
    import os
    return os.environ["CUDA_VISIBLE_DEVICES"]
kernel = load(PoolProvider(hosts="h1", cpu=1, gpu=1), available_accelerators=1)
future = cards()`)
	n.await("the block is in line", func() bool { return strings.Contains(n.pool("status", "--json").output(), `"place": 1`) })
	n.pool("stop", inTheWay).output()
	assert.Equal(t, "1", n.run("future.result()"))
	n.run("kernel.cleanup()\nparsl.clear()")
	assert.Len(t, n.nodes(), 1)

	assert.Contains(t, n.raises("with load(PoolProvider(cpu=64)): cards().result()"), "64 CPUs")
	assert.Contains(t, n.raises("with load(PoolProvider(activate='true', tunnel=False)): cards().result()"), "process_worker_pool.py: not found")
	n.noChildren()
}
