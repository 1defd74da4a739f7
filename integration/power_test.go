//go:build linux

package integration

import (
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pool/pool/elastic"
	"github.com/pool/pool/internal/sshdlab"
	"github.com/pool/pool/sshpool"
)

// ownBoot is shell that gives a host the boot id in a file of the lab's, which it fills with a new one.
func (l *lab) ownBoot(name string) string {
	return "mount -n --bind " + l.write(l.path(name), strings.ToLower(rand.Text())+"\n", 0o644) + " /proc/sys/kernel/random/boot_id"
}

// cuttableLab has a host whose disk gets, for five minutes, only what is synced.
func cuttableLab(t *testing.T) *lab {
	l := parallelLab(t)
	dir, mount := l.ext4("state", "32M", "commit=300")
	l.add("a", keys{"cpu": 2, "state_dir": dir}, mounted(t, mount+"; "+l.ownBoot("boot")))
	return l
}

// cutPower boots the host from what its disk holds at this instant. The nodes' processes die.
func (l *lab) cutPower(live ...elastic.Node) {
	// A copy that the kernel wrote to as it was made is no instant's, and may be a corrupt ext4.
	disk := l.read("state.img")
	for before := ""; disk != before; {
		before, disk = disk, l.read("state.img")
	}
	l.host("a").Stop()
	for _, node := range live {
		for _, pid := range []int{node.PID, node.WorkerPID} {
			if pid > 0 {
				l.process(pid).signal(syscall.SIGKILL)
			}
		}
	}
	require.NoError(l.t, os.Remove(l.path("state.img")))
	l.write(l.path("state.img"), disk, 0o644)
	l.ownBoot("boot")
	l.host("a").Restart()
}

func TestANodeThatWasJustStartedSurvivesAPowerCutAsARecord(t *testing.T) {
	l := cuttableLab(t)
	// The data is on a disk that has all of it, which is the worst case for a secret.
	l.set(l.host("a").keys, "data_dir", l.path("data"))
	l.write(l.path("token"), "hush", 0o600)
	id := l.start("--name", "train", "--secret", "token=file:token", "--teardown", "echo $POOL_CAUSE/$POOL_EXIT_CODE >"+l.path("torn"),
		"--ready", "log:saved", "--command", "echo 1 >ckpt; echo saved; exec sleep 600")
	secrets := func() []string {
		found, _ := filepath.Glob(l.path("data/*/secrets/*/token"))
		return found
	}
	require.Len(t, secrets(), 1)
	l.cutPower(l.record(id))

	l.pool("status")
	l.await("a mere connection has the secret removed", func() bool { return len(secrets()) == 0 })
	assert.Equal(t, "reboot/", l.awaitFile(l.path("torn")))
	assert.Contains(t, l.try("wait", id).stdout, "reboot: the host was restarted  train")
	l.pool("cp", id+":ckpt", ".")
	assert.Contains(t, l.pool("clean"), "/work/")
	assert.Empty(t, l.ps("--all"))
}

func TestAMarkAndItsRemovalSurviveAPowerCut(t *testing.T) {
	l := cuttableLab(t)
	l.pool("disable", "a", "--reason", "new fan")
	l.cutPower()
	assert.Contains(t, l.pool("status"), "new fan")
	l.pool("enable", "a")
	l.cutPower()
	assert.Equal(t, sshpool.HostUp, l.status(l.open())["a"].State)
}

func TestAnEndThatWasReportedSurvivesAPowerCut(t *testing.T) {
	l := cuttableLab(t)
	id := l.start("--command", "echo result; exit 3")
	l.try("wait", id)
	l.cutPower()
	assert.Contains(t, l.try("wait", id).stdout, "exit 3")
	logs := l.try("logs", id)
	assert.True(t, logs.stdout == "result\n" || strings.Contains(logs.stderr, "had been dropped"), "the log is whole, or says that it is not: %v", logs)
}

func TestAQueuedNodeThatHadStartedIsTornDownAfterAPowerCut(t *testing.T) {
	l := cuttableLab(t)
	first := l.start("--cpu", "2", "--", "sleep", "600")
	id := l.start("--queue", "--teardown", "echo >"+l.path("torn"), "--", "sleep", "600")
	l.pool("stop", first)
	l.await("it runs", func() bool { return l.record(id).State == elastic.Running })
	l.cutPower(l.record(id))
	l.try("wait", id)
	assert.NotNil(t, l.record(id).RunningSince)
	assert.FileExists(t, l.path("torn"))
}

func TestAnAdoptionSurvivesAPowerCut(t *testing.T) {
	l := cuttableLab(t)
	old, next := l.open().Factory(sleeper()), l.open().Factory(sleeper())
	node, err := old.Create(l.ctx(), elastic.Request{})
	require.NoError(t, err)
	_, err = next.Adopt(l.ctx())
	require.NoError(t, err)
	l.cutPower(node)
	l.pool("run", "--command", "cat "+l.host("a").ledger()+"/groups/*.json")
	_, err = old.Create(l.ctx(), elastic.Request{})
	assert.ErrorIs(t, err, elastic.ErrSuperseded)
}

func TestADamagedRecordIsReportedAndItsFoldersCanBeReached(t *testing.T) {
	t.Parallel()
	for name, damage := range map[string]func(record, ids string) error{
		"empty":             func(record, _ string) error { return os.Truncate(record, 0) },
		"gone, with its id": func(record, ids string) error { return errors.Join(os.Remove(record), os.RemoveAll(ids)) },
	} {
		t.Run(name, func(t *testing.T) {
			l := parallelLab(t, 1)
			id := l.start("--command", "echo 42 >result; echo said")
			l.pool("wait", id)
			workdir, ledger := l.record(id).Workdir, l.host("a").ledger()
			records, _ := filepath.Glob(filepath.Join(ledger, "nodes", "*", "record.json"))
			require.NoError(t, damage(records[0], filepath.Join(ledger, "ids")))

			l.pool("cp", id+":result", ".")
			assert.Equal(t, "42\n", l.read("result"))
			assert.Equal(t, "said\n", l.pool("logs", id))
			assert.Contains(t, l.try("wait", id).stdout, "lost: its record was damaged")
			assert.True(t, l.record(id).Failed())
			assert.Contains(t, l.try("wait", "--all").stderr, id+" is left out, as its record was damaged")
			assert.Contains(t, l.try("clean").stderr, workdir)
			assert.DirExists(t, workdir, "it may be a colleague's")
			l.pool("clean", "--all")
			assert.NoDirExists(t, workdir)
		})
	}
}

func TestASecondMachineRefusesTheFirstOnesStateDir(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"another machine", "a clone", "a container"} {
		t.Run(kind, func(t *testing.T) {
			l := parallelLab(t)
			shared := keys{"cpu": 1, "state_dir": l.path("shared")}
			l.add("a", shared, sshdlab.Options{})
			other := mounted(t, l.ownBoot("boot"))
			switch kind {
			case "another machine":
				id := l.write(l.path("machine-id"), "other\n", 0o644)
				other = mounted(t, l.ownBoot("boot")+"; echo other >/proc/sys/kernel/hostname; [ ! -e /etc/machine-id ] || mount -n --bind "+id+" /etc/machine-id")
				other.Wrapper = slices.Insert(other.Wrapper, 1, "--uts")
			case "a container":
				other.Wrapper = []string{"unshare", "--pid", "--fork", "--mount-proc", "--kill-child"}
			}
			l.add("b", shared, other)
			id := l.start("-H", "a", "--teardown", "echo >"+l.path("torn"), "--ready", "log:up", "--command", "echo >$POOL_SCRATCH_DIR/x; echo up; exec sleep 600")

			refusal := func() string { return l.status(l.open())["b"].Reason }
			assert.Contains(t, refusal(), "hosts cannot share a state_dir")
			scratch, _ := filepath.Glob(l.path("shared/*/scratch/*/x"))
			assert.Len(t, scratch, 1)
			assert.NoFileExists(t, l.path("torn"))
			assert.Equal(t, elastic.Running, l.record(id).State)
			l.pool("stop", id)
			if kind == "another machine" {
				assert.Contains(t, refusal(), "belongs to the machine", "also with no node")
			}
		})
	}
}
