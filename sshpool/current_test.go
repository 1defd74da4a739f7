package sshpool

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/pool/pool/elastic"
)

func TestASweepHasItsEarlyFailuresAndNoOlderOnes(t *testing.T) {
	const live = -1
	node := func(id elastic.NodeID, batch string, started, ended int64) elastic.Node {
		n := elastic.Node{ID: id, Batch: batch, State: elastic.Running, Started: time.Unix(started, 0)}
		if ended != live {
			n.State, n.Ended = elastic.Exited, new(time.Unix(ended, 0))
		}
		return n
	}
	for name, c := range map[string]struct {
		nodes []elastic.Node
		want  []elastic.NodeID
	}{
		"one member failed early": {
			[]elastic.Node{node("old", "1", 0, 5), node("early", "2", 10, 10), node("live", "2", 20, live)},
			[]elastic.NodeID{"early", "live"},
		},
		"all have ended": {
			[]elastic.Node{node("a", "2", 10, 11), node("old", "1", 0, 5), node("b", "2", 12, 30)},
			[]elastic.NodeID{"a", "b"},
		},
		"a loop of single starts": {
			[]elastic.Node{node("old", "", 0, 5), node("a", "", 10, 50), node("b", "", 11, live), node("c", "", 12, 13)},
			[]elastic.NodeID{"a", "b", "c"},
		},
		"a straggler does not bring back its whole sweep": {
			[]elastic.Node{node("old", "1", 0, 5), node("straggler", "1", 0, 15), node("new", "2", 10, live)},
			[]elastic.NodeID{"straggler", "new"},
		},
	} {
		current, earlier := splitCurrent(c.nodes, time.Time{})
		assert.Equal(t, c.want, idsOf(current), name)
		assert.Equal(t, []elastic.NodeID{"old"}, idsOf(earlier), name)
	}

	loop := []elastic.Node{node("old", "", 0, 5), node("first", "", 10, 11), node("last", "", 12, 13)}
	for since, want := range map[int64][]elastic.NodeID{9: {"first", "last"}, 12: {"last"}, 14: {}} {
		current, earlier := splitCurrent(loop, time.Unix(since, 0))
		assert.Equal(t, want, idsOf(current), since)
		assert.Len(t, earlier, len(loop)-len(want))
	}
	current, _ := splitCurrent([]elastic.Node{node("early", "1", 10, 11), node("live", "1", 10, live)}, time.Unix(20, 0))
	assert.Len(t, current, 2, "a start that is still going counts whole, whatever the time")
}
