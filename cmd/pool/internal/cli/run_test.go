package cli

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/term"
)

func TestRunPassesStreamsAndTheExitCodeUnchanged(t *testing.T) {
	l := newLab(t)
	l.pool("status") // The agent's first build would be announced on stderr.
	const data = "\x00\xff\x1b[2J\r\nno newline"
	run := l.command("run", "--", "sh", "-c", "cat; printf oops >&2; exit 3")
	run.Stdin = strings.NewReader(data)
	run.begin().exits(3)
	assert.Equal(t, data, run.stdout.String())
	assert.Equal(t, "oops", run.stderr.String())

	l.fails(128+9, "run", "--command", "kill -KILL $$")
	l.fails(exitRunFailed, "run", "--gpu", "3", "--", "true")
	l.fails(exitRunFailed, "run", "--", "no-such-program")
	assert.Contains(t, l.fails(128+15, "run", "--time", "100ms", "--", "sleep", "600"), "ended: time")
}

func TestRunShipsFilesAndFetchesResultsEvenOfAFailure(t *testing.T) {
	l := newLab(t)
	l.write("code/in", "data")
	l.write("code/big.tmp", "")
	l.env = append(l.env, "TOKEN=secret")
	l.fails(4, "run", "--file", "code/", "--exclude", "*.tmp", "--secret", "t=env:TOKEN", "--fetch", "out", "--fetch", "in:copy",
		"--command", `test ! -e big.tmp && cat in "$POOL_SECRETS_DIR/t" > out; exit 4`)
	assert.Equal(t, "datasecret", l.read("out"))
	assert.Equal(t, "data", l.read("copy"))
	assert.Contains(t, l.fails(exitRunFailed, "run", "--fetch", "missing", "--", "true"), "--fetch missing")
}

func TestSeveralNodesMarkTheirLinesAndFetchApart(t *testing.T) {
	l := newLab(t)
	out := l.pool("run", "-n", "2", "--per-host", "1", "--fetch", "model", "--command", `printf "on $POOL_HOST"; [ "$POOL_RANK" != 0 ] || touch model`)
	assert.Regexp(t, `(?m)^\[a:\d+\] on a$`, out)
	assert.Regexp(t, `(?m)^\[b:\d+\] on b$`, out)
	folders, err := filepath.Glob(l.path("[ab]-*"))
	require.NoError(t, err)
	require.Len(t, folders, 1)
	assert.FileExists(t, filepath.Join(folders[0], "model"))

	l.fails(5, "run", "-n", "2", "--command", `[ "$POOL_RANK" != 1 ] || exit 5; exec sleep 600`)
	assert.Empty(t, l.nodes())
}

// attached starts a run of a script that idles, and returns once signals would reach it.
func (l lab) attached(script string) *process {
	l.t.Helper()
	// The forward is announced when the node is ready.
	run := l.command("run", "--forward", "auto:9", "--command", script+"; echo began; while :; do sleep 0.05; done").begin()
	run.await(&run.stdout, "began")
	run.await(&run.stderr, "leads to")
	return run
}

func TestCtrlCGoesToTheWorker(t *testing.T) {
	run := newLab(t).attached(`trap 'echo saved; exit 9' INT`)
	run.signal(os.Interrupt)
	assert.Contains(t, run.exits(9).stdout.String(), "saved")
}

func TestTheThirdCtrlCStopsANodeThatIgnoresIt(t *testing.T) {
	l := newLab(t)
	run := l.attached(`trap 'echo "got $((n += 1))"' INT`)
	for _, reply := range []string{"got 1", "got 2"} {
		run.signal(os.Interrupt)
		run.await(&run.stdout, reply)
	}
	run.signal(os.Interrupt)
	assert.Contains(t, run.exits(130).stderr.String(), "one more Ctrl-C")
	assert.Empty(t, l.nodes())
}

func TestAHangUpStopsTheNode(t *testing.T) {
	if len(endingSignals()) == 2 {
		t.Skip("hang-ups are ignored here, as under nohup")
	}
	l := newLab(t)
	run := l.attached(`trap '' HUP`)
	run.signal(syscall.SIGHUP)
	run.exits(129)
	assert.Empty(t, l.nodes())
}

func TestAClosedStdoutStopsTheNode(t *testing.T) {
	l := newLab(t)
	reader, writer, err := os.Pipe()
	require.NoError(t, err)
	run := l.command("run", "--", "yes")
	run.Stdout = writer
	run.begin()
	require.NoError(t, writer.Close())
	_, err = reader.Read(make([]byte, 1))
	require.NoError(t, err)
	require.NoError(t, reader.Close())
	run.exits(141)
	assert.Empty(t, l.nodes())
}

func TestATerminalIsLentToTheWorkerAndGivenBack(t *testing.T) {
	run := newLab(t).command("run", "-t", "--command",
		`trap 'stty size' WINCH; trap 'exit 6' INT; echo "$TERM"; stty size; while :; do sleep 0.05; done`)
	keyboard := run.beginOnTerminal()
	mode := func() term.State {
		state, err := term.GetState(int(keyboard.Fd()))
		require.NoError(t, err)
		return *state
	}
	fresh, tty, err := pty.Open()
	require.NoError(t, err)
	defer fresh.Close()
	defer tty.Close()
	cooked, err := term.GetState(int(tty.Fd()))
	require.NoError(t, err)

	run.await(&run.stdout, "30 100")
	assert.Contains(t, run.stdout.String(), "xterm")
	require.Eventually(t, func() bool { return mode() != *cooked }, deadline, poll)
	require.NoError(t, pty.Setsize(keyboard, &pty.Winsize{Rows: 40, Cols: 120}))
	run.await(&run.stdout, "40 120")
	_, err = keyboard.WriteString("\x03")
	require.NoError(t, err)
	run.exits(6)
	assert.Equal(t, *cooked, mode())
}
