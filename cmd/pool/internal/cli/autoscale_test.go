package cli

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const sleeper = "workers: {w: {command: [sleep, 600]}}"

func (l lab) autoscale(flags ...string) *process {
	return l.command(append([]string{"autoscale", "w", "--demand", "cat count", "--idle", "200ms", "--interval", "50ms"}, flags...)...).begin()
}

// count replaces the file whole, so that the command never reads it empty.
func (l lab) count(tasks string) {
	l.write("count.new", tasks)
	require.NoError(l.t, os.Rename(l.path("count.new"), l.path("count")))
}

func (l lab) awaitRunning(n int) {
	l.t.Helper()
	require.Eventually(l.t, func() bool {
		nodes := l.nodes()
		for _, node := range nodes {
			if node.State != "running" {
				return false
			}
		}
		return len(nodes) == n
	}, deadline, poll)
}

func TestAutoscaleFollowsACountUpAndDown(t *testing.T) {
	l := newLab(t, sleeper)
	l.count("3")
	scaler := l.autoscale("--max", "3", "--per-node", "2", "--retire", `echo "$POOL_NODE_ID" >>retired`)
	l.awaitRunning(2)
	l.count("100")
	l.awaitRunning(3)
	l.count("1")
	l.awaitRunning(1)
	last := l.liveIDs()[0]
	assert.NotContains(t, l.read("retired"), last+"\n")
	l.count("0")
	l.awaitRunning(0)
	assert.Contains(t, l.read("retired"), last+"\n")
	assert.Len(t, l.nodes("--all"), 3)
	scaler.signal(os.Interrupt)
	scaler.exits(0)
}

func TestASecondAutoscaleTakesOverAndCtrlCLeavesTheNodes(t *testing.T) {
	l := newLab(t, sleeper)
	l.count("1")
	first := l.autoscale("--max", "3")
	first.await(&first.stderr, "started node")
	nodes := l.liveIDs()

	second := l.autoscale("--max", "3")
	assert.Contains(t, first.exits(exitFailed).stderr.String(), "another master has adopted")
	second.await(&second.stderr, "adopted 1 node")
	second.signal(os.Interrupt)
	assert.Contains(t, second.exits(0).stderr.String(), "pool stop --worker w")
	assert.Equal(t, nodes, l.liveIDs("--all"))
}

func TestAutoscaleEndsWhenItCanNeverSucceed(t *testing.T) {
	l := newLab(t, sleeper)
	assert.Contains(t, l.autoscale("--max", "1").exits(exitFailed).stderr.String(), "the --demand command failed")
	l.count("1")
	assert.Contains(t, l.autoscale("--max", "1", "--cpu", "99").exits(exitNoCapacity).stderr.String(), "no host could ever offer 99 CPUs")
	assert.Contains(t, l.autoscale("--max", "1", "--tunnel").exits(exitUsage).stderr.String(), "tunnel: it needs master")
	assert.Contains(t, l.autoscale("--max", "1", "--file", "missing").exits(exitUsage).stderr.String(), "cannot read")
	assert.Contains(t, l.autoscale("--max", "1", "--host", "gone").exits(exitUsage).stderr.String(), `no host "gone"`)
	assert.Contains(t, l.autoscale("--max", "1", "--max-starts", "1", "--", "./missing").exits(exitFailed).stderr.String(), "as the policy allows")
}

func TestAutoscaleSaysWhatItsCommandLineLacks(t *testing.T) {
	d := newDesk(t)
	for want, args := range map[string][]string{
		"give one worker":       {"--max", "1", "--demand", "true"},
		"give one queue":        {"w", "--max", "1"},
		"give --max":            {"w", "--demand", "true"},
		"go with --demand":      {"w", "--max", "1", "--dask", "127.0.0.1:1", "--per-node", "2"},
		"above the maximum":     {"w", "--max", "1", "--min", "2", "--demand", "true"},
		"scheduler's dashboard": {"w", "--max", "1", "--dask", "tcp://127.0.0.1:1"},
	} {
		assert.Contains(t, d.fails(exitUsage, append([]string{"autoscale"}, args...)...), want)
	}
}
