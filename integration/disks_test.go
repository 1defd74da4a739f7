//go:build linux

package integration

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/pool/pool/internal/sshdlab"
	"github.com/pool/pool/sshpool"
)

// mounted is a server in a mount namespace of its own, after a script has run there.
func mounted(t *testing.T, script string, accounts ...string) sshdlab.Options {
	t.Helper()
	if os.Geteuid() != 0 || exec.Command("unshare", "--mount", "true").Run() != nil {
		sshdlab.NotTried(t, "full, read-only and noexec disks, hidepid and logind (needs root and mount namespaces)")
	}
	return sshdlab.Options{Accounts: accounts, Wrapper: []string{"unshare", "--mount", "sh", "-c", "set -e; " + script + `; exec "$@"`, "sh"}}
}

func (l *lab) tmpfs(name, options string) (dir, script string) {
	dir = l.path(name)
	require.NoError(l.t, os.Mkdir(dir, 0o755))
	return dir, "mount -n -t tmpfs -o " + options + " tmpfs " + dir
}

// ext4 makes the image name.img of a real disk, to be mounted by the script.
func (l *lab) ext4(name, size, options string) (dir, script string) {
	if _, err := os.Stat("/dev/loop-control"); err != nil || os.Geteuid() != 0 {
		sshdlab.NotTried(l.t, "power cuts and disk errors (needs root and loop devices)")
	}
	dir = l.path(name)
	require.NoError(l.t, os.Mkdir(dir, 0o755))
	out, err := exec.Command(sshdlab.Extra(l.t, "mkfs.ext4"), "-q", "-F", "-b", "4096", dir+".img", size).CombinedOutput()
	require.NoError(l.t, err, "%s", out)
	return dir, "mount -n -o loop," + options + " " + dir + ".img " + dir
}

// check returns one of the doctor's checks of the only host.
func (l *lab) check(name string) sshpool.Check {
	l.t.Helper()
	diagnoses, err := l.open().Doctor(l.ctx())
	require.NoError(l.t, err)
	return diagnoses[0].Checks[slices.IndexFunc(diagnoses[0].Checks, func(c sshpool.Check) bool { return c.Name == name })]
}

func TestDataDirGetsAroundAStateDirThatIsNoexecOrSmall(t *testing.T) {
	for _, options := range []string{"noexec", "size=256k"} {
		t.Run(options, func(t *testing.T) {
			l := parallelLab(t)
			dir, mount := l.tmpfs("state", options)
			h := l.add("a", keys{"cpu": 1, "state_dir": dir}, mounted(t, mount))
			got := l.try("start", "--", "true")
			assert.Equal(t, 1, got.code)
			assert.Contains(t, got.stderr, "set data_dir")
			assert.Contains(t, l.check("agent").Fix, "data_dir")

			l.set(h.keys, "data_dir", l.path("data"))
			l.write(l.path("job"), "#!/bin/sh\necho ran\n", 0o755)
			assert.Equal(t, "ran\n", l.pool("run", "--file", "job", "--", "./job"))
		})
	}
}

func TestAFullStateDiskRefusesStartsAndStillStops(t *testing.T) {
	l := parallelLab(t)
	dir, mount := l.tmpfs("state", "size=256k")
	l.add("a", keys{"cpu": 4, "state_dir": dir, "data_dir": l.path("data")}, mounted(t, mount))
	l.add("b", keys{"cpu": 1}, sshdlab.Options{})
	id := l.start("--host", "a", "--", "sh", "-c", until(l.path("go"))+"; cat /dev/zero >"+dir+"/filler; echo >"+l.path("full")+"; exec sleep 600")
	worker := l.process(l.record(id).WorkerPID)
	l.write(l.path("go"), "", 0o644)
	l.awaitFile(l.path("full"))

	assert.Contains(t, l.try("start", "--host", "a", "--", "true").stderr, "no space left")
	assert.Equal(t, "b", l.start("--", "true")[:1])
	l.pool("stop", id)
	assertGone(t, worker)
	assert.Equal(t, "stop", l.record(id).Cause)
	assert.Equal(t, 4, l.status(l.open())["a"].Free.CPU)
}

func TestAHomeThatIsReadOnlyOrFullIsNotNeeded(t *testing.T) {
	for _, options := range []string{"ro", "size=4k,nr_inodes=1"} {
		t.Run(options, func(t *testing.T) {
			l := parallelLab(t)
			l.add("a", keys{"cpu": 1}, mounted(t, "mount -n -t tmpfs -o "+options+" tmpfs home"))
			assert.Equal(t, "no home\n", l.pool("run", "--", "sh", "-c", "touch ~/x 2>/dev/null || echo no home"))
		})
	}
}

func TestHostsMayShareADataDirAsTheyShareAHome(t *testing.T) {
	l := parallelLab(t, 1, 1)
	l.set(l.top, "data_dir", l.path("nfs"))
	l.write(l.path("input"), "x", 0o644)
	ids := strings.Fields(l.pool("start", "-n", "2", "--file", "input", "--", "sh", "-c", "echo $POOL_HOST >out; exec sleep 600"))
	l.pool("stop", ids[0])
	l.pool("-H", ids[0][:1], "clean", "--all")
	assert.Equal(t, ids[1][:1], l.awaitFile(filepath.Join(l.record(ids[1]).Workdir, "out")), "cleaning one host leaves the other's nodes whole")
	l.pool("stop", ids[1])
}

func TestAFolderThatIsASymlinkIsRefused(t *testing.T) {
	l := parallelLab(t, 1)
	h, elsewhere := l.host("a"), t.TempDir()
	require.NoError(t, os.MkdirAll(filepath.Dir(h.ledger()), 0o755))
	require.NoError(t, os.Symlink(elsewhere, h.ledger()))
	assert.Contains(t, l.try("start", "--", "true").stderr, "is a symlink")
	l.set(h.keys, "data_dir", l.path("data"))
	assert.Contains(t, l.try("start", "--", "true").stderr, "is a symlink")
	assert.Equal(t, sshpool.CheckFailed, l.check("state folder").Result)
	left, _ := os.ReadDir(elsewhere)
	assert.Empty(t, left)
}

func TestADamagedAgentIsInstalledAgain(t *testing.T) {
	l := parallelLab(t, 1)
	l.pool("status")
	agents, _ := filepath.Glob(filepath.Join(l.host("a").ledger(), "agents", "*"))
	require.Len(t, agents, 1)
	require.NoError(t, os.Remove(agents[0]))
	l.write(agents[0], "\x7fELF cut short", 0o700)
	assert.Equal(t, "fine\n", l.pool("run", "--", "echo", "fine"))
}

func TestANodeOutlastsACleanerThatTakesEverything(t *testing.T) {
	l := parallelLab(t, 1)
	id := l.start("--", "sleep", "600")
	worker, ledger := l.process(l.record(id).WorkerPID), l.host("a").ledger()
	l.await("the folder is locked, which systemd-tmpfiles respects", func() bool {
		dir, err := os.Open(ledger)
		require.NoError(t, err)
		defer dir.Close()
		return unix.Flock(int(dir.Fd()), unix.LOCK_EX|unix.LOCK_NB) != nil
	})
	l.await("all is deleted", func() bool { return os.RemoveAll(ledger) == nil })
	pool := l.open()
	l.await("the claim is back", func() bool { return len(l.live(pool)) == 1 })
	assert.Equal(t, 3, l.try("start", "--", "true").code)
	l.pool("stop", id)
	assertGone(t, worker)
}

func TestOldRecordsArePrunedButNotWhatAWorkerWrote(t *testing.T) {
	l := parallelLab(t, 4)
	l.write(l.path("input"), "shipped", 0o644)
	idle := l.start("--file", "input", "--", "cat", "input")
	wrote := l.start("--file", "input", "--", "sh", "-c", "printf SHIPPED >input")
	l.pool("wait", idle, wrote)
	idleDir, ledger := l.record(idle).Workdir, l.host("a").ledger()
	longAgo := time.Now().Add(-8 * 24 * time.Hour)
	records, _ := filepath.Glob(filepath.Join(ledger, "nodes", "*", "record.json"))
	for _, path := range records {
		aged := regexp.MustCompile(`"time":"[^"]+"`).ReplaceAllString(l.awaitFile(path), `"time":"`+longAgo.Format(time.RFC3339)+`"`)
		l.write(path, aged, 0o600)
		require.NoError(t, os.Chtimes(filepath.Dir(path), longAgo, longAgo))
	}
	require.NoError(t, os.Chtimes(filepath.Join(ledger, "pruned"), longAgo, longAgo))

	l.await("the idle node is pruned", func() bool { return len(l.ps("--all")) == 1 })
	assert.NoDirExists(t, idleDir)
	l.pool("cp", wrote+":input", "result")
	content, err := os.ReadFile(l.path("result"))
	require.NoError(t, err)
	assert.Equal(t, "SHIPPED", string(content))
}
