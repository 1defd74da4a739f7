//go:build engines && linux

package engines

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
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
    rounds = 0
    def __call__(self):
        self.rounds += 1
        if self.rounds == 1:
            os.kill(os.getpid(), 15)
        return self.rounds, submitit.JobEnvironment().job_id
timed = executor_with(pool_time="3s").submit(time.sleep, 600)
resumed = executor_with().submit(Counter())
raising = executor_with().submit(lambda: print("before") or 1 / 0)
cancelled = executor_with().submit(gate, 1)`)
	n.await("the job runs", func() bool { return len(n.busyHosts()) == 1 })
	assert.Equal(t, "CANCELLED", n.run("cancelled.cancel()\ncancelled.state"))
	assert.Regexp(t, `UncompletedJobError: Job \w+ is CANCELLED`, n.raises("cancelled.result()"))
	assert.Regexp(t, `UncompletedJobError: Job \w+ is FAILED: .*time`, n.raises("timed.result()"))
	assert.Equal(t, "True", n.run("resumed.result() == (2, resumed.job_id)"))
	assert.Regexp(t, `(?s)FailedJobError.*ZeroDivisionError`, n.raises("raising.result()"))
	assert.Contains(t, n.run("raising.stdout()"), "before\n")
	assert.Equal(t, "CANCELLED", n.run("import pickle\npickle.loads(pickle.dumps(cancelled)).state"))

	assert.Equal(t, "[(0, 0, 4, 2), (0, 1, 4, 2), (1, 0, 4, 2), (1, 1, 4, 2)]", n.run(`
def place():
    env = submitit.JobEnvironment()
    return env.node, env.local_rank, env.num_tasks, len(set(env.hostnames))
executor_with(nodes=2, tasks_per_node=2).submit(place).results()`))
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
