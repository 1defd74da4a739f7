//go:build linux

package integration

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/pool/pool/elastic"
	"github.com/pool/pool/internal/sshdlab"
	"github.com/pool/pool/sshpool"
)

func TestSixteenMastersRaceForEightCPUsAndEightWin(t *testing.T) {
	l := parallelLab(t, 3, 5)
	l.pool("status")
	var racers []*command
	for range 16 {
		racers = append(racers, l.command("start", "--", "sleep", "600").begin())
	}
	codes := map[int]int{}
	for _, racer := range racers {
		got := racer.end()
		codes[got.code]++
		assert.Contains(t, []int{0, 3}, got.code, got.stderr)
	}
	assert.Equal(t, map[int]int{0: 8, 3: 8}, codes)
	assert.Equal(t, "aaabbbbb", hostsOf(l.ps()))
}

func TestRacingMastersNeverGetTheSameGPUOrByte(t *testing.T) {
	l := parallelLab(t)
	l.add("a", keys{"cpu": 64, "gpus": []int{0, 1, 3, 5, 6, 7}, "memory": "10GiB"}, sshdlab.Options{})
	w := sleeper()
	w.Request = elastic.Request{CPU: 1, GPU: 1, Memory: 2 * elastic.GiB}
	var racing sync.WaitGroup
	for range 4 {
		pool := l.open()
		for range 3 {
			racing.Go(func() {
				if _, err := pool.Start(l.ctx(), w, sshpool.StartOptions{}); err != nil {
					assert.ErrorIs(t, err, elastic.ErrNoCapacity)
				}
			})
		}
	}
	racing.Wait()
	var cards []string
	for _, node := range l.ps() {
		cards = append(cards, node.Resources.GPUs...)
	}
	assert.ElementsMatch(t, []string{"0", "1", "3", "5", "6"}, cards, "memory allows five")
}

func TestOneMachineUnderTwoNamesIsNotGrantedTwice(t *testing.T) {
	l := parallelLab(t, 2)
	l.list("alias", l.host("a").Server, keys{"cpu": 2})
	first := l.start("--host", "alias", "--", "sleep", "600")
	assert.Equal(t, 3, l.try("start", "-n", "2", "--", "sleep", "600").code)
	l.start("--", "sleep", "600")
	assert.Equal(t, 3, l.try("start", "--", "sleep", "600").code)

	nodes := l.ps()
	require.Len(t, nodes, 2)
	assert.Contains(t, []elastic.NodeID{nodes[0].ID, nodes[1].ID}, elastic.NodeID(first), "a node is listed by the id that its start printed")
	assert.Len(t, l.ps("--all"), 2)
	assert.Equal(t, "a", l.status(l.open())["alias"].SameAs)
	l.pool("stop", "--all")
	assert.Empty(t, l.ps())
}

func TestAWorkerThatExitsFreesItsShareWithNoMasterPresent(t *testing.T) {
	l := parallelLab(t, 1)
	id := l.start("--", "sh", "-c", until(l.path("go"))+"; exit 7")
	supervisor := l.process(pidOf(id))
	l.host("a").Stop()
	l.write(l.path("go"), "", 0o644)
	l.await("the supervisor has exited", func() bool { return !supervisor.alive() })

	claims, err := os.ReadDir(filepath.Join(l.host("a").ledger(), "claims"))
	require.NoError(t, err)
	assert.Empty(t, claims)
	l.host("a").Restart()
	node := l.record(id)
	assert.Equal(t, "exit", node.Cause)
	assert.Equal(t, new(7), node.ExitCode)
	assert.Equal(t, 1, l.try("wait", id).code)
	l.start("--", "true")
}

func TestPlacementFollowsThePolicy(t *testing.T) {
	for policy, want := range map[string]string{"pack": "bbcca", "spread": "cabcc", "ordered": "aabbc"} {
		t.Run(policy, func(t *testing.T) {
			l := parallelLab(t)
			l.add("a", keys{"cpu": 2, "gpus": 1}, sshdlab.Options{})
			l.add("b", keys{"cpu": 2}, sshdlab.Options{})
			l.add("c", keys{"cpu": map[string]int{"pack": 2, "spread": 8, "ordered": 2}[policy]}, sshdlab.Options{})
			l.set(l.top, "placement", policy)
			pool := l.open()
			l.status(pool)
			var nodes []elastic.Node
			for range want {
				nodes = append(nodes, l.startOne(pool, sleeper()))
			}
			assert.Equal(t, want, hostsOf(nodes))
		})
	}
}

func TestRequestsGetWhatTheyAskFor(t *testing.T) {
	l := parallelLab(t)
	l.add("a", keys{"cpu": 16, "gpus": []int{2, 3, 4, 5}, "labels": keys{"rack": "x"}}, sshdlab.Options{})
	l.add("b", keys{"cpu": 6, "labels": keys{"rack": "y"}}, sshdlab.Options{})
	l.add("c", keys{"cpu": 3, "exclusive": true, "labels": keys{"rack": "z"}}, sshdlab.Options{})
	l.add("d", keys{"cpu": 99, "enabled": false}, sshdlab.Options{})
	got := func(flags ...string) elastic.Resources {
		return l.record(l.start(append(flags, "--", "sleep", "600")...)).Resources
	}
	assert.Equal(t, elastic.Resources{CPU: 8, GPUs: []string{"2", "3"}}, got("--gpu", "2"), "half of the cards bring half of the CPUs")
	assert.Equal(t, 4, got("--cpu", "2-4", "--label", "rack=y").CPU)
	assert.Equal(t, 2, got("--cpu", "2-4", "--label", "rack=y").CPU)
	whole := got("--host", "c")
	assert.Equal(t, 3, whole.CPU)
	assert.Equal(t, 16*elastic.GiB, whole.Memory)

	refused := l.try("start", "--exclusive", "--", "true")
	assert.Equal(t, 3, refused.code)
	assert.Regexp(t, `(?s)a +not empty.*b +not empty.*c +taken whole.*d +disabled in the config`, refused.stderr)
	refused = l.try("start", "--gpu", "3", "--", "true")
	assert.Regexp(t, `(?s)no host has 3 GPUs free.*a +2 of 4 GPUs free.*b +no GPUs`, refused.stderr)
	refused = l.try("start", "--cpu", "17", "--wait", "1h", "--", "true")
	assert.Equal(t, 3, refused.code, "what can never fit is not waited for")
	assert.Contains(t, refused.stderr, "no host could ever offer 17 CPUs")
}

func TestOmittedCapacityIsDetected(t *testing.T) {
	l := parallelLab(t)
	l.add("a", keys{"memory": nil}, sshdlab.Options{})
	var machine unix.Sysinfo_t
	require.NoError(t, unix.Sysinfo(&machine))
	total := l.status(l.open())["a"].Total
	assert.Equal(t, runtime.NumCPU(), total.CPU)
	assert.InDelta(t, float64(machine.Totalram)*float64(machine.Unit), float64(total.Memory), float64(elastic.MiB))
	assert.Positive(t, total.Scratch)
}

func TestAStartWaitsForRoom(t *testing.T) {
	l := parallelLab(t, 1)
	first := l.start("--", "sleep", "600")
	second := l.command("start", "--wait", "10m", "--", "sleep", "600").begin()
	l.await("it waits", func() bool { return strings.Contains(second.stderr.String(), "0 of 1 CPUs free") })
	l.pool("stop", first)
	got := second.end()
	require.Zero(t, got.code, got.stderr)
	assert.Equal(t, elastic.Running, l.record(strings.TrimSpace(got.stdout)).State)
	assert.Equal(t, 3, l.try("start", "--wait", "300ms", "--", "true").code)
}

func TestADisabledHostTakesNothingFromAnyMaster(t *testing.T) {
	l := parallelLab(t, 4, 4)
	kept := l.open()
	running := l.startOne(kept, sleeper())
	l.pool("disable", "a", "--reason", "fan replacement")
	assert.Equal(t, "b", l.startOne(kept, sleeper()).Host)
	assert.Contains(t, l.try("start", "--host", "a", "--", "true").stderr, "disabled: fan replacement")
	assert.Equal(t, elastic.Running, l.record(string(running.ID)).State)
	l.pool("enable", "a")
	l.start("--host", "a", "--", "true")
}

func TestASingleStartDialsOnlyWhatItNeeds(t *testing.T) {
	l := parallelLab(t, 1, 1, 1, 1, 1, 9)
	var proxies []*sshdlab.Proxy
	for _, h := range l.hosts {
		proxies = append(proxies, l.proxy(h.name))
	}
	dials := func() (n int) {
		for _, proxy := range proxies {
			n += proxy.Accepted()
		}
		return n
	}
	pool, w := l.open(), sleeper()
	w.Request.CPU = 2
	assert.Equal(t, "f", l.startOne(pool, w).Host)
	assert.Equal(t, 1, dials(), "hosts that declare too little are not dialled")
	assert.Equal(t, "f", l.startOne(pool, sleeper()).Host)
	assert.Equal(t, 1, dials(), "a kept connection to a host that fits is enough")
}

func TestHostsChangeUnderRunningNodes(t *testing.T) {
	l := parallelLab(t, 4)
	id := l.start("--cpu", "3", "--", "sleep", "600")
	l.set(l.host("a").keys, "cpu", 2)
	assert.Zero(t, l.status(l.open())["a"].Free.CPU)
	l.add("b", keys{"cpu": 1}, sshdlab.Options{})
	assert.Equal(t, "b", l.start("--", "sleep", "600")[:1])

	all := l.hosts
	l.hosts = all[1:]
	l.save()
	assert.Equal(t, "b", hostsOf(l.ps()))
	assert.Equal(t, 2, l.try("stop", id).code)
	l.hosts = all
	l.set(l.host("a").keys, "cpu", 8)
	assert.Equal(t, 5, l.status(l.open())["a"].Free.CPU)
	l.pool("stop", id)
}
