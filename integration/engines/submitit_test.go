//go:build engines && linux

package engines

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestSubmititRunsAnArraySurvivesAHostAndOutlivesPython(t *testing.T) {
	n := newNotebook(t, "submitit")
	assert.Equal(t, "[0, 1, 4, 9, 16, 25]", n.run(n.docs[0]))
	n.awaitNodes(0)

	n.run("jobs = executor.map_array(gate, range(4))")
	n.await("a job runs on each host", func() bool { return len(n.busyHosts()) == 3 })
	n.until("sorted(job.state for job in jobs) == ['PENDING', 'RUNNING', 'RUNNING', 'RUNNING']")
	n.hosts["h1"].Stop()
	n.until("'UNKNOWN' in [job.state for job in jobs]")
	n.openGate()
	n.hosts["h1"].Restart()
	assert.Equal(t, "[0, 1, 4, 9]", n.run("[job.result() for job in jobs]"))

	sweep := n.run("(LAB / 'go-on').unlink()\nexecutor.submit(gate, 7).job_id.split('_')[0]")
	n.awaitNodes(1)
	assert.NoError(t, n.process.Process.Kill())
	n.openGate()
	n.pool("wait", sweep).output()
	assert.FileExists(t, n.dir+"/logs/"+sweep+"_0_0_result.pkl")
	assert.Empty(t, n.nodes())
}

func TestSubmititCancelsTimesOutAndResumes(t *testing.T) {
	n := newNotebook(t, "submitit")
	n.run(`
import submitit
def executor_with(**parameters):
    executor = submitit.AutoExecutor(LAB / "it's %j", cluster="pool")
    executor.update_parameters(**parameters)
    return executor
class Counter(submitit.helpers.Checkpointable):
    began = False
    def __call__(self):
        if not self.began:
            for _ in range(2):
                if os.fork() == 0:
                    time.sleep(600)
            self.began = True
            time.sleep(600)
        return submitit.JobEnvironment().job_id
executor = executor_with(pool_time="8s")
with executor.batch():
    timed, resumed = executor.submit(sum, range(10**18)), executor.submit(Counter())
raising = executor_with().submit(lambda: print("before") or 1 / 0)
cancelled = executor_with().submit(gate, 1)`)
	n.await("the job runs", func() bool { return len(n.busyHosts()) == 1 })
	assert.Equal(t, "CANCELLED", n.run("cancelled.cancel()\ncancelled.state"))
	assert.Regexp(t, `UncompletedJobError: Job \w+ is CANCELLED`, n.raises("cancelled.result()"))
	assert.Regexp(t, `UncompletedJobError: Job \w+ is FAILED: .*time`, n.raises("timed.result()"))
	assert.Equal(t, "1", n.run("timed.stdout().count('Starting with')"), "it has no checkpoint to go on from")
	assert.Equal(t, "True", n.run("resumed.result() == resumed.job_id"))
	assert.Regexp(t, `(?s)FailedJobError.*ZeroDivisionError`, n.raises("raising.result()"))
	assert.Contains(t, n.run("raising.stdout()"), "before\n")
	assert.Equal(t, "CANCELLED", n.run("import pickle\npickle.loads(pickle.dumps(cancelled)).state"))

	assert.Equal(t, "[(0, 0, 4, 2), (0, 1, 4, 2), (1, 0, 4, 2), (1, 1, 4, 2)]", n.run(`
def place():
    env = submitit.JobEnvironment()
    return env.node, env.local_rank, env.num_tasks, len(set(env.hostnames))
executor_with(nodes=2, tasks_per_node=2).submit(place).results()`))
	assert.Regexp(t, `(?s)Task 1 failed first.*ZeroDivisionError`, n.raises(`
executor_with(tasks_per_node=2).submit(lambda: 1 / 0 if submitit.JobEnvironment().global_rank else time.sleep(600)).results()`))
	assert.Equal(t, "[]", n.run("list(LAB.glob('.pool-*'))"))

	n.awaitNodes(0)
	n.pool("clean").output()
	assert.Equal(t, "CLEANED", n.run("resumed.cancel()\nresumed.state"))
}

func TestSubmititKeepsAWorkersOwnKeysAndCancelsAtTheEndOfAScript(t *testing.T) {
	n := newNotebook(t, "submitit")
	n.addWorkers("mine: {command: unused, workdir: '~', setup: echo prepared >made, activate: 'export PATH=" + n.bin + ":$PATH'}")
	n.run("import submitit\nexecutor = submitit.AutoExecutor(LAB, cluster='pool')")
	assert.Equal(t, n.unshared(), n.run("executor.submit(os.getcwd).result()"))
	n.run("executor.update_parameters(pool_worker='mine')")
	assert.Equal(t, "prepared\n", n.run("executor.submit(lambda: open('made').read()).result()"))

	n.run("jobs = executor.map_array(gate, range(2))\njobs[0].cancel_at_deletion()")
	n.awaitNodes(2)
	n.run("jobs[1].cancel(check=False)")
	require.NoError(t, n.cells.Close())
	n.process.output()
	assert.Empty(t, n.nodes())
	assert.Contains(t, n.pool("jobs").output(), "2 cancelled")
	assert.Empty(t, n.process.stderr())
}

func TestSubmititSaysWhatIsWrongAndLeavesOtherClustersAlone(t *testing.T) {
	n := newNotebook(t, "submitit")
	n.run("import submitit\nexecutor = submitit.AutoExecutor('logs', cluster='pool')")
	assert.Contains(t, n.raises("executor.update_parameters(pool_gpus=1)"), `did you mean "gpu"?`)
	assert.Regexp(t, `submitit needs a shared folder, and h\d does not share `+n.unshared()+"/logs", n.raises("executor.submit(pow, 2, 2).result()"))
	assert.Contains(t, n.raises("submitit.AutoExecutor(LAB, cluster='pool', pool_python='/no/python').submit(pow, 2, 2).result()"), "/no/python: not found")

	assert.Equal(t, "local", n.run("other = submitit.AutoExecutor('logs')\nother.cluster"))
	assert.True(t, strings.HasPrefix(n.run("other._deprecated_args['exclusive']"), "slurm"))
}
