//go:build linux

package integration

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pool/pool/internal/sshdlab"
	"github.com/pool/pool/sshpool"
)

// overflow is shell that writes until the disk of the current folder refuses, which may leave
// a little room. fill takes that too.
const (
	overflow = "cat /dev/zero >filler 2>/dev/null"
	fill     = overflow + "; sync filler; dd if=/dev/zero of=filler2 bs=4k oflag=sync 2>/dev/null"
)

func sequence(n int) string {
	var lines strings.Builder
	for i := range n {
		fmt.Fprintln(&lines, i+1)
	}
	return lines.String()
}

// onSmallDisks runs a test on a host whose one disk, for state and data, is tmpfs or ext4.
func onSmallDisks(t *testing.T, test func(t *testing.T, l *lab)) {
	t.Parallel()
	for _, kind := range []string{"tmpfs", "ext4"} {
		t.Run(kind, func(t *testing.T) {
			l := parallelLab(t)
			var dir, mount string
			if kind == "ext4" {
				dir, mount = l.ext4("state", "24M", "defaults")
			} else {
				dir, mount = l.tmpfs("state", "size=16m")
			}
			l.add("a", keys{"cpu": 2, "state_dir": dir}, mounted(t, mount))
			test(t, l)
		})
	}
}

func TestAllOutputReachesARunFromAFullDisk(t *testing.T) {
	onSmallDisks(t, func(t *testing.T, l *lab) {
		// It is more than waits in memory, so the worker is held up too.
		got := l.try("run", "--command", "echo before; "+fill+"; seq 1500000")
		assert.Zero(t, got.code, got.stderr)
		assert.Equal(t, digest("before\n"+sequence(1500000)), digest(got.stdout), "%d bytes", len(got.stdout))

		node := l.ps("--all")[0]
		assert.Contains(t, node.Reason, "its log lacks some output: no space left")
		logs := l.try("logs", string(node.ID))
		assert.Regexp(t, `about [\d.]+ MiB of output had been dropped, as the log could not be written: no space left`, logs.stderr)
		assert.True(t, strings.HasPrefix(logs.stdout, "before\n") && strings.HasSuffix(logs.stdout, "\n1500000\n"))
		l.await("its supervisor has gone", func() bool {
			return !strings.Contains(l.awaitFile("/proc/net/unix")+"\n", fmt.Sprintf("-%d\n", node.PID))
		})
	})
}

func TestAWorkerThatDiesOfAFullDiskHasItsLastWordsAndItsCause(t *testing.T) {
	onSmallDisks(t, func(t *testing.T, l *lab) {
		const dies = fill + "; seq 20000; echo 'cannot save' >&2; exit 3"
		got := l.try("run", "--command", dies)
		assert.Equal(t, 3, got.code)
		assert.Equal(t, digest(sequence(20000)), digest(got.stdout))
		assert.Regexp(t, `^cannot save\npool: a:\d+ ended: exit 3: the disk of its work folder was full`, got.stderr)
		l.pool("clean")

		// Only within one stream is the order sure.
		id := l.start("--command", "exec >&2; "+dies)
		assert.Equal(t, 1, l.try("wait", id).code)
		assert.Contains(t, l.pool("ps", "--failed"), "exit 3: the disk of its work folder was full")
		assert.Contains(t, l.try("logs", "--tail", "3", id).stderr, "cannot save\n")
		l.pool("clean")
		assert.Contains(t, l.try("run", "--command", overflow).stderr, "exit 1: the disk of its work folder was full")
	})
}

func TestALogCatchesUpWhenItsDiskHasRoomAgain(t *testing.T) {
	onSmallDisks(t, func(t *testing.T, l *lab) {
		id := l.start("--command", fill+"; seq 200000; "+until(l.path("go"))+"; rm filler*")
		l.await("ps says that the log is not whole", func() bool { return strings.Contains(l.record(id).Reason, "no space left") })
		assert.Equal(t, digest(sequence(200000)), digest(l.pool("logs", id)), "meanwhile it is read from memory")
		assert.Equal(t, sshpool.HostDisabled, l.status(l.open())["a"].State)
		l.write(l.path("go"), "", 0o644)
		l.pool("wait", id)
		got := l.try("logs", id)
		assert.Equal(t, digest(sequence(200000)), digest(got.stdout))
		assert.Empty(t, got.stderr+l.record(id).Reason)
	})
}

func TestARunLosesNoLineWhenAllOfPoolsFolderIsDeleted(t *testing.T) {
	l := parallelLab(t, 1)
	l.pool("status")
	wipe := "until rm -rf " + l.host("a").ledger() + " 2>/dev/null; do :; done"
	run := l.command("run", "--command", "seq 4; "+until(l.path("go"))+"; "+wipe+`; seq 5 12; read line; echo $line; `+wipe+"; seq 14 24")
	input, err := run.StdinPipe()
	require.NoError(t, err)
	run.begin().shows("4\n")
	l.write(l.path("go"), "", 0o644)
	run.shows("12\n")
	fmt.Fprintln(input, 13)
	assert.Equal(t, outcome{sequence(24), "", 0}, run.end())
	assert.Equal(t, sequence(24), l.pool("logs", string(l.ps("--all")[0].ID)))
}

func TestOutputThatIsDeletedBeforeARunHasReadItFailsTheRun(t *testing.T) {
	l := parallelLab(t, 1)
	run := l.command("run", "--", "head", "-c", "8000000", "/dev/zero")
	from, to := io.Pipe()
	run.Stdout = to
	run.begin()
	l.await("it has ended", func() bool {
		nodes := l.ps("--all")
		return len(nodes) == 1 && nodes[0].Ended != nil
	})
	assert.Contains(t, l.try("clean").stderr, "spared")
	require.NoError(t, os.RemoveAll(filepath.Join(l.host("a").ledger(), "logs")))
	go func() { _, _ = io.Copy(io.Discard, from) }()
	got := run.end()
	require.NoError(t, to.Close())
	assert.Equal(t, 125, got.code)
	assert.Regexp(t, `MiB of the output of a:\d+ was lost`, got.stderr)
}

func TestAFailedSetUpsOutputReachesARunWhole(t *testing.T) {
	l := parallelLab(t, 1)
	l.proxy("a").Delay(sshdlab.ToClient, 100*time.Millisecond)
	got := l.try("run", "--setup", "seq 1500000; exit 1", "--", "true")
	assert.Equal(t, 125, got.code)
	assert.True(t, strings.HasPrefix(got.stderr, sequence(1500000)), "%d bytes", len(got.stderr))
}

// inMountsOf runs a command in the mount namespace of a process.
func (l *lab) inMountsOf(pid int, script string) {
	l.t.Helper()
	out, err := exec.Command("nsenter", "--mount", "--target", strconv.Itoa(pid), "sh", "-ec", script).CombinedOutput()
	require.NoError(l.t, err, "%s", out)
}

func TestNodesEndAndAreKnownToOnAStateDiskThatTurnsReadOnly(t *testing.T) {
	t.Parallel()
	for _, how := range []string{"remounted", "after an error"} {
		t.Run(how, func(t *testing.T) {
			l := parallelLab(t)
			dir, mount := l.ext4("state", "24M", "errors=remount-ro")
			declared := keys{"cpu": 4, "state_dir": dir}
			turn := "echo test >/sys/fs/ext4/$(basename $(findmnt -no SOURCE " + dir + "))/trigger_fs_error"
			if how == "remounted" {
				// A disk with a file that is open for writing, such as a log, cannot be remounted.
				declared["data_dir"], turn = l.path("data"), "mount -n -o remount,ro "+dir
			}
			l.add("a", declared, mounted(t, mount))
			exits := l.record(l.start("--command", until(l.path("go"))+"; echo done"))
			stopped := l.record(l.start("--", "sleep", "600"))
			orphan := l.record(l.start("--teardown", "echo >>"+l.path("torn"), "--", "sleep", "600"))
			supervisor, workers := l.process(exits.PID), []process{l.process(stopped.WorkerPID), l.process(orphan.WorkerPID)}
			l.inMountsOf(exits.PID, turn)

			status := l.status(l.open())["a"]
			assert.Equal(t, sshpool.HostDisabled, status.State)
			assert.Contains(t, status.Reason, "read-only")
			l.add("b", keys{"cpu": 1}, sshdlab.Options{})
			l.set(l.top, "placement", "ordered")
			assert.Equal(t, "b\n", l.pool("run", "--command", "echo $POOL_HOST"), "a start passes the host over")
			l.process(orphan.PID).signal(syscall.SIGKILL)
			l.pool("stop", string(stopped.ID), string(orphan.ID))
			assertGone(t, workers...)
			l.write(l.path("go"), "", 0o644)
			assert.Contains(t, l.pool("wait", string(exits.ID)), "exit 0")
			assert.Equal(t, "done\n", l.pool("logs", string(exits.ID)))
			assert.Empty(t, l.ps())
			assert.Equal(t, "stop", l.record(string(stopped.ID)).Cause)
			assert.Equal(t, "\n", l.read("torn"), "the teardown ran once")

			if how == "remounted" {
				l.inMountsOf(exits.PID, "mount -n -o remount,rw "+dir)
				l.await("the supervisor has recorded the end, and gone", func() bool { return !supervisor.alive() })
				assert.False(t, l.record(string(exits.ID)).Failed())
			}
		})
	}
}

func TestPythonsOutputIsNotHeldBack(t *testing.T) {
	python := sshdlab.Extra(t, "python3")
	l := parallelLab(t, 2)
	id := l.start("--ready", "log:epoch 1", "--ready-timeout", "30s", "--", python, "-c", `import time; print("epoch 1"); time.sleep(600)`)
	assert.Equal(t, "epoch 1\n", l.pool("logs", id))

	show := []string{"--", "sh", "-c", `echo "[${PYTHONUNBUFFERED-unset}]"`}
	assert.Equal(t, "[1]\n", l.pool(append([]string{"run", "--no-login-shell"}, show...)...))
	assert.Equal(t, "[]\n", l.pool(append([]string{"run", "--env", "PYTHONUNBUFFERED="}, show...)...))
	assert.Equal(t, "[mine]\n", l.pool(append([]string{"run", "--activate", "export PYTHONUNBUFFERED=mine"}, show...)...))
}

func TestABarIsShownAsItGoesUnderARunOfSeveral(t *testing.T) {
	l := parallelLab(t, 2)
	run := l.command("run", "-n", "2", "--command", `printf '\rrank %s: 10%%' $POOL_RANK; `+until(l.path("go"))+`; printf '\rdone\n'`).begin()
	run.shows("] rank 0: 10%")
	run.shows("] rank 1: 10%")
	l.write(l.path("go"), "", 0o644)
	assert.Equal(t, 2, strings.Count(run.end().stdout, "] done\n"))
}

func TestLogsCanBeginWithTheLastLines(t *testing.T) {
	l := parallelLab(t, 1)
	id := l.start("--ready", "log:^300000$", "--command", "seq 300000; "+until(l.path("go"))+"; echo more")
	assert.Equal(t, "299999\n300000\n", l.pool("logs", "--tail", "2", id))
	assert.Empty(t, l.pool("logs", "--tail", "0", id))
	assert.Equal(t, digest(sequence(300000)), digest(l.pool("logs", "--tail", "999999", id)))
	follower := l.command("logs", "-f", "--tail", "1", id).begin()
	follower.shows("300000\n")
	l.write(l.path("go"), "", 0o644)
	assert.Equal(t, outcome{"300000\nmore\n", "", 0}, follower.end())
}

func TestInputThatCannotBeReadIsNotTakenForItsEnd(t *testing.T) {
	l := parallelLab(t, 1)
	run := l.command("run", "--", "cat")
	folder, err := os.Open(l.Dir)
	require.NoError(t, err)
	defer folder.Close()
	run.Stdin = folder
	assert.Contains(t, run.begin().end().stderr, "input ends early")
}

func TestAWorkerThatRestartsFindsTheEndOfItsInputAgain(t *testing.T) {
	l := parallelLab(t, 1)
	run := l.command("run", "--restart", "on-failure", "--command", "cat; ! mkdir "+l.path("once")+" 2>/dev/null")
	run.Stdin = strings.NewReader("input\n")
	got := run.begin().end()
	assert.Equal(t, []any{"input\n", 0}, []any{got.stdout, got.code})
}
