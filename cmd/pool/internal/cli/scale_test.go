package cli

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestScaleGrowsAndShrinksAGroup(t *testing.T) {
	l := newLab(t, "workers: {w: {command: [sleep, 600]}}")
	three := strings.Fields(l.pool("scale", "w", "3"))
	require.Len(t, three, 3)
	assert.Equal(t, three[0], l.pool("scale", "w", "1"))
	assert.Empty(t, l.pool("scale", "w", "0"))
	assert.Len(t, strings.Fields(l.pool("scale", "adhoc", "--total-cpu", "6", "--cpu", "2", "--", "sleep", "600")), 3)
	assert.Len(t, l.nodes("--worker", "adhoc"), 3)
}

func TestScaleGrowsBesideASilentHostOnlyByForce(t *testing.T) {
	l := newLab(t, "workers: {w: {command: [sleep, 600]}}")
	require.NoError(t, l.Down("b"))
	l.fails(exitFailed, "scale", "w", "1")
	assert.Regexp(t, `^a:\d+$`, l.pool("scale", "w", "1", "--force"))
}

func TestKeepReplacesANodeAndLeavesItRunning(t *testing.T) {
	l := newLab(t, "workers: {w: {command: [sleep, 600]}}")
	first := l.pool("scale", "w", "1")
	keep := l.command("scale", "w", "1", "--keep").begin()
	l.pool("stop", first)
	require.Eventually(t, func() bool { return strings.Contains(l.pool("ps"), "running") }, deadline, poll)
	keep.signal(os.Interrupt)
	keep.exits(0)
	assert.Len(t, l.nodes(), 1)
}
