package main

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pool/pool/elastic"
)

// span is when a task ran, by its own account. The hosts share this machine's clock.
type span struct{ from, to time.Time }

func spanOf(t *testing.T, r result) span {
	var line int
	var from, to int64
	_, err := fmt.Sscan(r.Output, &line, &from, &to)
	require.NoError(t, err, r.Output)
	require.Equal(t, r.Line, line)
	return span{time.Unix(0, from), time.Unix(0, to)}
}

func byStart(a, b span) int { return a.from.Compare(b.from) }

// covered is the time in which any of the spans ran.
func covered(spans []span) (total time.Duration) {
	var reached time.Time
	for _, s := range slices.SortedFunc(slices.Values(spans), byStart) {
		if s.from.Before(reached) {
			s.from = reached
		}
		if s.to.After(reached) {
			total, reached = total+s.to.Sub(s.from), s.to
		}
	}
	return total
}

// Each burst finds the pool empty, and one of its tasks kills the worker that first runs it.
// With -v the test prints the figures in docs/embedding.md.
func TestTwoHundredTasksInBurstsAreDoneThoughWorkersAreKilled(t *testing.T) {
	const bursts, size = 10, 20
	s := newSite(t)
	master := s.start("-max", "4", "-cpu", "2", "-idle", "500ms")
	var waits []time.Duration
	var results []result
	for burst := range bursts {
		commands := make([]string, size)
		for i := range commands {
			commands[i] = fmt.Sprintf("echo %d; date +%%s%%N; sleep 0.25; date +%%s%%N", burst*size+i+1)
		}
		commands[size/2] = fmt.Sprintf("if mkdir %s/killed-%d 2>/dev/null; then kill -KILL $PPID; exit; fi; %s", s.dir, burst, commands[size/2])
		submitted := time.Now()
		master.submit(commands...)

		results = master.awaitResults((burst + 1) * size)
		var spans []span
		for _, r := range results[burst*size:] {
			spans = append(spans, spanOf(t, r))
		}
		waits = append(waits, slices.MinFunc(spans, byStart).from.Sub(submitted).Round(time.Millisecond))
		s.await("the pool is empty", func() bool { return len(s.nodes(false)) == 0 })
	}
	master.finish()

	lines, work := map[int]bool{}, map[elastic.NodeID][]span{}
	for _, r := range results {
		lines[r.Line], work[r.Node] = true, append(work[r.Node], spanOf(t, r))
	}
	assert.Len(t, results, bursts*size)
	assert.Len(t, lines, bursts*size)

	var lived, busy time.Duration
	nodes, killed := s.nodes(true), 0
	for _, node := range nodes {
		if lived += node.Ended.Sub(node.Started); node.Cause == "exit" && *node.ExitCode == 128+9 {
			killed++
		}
	}
	for _, spans := range work {
		busy += covered(spans)
	}
	assert.Equal(t, bursts, killed)

	warm := slices.Sorted(slices.Values(waits[1:]))
	t.Logf("%d tasks on %d nodes, of which %d were killed", len(results), len(nodes), killed)
	t.Logf("from demand to a first task running: %v on bare hosts; then a median of %v (%v to %v)", waits[0], warm[len(warm)/2], warm[0], warm[len(warm)-1])
	t.Logf("node-seconds: %.1f in all, %.1f idle (%.2f a node)", lived.Seconds(), (lived - busy).Seconds(), (lived-busy).Seconds()/float64(len(nodes)))
}
