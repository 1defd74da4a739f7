//go:build linux

package integration

import (
	"context"
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pool/pool/elastic"
	"github.com/pool/pool/internal/sshdlab"
	"github.com/pool/pool/sshpool"
)

// notingRank is a worker that adds its rank to a file.
func (l *lab) notingRank() []string {
	return []string{"--name", "w", "--no-login-shell", "--", "sh", "-c", "echo $POOL_RANK >>" + l.path("ranks")}
}

// runsByRank counts how often each rank of notingRank has run.
func (l *lab) runsByRank() map[string]int {
	content, _ := os.ReadFile(l.path("ranks"))
	runs := map[string]int{}
	for _, rank := range strings.Fields(string(content)) {
		runs[rank]++
	}
	return runs
}

// breakCommits leaves a host that reserves room, and then cannot give a node its id.
func (l *lab) breakCommits(name string) {
	l.pool("status")
	l.write(filepath.Join(l.host(name).ledger(), "ids"), "", 0o600)
}

func TestAQueuedStartThatOutlastsTheTimeoutRunsEachRankOnce(t *testing.T) {
	// It is not parallel, as so short a timeout does not outlast the other tests' load.
	l := newLab(t)
	l.add("a", keys{"cpu": 4}, sshdlab.Options{})
	l.pool("status")
	l.set(l.ssh, "timeout", "1s")
	ids := strings.Fields(l.pool(append([]string{"start", "-n", "300", "--queue"}, l.notingRank()...)...))
	require.Len(t, ids, 300)
	l.set(l.ssh, "timeout", "10s")
	l.pool(append([]string{"wait"}, ids...)...)
	runs := l.runsByRank()
	assert.Len(t, runs, 300)
	assert.Equal(t, 1, slices.Max(slices.Collect(maps.Values(runs))))
}

func TestAQueuedStartThatOneHostFailsIsNotRepeatedOnTheOthers(t *testing.T) {
	l := parallelLab(t, 2, 2)
	l.breakCommits("b")
	proxy, pool := l.proxy("b"), l.open()
	l.status(pool)
	// The failure arrives after the workers on a have run.
	proxy.Delay(sshdlab.ToClient, 2*time.Second)
	_, err := pool.Start(l.ctx(), script("echo $POOL_RANK >>"+l.path("ranks")), sshpool.StartOptions{Count: 4, Queue: true})
	require.Error(t, err)
	assert.Regexp(t, `^b: .*undone, but a:\d+ \(rank \d\).* had begun to run, so it is not tried again`, err)
	assert.Equal(t, []int{1, 1}, slices.Collect(maps.Values(l.runsByRank())))
}

func TestAQueuedStartOfWhichNothingRanMovesToAnotherHost(t *testing.T) {
	l := parallelLab(t, 2, 2)
	l.set(l.top, "placement", "ordered")
	l.breakCommits("a")
	got := l.try(append([]string{"start", "-n", "2", "--queue"}, l.notingRank()...)...)
	require.Equal(t, outcome{stdout: got.stdout}, got)
	l.pool(append([]string{"wait"}, strings.Fields(got.stdout)...)...)
	assert.Equal(t, map[string]int{"0": 1, "1": 1}, l.runsByRank())
}

func TestAWorkerThatRanIsNotRunOnAnotherHostWithoutAWarning(t *testing.T) {
	l := parallelLab(t, 1, 1)
	worker := "mkdir " + l.path("once") + " && exit 1; echo up; exec sleep 600"
	got := l.try("start", "--ready", "log:up", "--", "sh", "-c", worker)
	require.Zero(t, got.code, got.stderr)
	assert.Regexp(t, `did not become ready on .; .*but .:\d+ had begun to run; running it again`, got.stderr)
}

func TestStatusShowsAsKeptWhatAQueuedNodeHasGathered(t *testing.T) {
	l := parallelLab(t)
	l.add("a", keys{"cpu": 8, "gpus": 4}, sshdlab.Options{})
	l.start("--gpu", "1", "--cpu", "1", "--", "sleep", "600")
	l.start("--gpu", "4", "--cpu", "2", "--queue", "--", "sleep", "600")
	require.Equal(t, 3, l.try("start", "--gpu", "1", "--", "true").code)

	var status sshpool.Status
	require.NoError(t, json.Unmarshal([]byte(l.pool("status", "--json")), &status))
	host := status.Hosts[0]
	assert.Empty(t, host.Free.GPUs)
	assert.Equal(t, 5, host.Free.CPU)
	assert.Equal(t, elastic.Resources{CPU: 2, GPUs: []string{"1", "2", "3"}}, host.Kept)
	assert.Equal(t, sshpool.GPUTaken, host.GPUs[0].State)
	assert.Equal(t, sshpool.GPUKept, host.GPUs[3].State)
	assert.Contains(t, l.pool("status"), "kept for the queue: 2 CPUs, 3 GPUs")
	l.start("--cpu", "5", "--", "true")
}

func TestARunOutlivesItsLeaseAfterItsClaimIsDeleted(t *testing.T) {
	l := parallelLab(t, 1)
	run := l.command("run", "--lease", "5s", "--", "sh", "-c", "echo up >"+l.path("up")+"; "+until(l.path("deleted"))+"; sleep 9").begin()
	l.awaitFile(l.path("up"))
	// The claim stays away for longer than one renewal, although its supervisor writes it again.
	for range 3 {
		l.await("there is a claim to delete", func() bool {
			claims, _ := filepath.Glob(filepath.Join(l.host("a").ledger(), "claims", "*.claim"))
			return len(claims) > 0 && os.RemoveAll(filepath.Dir(claims[0])) == nil
		})
	}
	l.write(l.path("deleted"), "", 0o644)
	got := run.end()
	assert.Zero(t, got.code, got.stderr)
}

func TestTwoKeepsOfOnePoolFallIdle(t *testing.T) {
	l := parallelLab(t, 2)
	proxy, pool := l.proxy("a"), l.open()
	ctx, cancel := context.WithCancel(l.ctx())
	var keeping sync.WaitGroup
	defer keeping.Wait()
	defer cancel()
	for _, name := range []string{"one", "other"} {
		w := sleeper()
		w.Name = name
		keeping.Go(func() { assert.ErrorIs(t, pool.Keep(ctx, w, sshpool.Target{Nodes: 1}), context.Canceled) })
	}
	observer := l.direct()
	l.await("both run", func() bool { return len(l.live(observer)) == 2 })

	// The renewals come every ten seconds.
	sent, since := int64(0), time.Now()
	l.await("the master has made no call for four seconds", func() bool {
		if now := proxy.Passed(sshdlab.ToServer); now != sent {
			sent, since = now, time.Now()
		}
		return time.Since(since) > 4*time.Second
	})
}

// halfConfirmedGang returns the member that runs on, on host b, after the one on a has ended for
// want of a confirmation.
func (l *lab) halfConfirmedGang() elastic.Node {
	pool := l.open()
	nodes := l.mustStart(pool, sleeper(), sshpool.StartOptions{Count: 2, PerHost: 1})
	slices.SortFunc(nodes, func(a, b elastic.Node) int { return strings.Compare(a.Host, b.Host) })
	require.NoError(l.t, pool.Stop(l.ctx(), sshpool.StopOptions{}, nodes[0].ID))
	l.write(filepath.Join(l.host("a").ledger(), "abandoned", nodes[0].Batch), "", 0o600)
	return nodes[1]
}

func TestLookingAtAHalfConfirmedGangStopsNoNode(t *testing.T) {
	l := parallelLab(t, 2, 2)
	left := l.halfConfirmedGang()
	for _, command := range [][]string{{"status"}, {"ps", "--all"}, {"doctor"}, {"clean"}} {
		l.try(command...)
	}
	factory := l.open().Factory(sleeper())
	_, err := factory.Nodes(l.ctx())
	require.NoError(t, err)
	ctx, cancel := context.WithCancel(l.ctx())
	require.ErrorIs(t, factory.Watch(ctx, func(elastic.Event) { cancel() }), context.Canceled)
	assert.Equal(t, elastic.Running, l.record(string(left.ID)).State)
}

func TestTheNextCommandThatActsEndsAHalfConfirmedGang(t *testing.T) {
	for name, command := range map[string]func(onA, onB, left string) []string{
		"start":                       func(_, _, _ string) []string { return []string{"start", "--", "true"} },
		"a start that needs its room": func(_, _, _ string) []string { return []string{"start", "--cpu", "3", "--", "true"} },
		"scale":                       func(_, _, _ string) []string { return []string{"scale", "other", "0"} },
		"stop by a selector":          func(_, _, _ string) []string { return []string{"stop", "--worker", "true"} },
		"stop beside the note":        func(onA, _, _ string) []string { return []string{"stop", onA} },
		"stop beside the member":      func(_, onB, _ string) []string { return []string{"stop", onB} },
		"wait for another node":       func(onA, _, _ string) []string { return []string{"wait", onA} },
		"wait for the member":         func(_, _, left string) []string { return []string{"wait", "--timeout", "20s", left} },
	} {
		t.Run(name, func(t *testing.T) {
			l := parallelLab(t, 2, 3)
			l.define(keys{"other": sleeping()})
			onA, onB := l.start("--host", "a", "--", "true"), l.start("--host", "b", "--", "true")
			l.pool("wait", onA, onB)
			left := string(l.halfConfirmedGang().ID)
			// On a busy machine a host may answer too late for one command to hear it.
			l.await("the gang has been ended", func() bool {
				l.try(command(onA, onB, left)...)
				return l.record(left).Cause == "gang"
			})
		})
	}
}

func TestAnOrdinaryStartPreemptsOneNodeHoweverManyAreQueued(t *testing.T) {
	for _, count := range []string{"6", "8"} {
		t.Run(count, func(t *testing.T) {
			l := parallelLab(t, 4)
			l.pool("start", "-n", count, "--queue", "--preemptible", "--no-login-shell", "--", "sleep", "600")
			id := l.start("--", "sleep", "600")
			assert.Equal(t, elastic.Running, l.record(id).State)
			var causes []string
			for _, node := range l.ps("--all") {
				if node.State == elastic.Exited {
					causes = append(causes, node.Cause)
				}
			}
			assert.Equal(t, []string{"preempt"}, causes)
		})
	}
}
