//go:build linux

package integration

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pool/pool/deploy"
	"github.com/pool/pool/elastic"
	"github.com/pool/pool/internal/sshdlab"
)

func claimsOf(h *host) string { return filepath.Join(h.ledger(), "claims") }

func TestQueuedNodesCopyTheirFilesOnlyWhenTheyStart(t *testing.T) {
	l := parallelLab(t)
	dir, mount := l.tmpfs("data", "size=64m")
	l.add("a", keys{"cpu": 2, "data_dir": dir}, mounted(t, mount))
	l.write(l.path("model"), noise(5<<20), 0o644)

	l.pool("start", "-n", "20", "--queue", "--no-login-shell", "--file", "model", "--", "sh", "-c", until(l.path("go"))+"; rm model")
	l.write(l.path("go"), "", 0o644)
	l.pool("wait", "--all")
	assert.Len(t, l.ps("--all"), 20)
}

func TestNodesBehindOthersInAQueueDoNotWake(t *testing.T) {
	l := parallelLab(t, 1)
	ids := strings.Fields(l.pool("start", "-n", "6", "--queue", "--no-login-shell", "--", "sleep", "600"))
	reads := func(id string) int64 { return sumIn(fmt.Sprintf("/proc/%d/io", pidOf(id)), "syscr:") }
	// The node that runs looks at its claim every two seconds, which is the clock here.
	awaitRound := func() {
		before := reads(ids[0])
		l.await("the running node has looked at its claim", func() bool { return reads(ids[0]) > before })
	}
	l.await("a whole round has passed in which no node at the back read anything", func() bool {
		awaitRound()
		before, began := reads(ids[3])+reads(ids[4])+reads(ids[5]), time.Now()
		for time.Since(began) < 2*time.Second {
			awaitRound()
		}
		return reads(ids[3])+reads(ids[4])+reads(ids[5]) == before
	})
}

func TestDeletedClaimsGiveNoGPUToASecondNode(t *testing.T) {
	l := parallelLab(t)
	h := l.add("a", keys{"cpu": 4, "gpus": 1}, sshdlab.Options{})
	takeGPU := "mkdir " + l.path("gpu") + " && { " + until(l.path("go")) + "; rmdir " + l.path("gpu") + "; }"
	ids := strings.Fields(l.pool("start", "-n", "3", "--queue", "--cpu", "1", "--gpu", "1", "--no-login-shell", "--", "sh", "-c", takeGPU))
	l.await("the first runs", func() bool { return l.record(ids[0]).State == elastic.Running })

	// While the holder's supervisor is stopped, the others surely write their claims first.
	holder := l.process(pidOf(ids[0]))
	holder.signal(syscall.SIGSTOP)
	l.deleteClaims(h)
	l.await("the next in the queue has seen what is missing", func() bool {
		statuses, _ := filepath.Glob(filepath.Join(claimsOf(h), "*.status"))
		return slices.ContainsFunc(statuses, func(path string) bool {
			status, _ := os.ReadFile(path)
			return bytes.Contains(status, []byte("was deleted, and its supervisor"))
		})
	})
	holder.signal(syscall.SIGCONT)
	assert.Equal(t, 3, l.try("start", "--gpu", "1", "--", "true").code)
	assert.Len(t, l.ps(), 3)

	l.write(l.path("go"), "", 0o644)
	l.pool(append([]string{"wait"}, ids...)...)
}

func TestAnotherAccountsDeletedClaimIsNotFree(t *testing.T) {
	ann, bob := people(t, hidepid)
	ann.start("--cpu", "4", "--", "sleep", "600")
	require.NoError(t, os.RemoveAll(filepath.Join(ann.path("shared"), fmt.Sprint("pool-", sshdlab.FirstUID))))
	assert.Equal(t, 3, bob.try("start", "--", "true").code)
}

func TestASupervisorThatWasStoppedPastItsLeaseHearsItsMasterFirst(t *testing.T) {
	l := parallelLab(t, 2)
	w, pool := sleeper(), l.open()
	w.Lease = 2 * time.Second
	proxy := l.proxy("a")
	node := l.startOne(l.open(), w)

	// No renewal waits in its socket, so only its own patience can save it. Another node's
	// lease, which nobody renews, shows when its own has passed.
	supervisor := l.process(node.PID)
	proxy.Silence()
	supervisor.signal(syscall.SIGSTOP)
	w.Lease = 3 * time.Second
	gone := l.direct()
	clock := l.startOne(gone, w)
	require.NoError(t, gone.Close())
	require.Equal(t, elastic.CauseLease, l.ended(pool, clock.ID).Cause)
	supervisor.signal(syscall.SIGCONT)
	proxy.Resume()
	proxy.Cut()

	w.Lease, w.Time = deploy.NoLease, 3*time.Second
	l.ended(pool, l.startOne(pool, w).ID)
	after := l.record(string(node.ID))
	assert.Equal(t, elastic.Running, after.State, after.Reason)
}

// deleteClaims is one step, as supervisors would write into a folder that is being emptied.
func (l *lab) deleteClaims(h *host) {
	require.NoError(l.t, os.Rename(claimsOf(h), filepath.Join(l.t.TempDir(), "claims")))
}
