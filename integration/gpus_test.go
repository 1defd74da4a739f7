//go:build linux

package integration

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pool/pool/elastic"
	"github.com/pool/pool/internal/sshdlab"
	"github.com/pool/pool/sshpool"
)

// gpuHost has a stand-in for nvidia-smi, which prints the files cards and apps, after
// running the file before if there is one.
func (l *lab) gpuHost(declared keys, cards ...string) *host {
	l.write(l.path("bin/nvidia-smi"), "#!/bin/sh\ncd "+l.Dir+"; [ -e before ] && . ./before\ncase $1 in --query-gpu=*) cat cards;; *) cat apps;; esac\n", 0o755)
	l.write(l.path("cards"), strings.Join(cards, "\n")+"\n", 0o644)
	l.write(l.path("apps"), "", 0o644)
	return l.add("a", with(keys{"cpu": 16, "gpus": nil}, declared), sshdlab.Options{Env: []string{"PATH=" + l.path("bin") + ":/usr/bin:/bin"}})
}

const (
	a100 = "0, GPU-aaaa, 81920, 4, 0, NVIDIA A100-SXM4-80GB"
	a10  = "1, GPU-bbbb, 23028, 312, 7, NVIDIA A10"
)

func (l *lab) cardOf(flags ...string) string {
	return strings.Join(l.record(l.start(append(flags, "--no-login-shell", "--", "sleep", "600")...)).Resources.GPUs, ",")
}

func TestCardsAreDetectedAndChosenByMemoryOrModel(t *testing.T) {
	l := parallelLab(t)
	l.gpuHost(nil, a100, a10, "2, GPU-cccc, [N/A], [Insufficient Permissions], [N/A], NVIDIA H100 80GB HBM3", "3, GPU-dddd, 23028, 0, 0, NVIDIA A10")
	cards := l.status(l.open())["a"].GPUs
	require.Len(t, cards, 4)
	assert.Equal(t, sshpool.GPU{
		ID: "1", UUID: "GPU-bbbb", Model: "NVIDIA A10", State: sshpool.GPUFree, Nodes: []elastic.NodeID{},
		MemorySize: new(23028 * elastic.MiB), MemoryUsed: new(312 * elastic.MiB), Utilization: new(7),
	}, cards[1])
	assert.Nil(t, cards[2].MemorySize)
	assert.Equal(t, "1", l.cardOf("--gpu", "1", "--gpu-memory", "24G"), "the smallest that will do")
	assert.Equal(t, "3", l.cardOf("--gpu", "1", "--label", "gpu=a10"))
	assert.Equal(t, 3, l.try("start", "--gpu", "1", "--label", "gpu=a10", "--", "true").code)
	assert.Equal(t, "0", l.cardOf("--gpu", "1", "--gpu-memory", "40G"))
	assert.Equal(t, "2", l.cardOf("--gpu", "1"))
}

func TestACardThatAnOutsiderComputesOnIsNotHandedOut(t *testing.T) {
	l := parallelLab(t)
	l.gpuHost(nil, a100, a10)
	colleague := exec.CommandContext(t.Context(), "sleep", "600")
	require.NoError(t, colleague.Start())
	l.write(l.path("apps"), fmt.Sprintf("GPU-bbbb, %d, 9000\nGPU-aaaa, %d, 6\n", colleague.Process.Pid, os.Getpid()), 0o644)
	card := l.status(l.open())["a"].GPUs[1]
	assert.Equal(t, sshpool.GPUOutside, card.State)
	assert.Equal(t, l.User, card.Outsider)
	assert.Regexp(t, `(?s)outside.*`+l.User+"|"+l.User+".*outside", l.pool("status"))
	assert.Equal(t, "0", l.cardOf("--gpu", "1"), "a display server's few MiB do not count")
	assert.Contains(t, l.try("start", "--gpu", "1", "--", "true").stderr, "in use outside the pool")

	require.NoError(t, colleague.Process.Kill())
	_ = colleague.Wait()
	l.write(l.path("apps"), "", 0o644)
	assert.Equal(t, "1", l.cardOf("--gpu", "1", "--wait", "1m"))
}

func TestNodesOfOneOwnerShareACardIfAllAskTo(t *testing.T) {
	l := parallelLab(t)
	l.gpuHost(nil, a100)
	share := []string{"--gpu", "1", "--gpu-share", "3"}
	l.cardOf(share...)
	l.write(l.path("apps"), fmt.Sprintf("GPU-aaaa, %d, 9000\n", l.ps()[0].WorkerPID), 0o644)
	l.await("the reading shows the node at work", func() bool {
		l.pool("status")
		return strings.Contains(l.awaitFile(filepath.Join(l.host("a").ledger(), "gpus.json")), `"Seen":true`)
	})
	refused := func(flags ...string) bool {
		return l.try(slices.Concat([]string{"start"}, flags, []string{"--", "true"})...).code == 3
	}
	assert.True(t, refused("--gpu", "1"))
	assert.True(t, refused(append(share, "--owner", "other")...))
	l.cardOf(share...)
	l.cardOf(share...)
	assert.True(t, refused(share...))
}

func TestABrokenDriverIsShownAndCostsOnlyTheCards(t *testing.T) {
	l := parallelLab(t)
	h := l.gpuHost(nil, a100)
	pool := l.open()
	l.status(pool)
	l.write(l.path("before"), "echo 'Failed to initialize NVML: Driver/library version mismatch'; exit 18\n", 0o644)
	l.await("the card is unknown", func() bool { return l.status(pool)["a"].GPUs[0].State == sshpool.GPUUnknown })
	assert.Contains(t, l.pool("status"), "mismatch")
	assert.Contains(t, l.try("start", "--gpu", "1", "--", "true").stderr, "version mismatch")
	assert.Equal(t, sshpool.CheckFailed, l.check("capacity").Result)
	l.start("--", "true")
	l.set(h.keys, "gpus", 1)
	assert.Equal(t, "0", l.cardOf("--gpu", "1"), "declared capacity wins")
}

func TestAHungNvidiaSmiHoldsUpNeitherStatusNorACPUStart(t *testing.T) {
	l := parallelLab(t)
	l.gpuHost(nil, a100)
	l.write(l.path("before"), "echo >>calls; "+until(l.path("go"))+"\n", 0o644)
	pool := l.open()
	assert.Contains(t, l.status(pool)["a"].Reason, "has not answered")
	l.start("--", "true")
	assert.LessOrEqual(t, len(l.awaitFile(l.path("calls"))), 2, "hung calls do not pile up")
	l.write(l.path("go"), "", 0o644)
	assert.Equal(t, "0", l.cardOf("--gpu", "1"))
}
