package render

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/pool/pool/elastic"
)

func noon() time.Time { return time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC) }

func someNodes() []elastic.Node {
	return []elastic.Node{{
		ID: "gpu01:41872", State: elastic.Running, Owner: "ann", Worker: "train", Ordinal: new(3),
		Started: noon().Add(-50 * time.Hour), RunningSince: new(noon().Add(-26 * time.Hour)),
		Resources: elastic.Resources{CPU: 8, Memory: 64 * elastic.GiB, GPUs: []string{"0", "1", "2", "5"}},
		Usage:     &elastic.Usage{CPU: 7.5, Memory: 1536 * elastic.MiB},
		Tags:      map[string]string{"project": "vision"}, Command: []string{"python", "train.py", "--name", "first try"},
	}, {
		ID: "cpu01:9", State: elastic.Exited, Owner: "bob", Worker: "sweep", Started: noon().Add(-time.Hour), Ended: new(noon().Add(-58 * time.Minute)),
		Resources: elastic.Resources{CPU: 1}, Cause: "time", ExitCode: new(143), RunningSince: new(noon().Add(-time.Hour)), Rank: new(0),
	}}
}

func TestNodesShowRealUseBesideTheClaimAndWhyEachEnded(t *testing.T) {
	assert.Equal(t, `
ID           STATE    OWNER  WORKER     CPU    MEMORY  GPUS    TIME  NOTE             TAGS            COMMAND
gpu01:41872  running  ann    train#3  7.5/8  1.5G/64G  0-2,5  1d02h  -                project=vision  python train.py --name 'first try'
cpu01:9      exited   bob    sweep        1         -  -      2m00s  time (exit 143)  -               -
`, "\n"+Nodes(someNodes(), noon(), Style{}))
}

func TestNodesFitATerminalWithTheirIDsWhole(t *testing.T) {
	nodes := someNodes()
	nodes[0].Worker, nodes[0].Owner, nodes[1].Reason = strings.Repeat("w", 200), strings.Repeat("o", 200), strings.Repeat("why ", 100)
	for _, width := range []int{80, 100, 140} {
		text := Nodes(nodes, noon(), Style{Width: width})
		assertFits(t, text, width)
		assert.Contains(t, text, "gpu01:41872")
		assert.Contains(t, text, "time (exit")
	}
}

func TestEndingNamesTheCauseAndTheCode(t *testing.T) {
	for want, node := range map[string]elastic.Node{
		"exit 3":                           {Cause: "exit", ExitCode: new(3)},
		"reboot":                           {Cause: "reboot"},
		"memory (exit 137): it took 2 GiB": {Cause: "memory", ExitCode: new(137), Reason: "it took\n2 GiB"},
	} {
		assert.Equal(t, want, Ending(node))
	}
}

func TestAQueuedNodeHasRunForNoTime(t *testing.T) {
	assert.Equal(t, "-", timeRunning(elastic.Node{State: elastic.Queued, Started: noon().Add(-time.Hour)}, noon()))
}

func TestEndingsNameEachNodesWorkerAndRank(t *testing.T) {
	assert.Equal(t, `
gpu01:41872  still running    train#3
cpu01:9      time (exit 143)  sweep    rank 0
`, "\n"+Endings(someNodes(), Style{}))
}
