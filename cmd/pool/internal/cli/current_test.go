package cli

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pool/pool/elastic"
	"github.com/pool/pool/sshpool"
)

func TestTheCurrentWorkIsWhatEndedAfterThatWhichGoesOnBegan(t *testing.T) {
	const goesOn = 0
	hour := func(n int) *time.Time {
		if n == goesOn {
			return nil
		}
		return new(time.Unix(int64(n)*3600, 0))
	}
	sweep := func(id sshpool.JobID, from, to int) sshpool.Sweep {
		state := sshpool.JobDone
		if to == goesOn {
			state = sshpool.JobRunning
		}
		return sshpool.Sweep{ID: id, Submitted: *hour(from), Ended: hour(to), Counts: map[sshpool.JobState]int{state: 1}}
	}
	node := func(id elastic.NodeID, from, to int) []elastic.Node {
		return []elastic.Node{{ID: id, Started: *hour(from), Ended: hour(to)}}
	}
	picks := func(nodes, earlierNodes []elastic.Node, since time.Time, sweeps ...sshpool.Sweep) (text string) {
		current, earlier := currentWork(nodes, earlierNodes, sweeps, since)
		assert.ElementsMatch(t, sweeps, slices.Concat(current.sweeps, earlier.sweeps))
		assert.ElementsMatch(t, slices.Concat(nodes, earlierNodes), slices.Concat(current.nodes, earlier.nodes))
		for _, s := range current.sweeps {
			text += string(s.ID)
		}
		for _, n := range current.nodes {
			text += string(n.ID)
		}
		return text
	}
	var never time.Time
	a, b := sweep("a", 2, 3), sweep("b", 6, 8)
	unknown := sshpool.Sweep{ID: "u", Submitted: *hour(1), Counts: map[sshpool.JobState]int{sshpool.JobUnknown: 1}}
	assert.Equal(t, "b", picks(node("N", 4, 5), nil, never, a, b), "the latest")
	assert.Equal(t, "N", picks(node("N", 11, 12), node("M", 9, 10), never, a, b))
	assert.Equal(t, "bN", picks(node("N", 7, goesOn), nil, never, a, b), "it ended while a node, such as its balancer, ran")
	assert.Equal(t, "bc", picks(nil, nil, never, a, b, sweep("c", 7, goesOn)), "it ended after another had begun")
	assert.Equal(t, "rb", picks(nil, nil, never, sweep("r", 1, 9), a, b), "it was retried")
	assert.Equal(t, "abN", picks(node("N", 4, 5), nil, *hour(1), a, b))
	assert.Equal(t, "N", picks(node("N", 4, 5), node("M", 1, 2), never))
	assert.Equal(t, "cMN", picks(node("N", 7, 8), append(node("L", 1, 2), node("M", 5, 6)...), never, sweep("c", 4, goesOn)), "they ended during a sweep")
	assert.Equal(t, "b", picks(nil, nil, never, unknown, a, b), "unknown jobs do not make an old sweep current")
	assert.Equal(t, "u", picks(nil, nil, never, unknown))
}

func TestSelectorsLeaveAloneAnOldSweepThatIsPartlyOutOfSight(t *testing.T) {
	l := newLab(t)
	old := l.submit("--array", "0-1", "--cpu", "4", "--command", `until [ -e `+l.path("go-")+`$POOL_HOST ]; do sleep 0.02; done`)
	require.Eventually(t, func() bool { return len(l.liveIDs()) == 2 }, deadline, poll)
	l.write("go-a", "")
	require.Eventually(t, func() bool { return l.jobs().Sweeps[0].Counts[sshpool.JobDone] == 1 }, deadline, poll)
	assert.Contains(t, l.fails(0, "-H", "a", "stop", "--all"), "no nodes to stop")
	l.write("go-b", "")
	l.pool("wait", old)

	l.submit("--host", "a", "--", "true")
	assert.Contains(t, l.fails(0, "-H", "a", "wait", "--all"), "left out 1 earlier sweep, of which 0 failed")
	require.NoError(t, l.Down("b"))
	said := l.fails(exitFailed, "wait", "--all")
	assert.Contains(t, said, "left out 1 earlier sweep, of which 0 failed")
	assert.Contains(t, said, "no answer from b")
}

func TestAStopOfAllCancelsTheWholeOfASweepThatRunsInSight(t *testing.T) {
	l := newLab(t)
	id := l.submit("--array", "0-1", "--cpu", "4", "--", "sleep", "600")
	require.Eventually(t, func() bool { return len(l.liveIDs()) == 2 }, deadline, poll)
	assert.Contains(t, l.fails(exitFailed, "-H", "a", "stop", "--all"), "may run on until balancing reaches their host")
	assert.Contains(t, l.fails(exitFailed, "wait", id), "2 cancelled")
}
