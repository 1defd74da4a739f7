package cli

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pool/pool/cmd/pool/internal/render"
)

func TestAHostThatIsDownFailsOnlyWhatMustBeComplete(t *testing.T) {
	l := newLab(t)
	id := l.pool("start", "--host", "a", "--gpu", "1", "--cpu", "3", "--", "sleep", "600")
	require.NoError(t, l.Down("b"))

	status := l.pool("status")
	assert.Regexp(t, `(?m)^a +up .* 3/4 .* ●○ `, status)
	assert.Regexp(t, `(?m)^b +unreachable: .`, status)
	assert.NotContains(t, status, "\x1b")
	assert.NotContains(t, l.pool("status", "--json", "-H", "a"), "unreachable")

	ps := l.command("ps", "--json").begin().exits(0)
	var list nodeList
	require.NoError(t, json.Unmarshal([]byte(ps.stdout.String()), &list))
	assert.Equal(t, []string{"b"}, list.Unreachable)
	assert.Contains(t, ps.stderr.String(), "partial")

	assert.Equal(t, id+"\n", l.command("stop", "--all").begin().exits(exitFailed).stdout.String())
}

func TestAnEmptyListIsNotNullInJSON(t *testing.T) {
	assert.JSONEq(t, `{"nodes": [], "unreachable": []}`, newLab(t).pool("ps", "--json"))
}

func TestMarksShowInStatusAsTextAndKeepNodesOff(t *testing.T) {
	l := newLab(t)
	l.pool("disable", "a", "--reason", "new \u202efan")
	l.pool("drain", "b")
	status := l.pool("status")
	assert.Regexp(t, `(?m)^a +disabled .*\n.*new \\u202efan`, status)
	assert.Regexp(t, `(?m)^b +draining `, status)
	assert.NotContains(t, l.pool("status", "--json"), "\u202e")
	assert.Contains(t, l.fails(exitNoCapacity, "start", "--", "true"), `new \u202efan`)

	l.pool("enable", "a,b")
	assert.Contains(t, l.pool("status"), "2/2 up")
}

func TestDrainAfterStopsWhatIsLeft(t *testing.T) {
	l := newLab(t)
	id := l.pool("start", "--host", "b", "--", "sleep", "600")
	l.pool("drain", "b", "--after", "0")
	assert.Contains(t, l.command("wait", id).begin().exits(exitFailed).stdout.String(), "drain")
}

func TestWatchRedrawsInPlaceAndGivesTheScreenBack(t *testing.T) {
	l := newLab(t)
	watch := l.command("status", "--watch", "--interval", "50ms")
	keyboard := watch.beginOnTerminal()
	watch.await(&watch.stdout, "2/2 up")
	l.pool("disable", "b")
	watch.await(&watch.stdout, "1/2 up")
	_, err := keyboard.WriteString("\x03")
	require.NoError(t, err)
	watch.exits(0).await(&watch.stdout, render.LeaveScreen)
	assert.Contains(t, watch.stdout.String(), "\x1b[32mup")
}

func TestWatchedJSONIsALineEachTime(t *testing.T) {
	watch := newLab(t).command("status", "--watch", "--json", "--interval", "10ms").begin()
	watch.await(&watch.stdout, "}\n{")
	watch.signal(os.Interrupt)
	for line := range strings.Lines(watch.exits(0).stdout.String()) {
		assert.True(t, json.Valid([]byte(line)), line)
	}
}

func TestVerboseShowsWhatIsTried(t *testing.T) {
	l := newLab(t)
	l.pool("status")
	assert.Empty(t, l.fails(0, "status"))
	assert.Regexp(t, `(?m)^pool: a: `, l.fails(0, "status", "-v"))
}
