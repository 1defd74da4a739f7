//go:build engines && linux

package engines

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestDaskClusterScalesSurvivesAHostAdaptsAndEndsWithPython(t *testing.T) {
	n := newNotebook(t, "Dask")
	assert.Equal(t, "2646700", n.run(strings.Replace(n.docs[0], "cpu=2,", `cpu=2, lease="8s", grace="2s",`, 1)))
	nodes := n.nodes()
	assert.ElementsMatch(t, []string{string(nodes[0].ID), string(nodes[1].ID)}, strings.Fields(n.run(`" ".join(cluster.observed)`)))
	assert.Equal(t, "{(2, 8589934592)}", n.run(`{(w.nthreads, w.memory_limit) for w in cluster.scheduler.workers.values()}`))

	n.run("total = client.submit(sum, client.map(gate, range(200)))")
	n.await("tasks run on two hosts", func() bool { return len(n.busyHosts()) == 2 })
	lost := n.hosts[n.busyHosts()[0]]
	lost.Stop()
	n.await("tasks run on the third host", func() bool { return len(n.busyHosts()) == 3 })
	n.openGate()
	assert.Equal(t, "2646700", n.run("total.result()"))
	lost.Restart()
	n.awaitNodes(2)

	// What was scattered cannot be computed again, so it must have been moved.
	n.run("kept = [client.scatter(1000 + i, workers=name) for i, name in enumerate(cluster.observed)]\ncluster.scale(1)")
	n.awaitNodes(1)
	assert.Equal(t, "[1000, 1001]", n.run("client.gather(kept)"))

	n.run("del kept, total\n" + n.docs[1])
	n.awaitNodes(0)
	n.run("(LAB / 'go-on').unlink()\ntotal = client.submit(sum, client.map(gate, range(200)))")
	n.until("len(cluster.observed) == 3")
	n.until("any('CPUs' in backoff.error for backoff in cluster.scaler_status().backoffs)")
	assert.Regexp(t, `(?s)0 of 2 CPUs free.*WorkerStartTimeoutError`, n.raises("cluster.wait_for_workers(4, timeout=0.1)"))
	n.killLeavesNoNode()
}

func TestDaskClusterSaysWhyItGetsNoWorkerAndClosesCleanly(t *testing.T) {
	n := newNotebook(t, "Dask")
	n.run("from distributed import Client\nfrom sshpool.dask import PoolCluster")
	assert.Contains(t, n.raises("PoolCluster(cores=2)"), `ConfigError: worker: cores: unknown key; did you mean "cpu"?`)
	assert.Contains(t, n.raises("with PoolCluster(1, cpu=64) as cluster: cluster.wait_for_workers(1)"), "UnsatisfiableError: ")
	assert.Contains(t, n.raises("with PoolCluster(1, python='/no/python') as cluster: cluster.wait_for_workers(1)"), "/no/python: not found")

	assert.Contains(t, n.raises("PoolCluster(worker_args=['--nworkers', '2'])"), "a node is one Dask worker")

	// This one has no tunnel and no activation, and is driven by asyncio.
	assert.Equal(t, "('1', 'x y')", n.run(`
import asyncio
async def main():
    options = dict(tunnel=False, scheduler_options={"host": "127.0.0.1"}, env={"A": "x y"}, worker_args=["--resources", "TOKEN=1"])
    async with PoolCluster(1, asynchronous=True, **options) as cluster, Client(cluster, asynchronous=True) as client:
        return await client.submit(lambda: (os.environ["OMP_NUM_THREADS"], os.environ["A"]), resources={"TOKEN": 1})
asyncio.run(main())`))
	assert.Empty(t, n.nodes())
	n.noChildren()
}

func TestDaskClusterShrinksUnderALoadThatNeverEnds(t *testing.T) {
	n := newNotebook(t, "Dask")
	n.run("from distributed import Client\nfrom sshpool.dask import PoolCluster\ncluster = PoolCluster(2, grace='1s')\nclient = Client(cluster)")
	n.run("client.wait_for_workers(2)\ntotal = client.submit(sum, client.map(gate, range(200)))")
	n.await("tasks run on two hosts", func() bool { return len(n.busyHosts()) == 2 })
	n.run("cluster.scale(1)")
	n.awaitNodes(1)
	n.openGate()
	assert.Equal(t, "2646700", n.run("total.result()"))
	n.run("cluster.scale(0)")
	n.awaitNodes(0)
	assert.Len(t, n.nodes("--all"), 2, "no node was replaced")
}

func TestDaskClusterTakesTotalsAndAWorkerFromTheConfigAndNeedsNoClosing(t *testing.T) {
	n := newNotebook(t, "Dask")
	n.addWorkers("mine: {command: unused, cpu: 2, memory: 4G, env: {OMP_NUM_THREADS: 4}, activate: 'export PATH=" + n.bin + ":$PATH'}")
	n.run("from sshpool.dask import PoolCluster\ncluster = PoolCluster(worker='mine')")
	assert.Contains(t, n.raises("cluster.adapt(maximun=2)"), "adapt has no option 'maximun'")
	assert.Equal(t, "(2, 3)", n.run("adaptive = cluster.adapt(minimum_memory='5GiB', maximum_cores=7, interval=0)\nadaptive.minimum, adaptive.maximum"))
	assert.Equal(t, "4", n.run("cluster.scale(cores=2)\ncluster.get_client().submit(lambda: os.environ['OMP_NUM_THREADS']).result()"))
	assert.Len(t, n.nodes(), 1)

	require.NoError(t, n.cells.Close())
	n.process.output()
	assert.Empty(t, n.nodes())
	assert.NotContains(t, n.process.stderr(), "no more workers")
}
