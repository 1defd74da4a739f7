//go:build linux

package integration

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pool/pool/elastic"
	"github.com/pool/pool/internal/sshdlab"
)

func (l *lab) read(name string) string {
	l.t.Helper()
	content, err := os.ReadFile(l.path(name))
	require.NoError(l.t, err)
	return string(content)
}

// commandIn is a command that runs in a folder of the lab's.
func (l *lab) commandIn(dir string, args ...string) *command {
	c := l.command(args...)
	c.Dir = l.path(dir)
	require.NoError(l.t, os.MkdirAll(c.Dir, 0o755))
	return c
}

func (c *command) shows(text string) {
	c.lab.t.Helper()
	c.lab.await("it shows "+text, func() bool { return strings.Contains(c.stdout.String(), text) })
}

func TestAFetchUndoesNoEditThatWasMadeDuringTheRun(t *testing.T) {
	l := parallelLab(t, 1)
	for _, name := range []string{"train.py", "both.txt", "theirs.txt", "deleted.txt"} {
		l.write(l.path("project/"+name), "shipped", 0o644)
	}
	work := "echo $POOL_NODE_ID; " + until(l.path("go")) + "; for f in both.txt theirs.txt model.pt; do printf worker >$f; done"
	run := l.commandIn("project", "run", "--file", ".", "--fetch", ".", "--command", work).begin()
	run.shows("\n")
	l.write(l.path("project/train.py"), "edited", 0o644)
	l.write(l.path("project/both.txt"), "edited", 0o644)
	require.NoError(t, os.Remove(l.path("project/deleted.txt")))
	l.write(l.path("go"), "", 0o644)
	got := run.end()

	require.Zero(t, got.code, got.stderr)
	other := "both.txt." + strings.Replace(strings.TrimSpace(got.stdout), ":", "-", 1)
	for name, want := range map[string]string{"train.py": "edited", "both.txt": "edited", other: "worker", "theirs.txt": "worker", "model.pt": "worker"} {
		assert.Equal(t, want, l.read("project/"+name), name)
	}
	assert.NoFileExists(t, l.path("project/deleted.txt"))
	assert.Equal(t, "pool: replaced theirs.txt\npool: warning: both.txt changed here during the run, and is kept; the node's is "+other+"\n", got.stderr)
}

func TestASecondFetchSaysWhereItLandedAndADotMerges(t *testing.T) {
	l := parallelLab(t, 1)
	fetch := func(what, content string) string {
		got := l.try("run", "--fetch", what, "--command", "mkdir results; printf "+content+" >results/score")
		require.Zero(t, got.code, got.stderr)
		return got.stderr
	}
	assert.Empty(t, fetch("results:out", "1"))
	assert.Contains(t, fetch("results:out", "2"), "results went to out/results; to merge it into out, write results/.")
	assert.Equal(t, []string{"1", "2"}, []string{l.read("out/score"), l.read("out/results/score")})
	assert.Equal(t, "pool: replaced out/score\n", fetch("results/.:out", "3"))
	assert.Equal(t, "3", l.read("out/score"))
}

func TestACopyGoesOnPastFilesThatTheWorkerDeletes(t *testing.T) {
	l := parallelLab(t, 1)
	id := l.start("--command", "head -c 40000000 /dev/zero >a.big; echo >b.ckpt; mkdir c.old; echo >c.old/x; echo last >z; echo >"+l.path("up")+"; exec sleep 600")
	l.awaitFile(l.path("up"))
	workdir := l.record(id).Workdir
	// The first file goes into a pipe, which holds the copy up until the others are deleted.
	require.NoError(t, os.Mkdir(l.path("dest"), 0o755))
	require.NoError(t, syscall.Mkfifo(l.path("dest/a.big"), 0o600))
	pipe, err := os.OpenFile(l.path("dest/a.big"), os.O_RDWR, 0)
	require.NoError(t, err)
	defer pipe.Close()
	require.NoError(t, pipe.SetReadDeadline(time.Now().Add(patience)))
	copying := l.command("cp", id+":.", "dest").begin()
	_, err = io.CopyN(io.Discard, pipe, 1)
	require.NoError(t, err)
	require.NoError(t, errors.Join(os.Remove(filepath.Join(workdir, "b.ckpt")), os.RemoveAll(filepath.Join(workdir, "c.old"))))
	_, err = io.CopyN(io.Discard, pipe, 40000000-1)
	require.NoError(t, err)

	got := copying.end()
	assert.Equal(t, 1, got.code)
	assert.Equal(t, "pool: not copied:\n  dest/b.ckpt: it was deleted during the copy\n  dest/c.old: it was deleted during the copy\n", got.stderr)
	assert.Equal(t, "last\n", l.read("dest/z"))
}

func TestAFetchWritesThroughTheUsersLinkAndNotThroughAHosts(t *testing.T) {
	l := parallelLab(t, 1)
	big, outside := t.TempDir(), t.TempDir()
	require.NoError(t, os.Symlink(big, l.path("results")))
	l.pool("run", "--fetch", "results", "--command", "mkdir results; echo 1 >results/score; ln -s "+outside+" results/sub")
	assert.FileExists(t, filepath.Join(big, "score"))

	l.pool("run", "--fetch", "results", "--command", "mkdir -p results/sub; echo 2 >results/sub/score")
	assert.Equal(t, "2\n", l.read("results/sub/score"))
	assert.NoFileExists(t, filepath.Join(outside, "score"))
}

func TestACopyToStdoutAndSpecialFilesOnTheHost(t *testing.T) {
	l := parallelLab(t, 1)
	id := l.start("--command", "echo 42 >answer; mkfifo pipe")
	l.pool("wait", id)
	assert.Equal(t, "42\n", l.pool("cp", id+":answer", "/proc/self/fd/1"))
	assert.Equal(t, outcome{"", "pool: warning: left out sockets, pipes and devices: all/pipe\n", 0}, l.try("cp", id+":.", "all"))
	assert.Equal(t, 1, l.try("cp", id+":pipe", "one").code)
}

func TestAFetchResumesWhereItsConnectionDropped(t *testing.T) {
	l := parallelLab(t, 1)
	proxy, content := l.proxy("a"), noise(24<<20)
	l.write(l.path("content"), content, 0o644)
	l.pool("status")
	var passed int
	proxy.CutWhen(func(d sshdlab.Direction, chunk []byte) bool {
		if d == sshdlab.ToClient {
			passed += len(chunk)
		}
		return passed > 16<<20
	})
	got := l.try("run", "--fetch", "r:out", "--command", "mkdir r; echo >r/a; echo >r/z; cp "+l.path("content")+" r/model")
	assert.Equal(t, outcome{}, got)
	assert.Equal(t, digest(content), digest(l.read("out/model")))
	assert.FileExists(t, l.path("out/z"))
	assert.Equal(t, 3, proxy.Accepted())
	assert.Less(t, proxy.Passed(sshdlab.ToClient), int64(36<<20), "what had arrived was not sent again")
}

func TestAFetchThatCannotResumeGivesTheCommandThatFinishesIt(t *testing.T) {
	l := parallelLab(t, 1)
	proxy := l.proxy("a")
	l.set(l.ssh, "timeout", "3s")
	proxy.Delay(sshdlab.ToClient, 100*time.Millisecond)
	run := l.command("run", "--fetch", "my results:out", "--command", "mkdir 'my results'; cd my*; echo >a; head -c 40000000 /dev/zero >model").begin()
	l.awaitFile(l.path("out/a"))
	l.host("a").Stop()
	proxy.Cut()
	got := run.end()
	assert.Equal(t, 125, got.code)
	left, _ := os.ReadDir(l.path("out"))
	assert.Len(t, left, 1, "no draft is left")

	l.host("a").Restart()
	proxy.Delay(sshdlab.ToClient, 0)
	advice := regexp.MustCompile(`pool cp '(a:\d+:my results/\.)' out\n`).FindStringSubmatch(got.stderr)
	require.NotNil(t, advice, got.stderr)
	l.pool("cp", advice[1], "out")
	assert.Len(t, l.read("out/model"), 40000000)
}

func TestACleanSparesWhatARunHasYetToFetch(t *testing.T) {
	l := parallelLab(t, 1, 1)
	run := l.command("run", "-n", "2", "--fetch", "r:out", "--command", `echo $POOL_RANK >r; [ $POOL_RANK = 0 ] || `+until(l.path("go"))).begin()
	var early elastic.Node
	l.await("one member has ended", func() bool {
		nodes := slices.DeleteFunc(l.ps("--all"), func(n elastic.Node) bool { return n.State != elastic.Exited })
		if len(nodes) > 0 {
			early = nodes[0]
		}
		return len(nodes) > 0
	})
	assert.Contains(t, l.try("clean").stderr, "spared "+string(early.ID)+": its run has yet to fetch")
	assert.Equal(t, 1, l.try("clean", "--all", early.Host).code)
	l.write(l.path("go"), "", 0o644)
	assert.Equal(t, outcome{}, run.end())
	results, _ := filepath.Glob(l.path("out/*/r"))
	assert.Len(t, results, 2)

	l.pool("clean")
	assert.Empty(t, l.ps("--all"))
}

func TestARunThatIsStoppedSaysHowToGetItsResults(t *testing.T) {
	l := parallelLab(t, 1)
	run := l.command("run", "--fetch", "r", "--command", "echo saved >r; read line; echo $line; exec sleep 600")
	run.Stdin = strings.NewReader("up\n")
	run.begin().shows("up")
	require.NoError(t, run.Process.Signal(syscall.SIGHUP))
	advice := regexp.MustCompile(`nothing was fetched.*pool cp (\S+) (\S+)`).FindStringSubmatch(run.end().stderr)
	require.NotNil(t, advice, run.stderr.String())
	l.pool("cp", advice[1], advice[2])
	assert.Equal(t, "saved\n", l.read(advice[2]+"r"))
}

func TestAPipeAmongTheShippedFilesIsNamed(t *testing.T) {
	l := parallelLab(t, 1)
	l.write(l.path("project/input"), "x", 0o644)
	require.NoError(t, syscall.Mkfifo(l.path("project/pipe"), 0o600))
	assert.Equal(t, outcome{"input\n", "pool: warning: sockets, pipes and devices are not sent: project/pipe\n", 0}, l.try("run", "--file", "project/", "--", "ls"))
}

func TestACleanSparesWhatAFetchFailedToBringButNotTheNodeOfAKilledRun(t *testing.T) {
	l := parallelLab(t, 1)
	l.write(l.path("blocked"), "a file", 0o644)
	assert.Regexp(t, `pool cp a:\d+:r a-\d+/\n`, l.try("run", "--fetch", "r:blocked", "--", "mkdir", "r").stderr)
	run := l.command("run", "--command", "echo $POOL_NODE_ID; exec sleep 600").begin()
	run.shows("\n")
	l.pool("stop", strings.TrimSpace(run.kill().stdout))
	l.pool("clean")
	left := l.ps("--all")
	require.Len(t, left, 1)
	assert.Equal(t, "mkdir", left[0].Worker)
}

func TestAnOrdinaryAccountsReadOnlyFilesAreKeptUnlessAFetchMadeThem(t *testing.T) {
	l := parallelLab(t, 1)
	id := l.start("--command", "mkdir r; for f in copied protected writable; do echo new >r/$f; done; chmod 444 r/copied")
	l.pool("wait", id)
	copying := l.commandIn("desk", "cp", id+":r/.", ".")
	l.write(l.path("desk/copied"), "old", 0o444)
	l.write(l.path("desk/protected"), "old", 0o444)
	if os.Geteuid() == 0 {
		// Without this capability root is bound by modes, as an owner is.
		copying.Path = sshdlab.Extra(t, "setpriv")
		copying.Args = append([]string{"setpriv", "--bounding-set=-dac_override"}, copying.Args...)
	}
	assert.Equal(t, outcome{"", "pool: replaced copied\npool: not copied:\n  protected: it is read-only here\n", 1}, copying.begin().end())
	assert.Equal(t, "new\noldnew\n", l.read("desk/copied")+l.read("desk/protected")+l.read("desk/writable"))
}
