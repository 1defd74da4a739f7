//go:build linux

package integration

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pool/pool/elastic"
	"github.com/pool/pool/internal/sshdlab"
	"github.com/pool/pool/sshpool"
)

func ordinals(nodes []elastic.Node) (all []int) {
	for _, node := range nodes {
		all = append(all, *node.Ordinal)
	}
	slices.Sort(all)
	return all
}

func (l *lab) define(workers keys) { l.set(l.top, "workers", workers) }

func sleeping() keys { return keys{"command": "exec sleep 600", "login_shell": false} }

func with(base, more keys) keys {
	maps.Copy(base, more)
	return base
}

func TestScaleFillsTheLowestOrdinalsAndShedsTheHighest(t *testing.T) {
	l := parallelLab(t, 3, 3)
	l.define(keys{"w": sleeping()})
	l.pool("scale", "w", "4")
	nodes := l.ps()
	l.pool("stop", string(nodes[slices.IndexFunc(nodes, func(n elastic.Node) bool { return *n.Ordinal == 1 })].ID))
	l.pool("scale", "w", "5")
	assert.Equal(t, []int{0, 1, 2, 3, 4}, ordinals(l.ps()))
	assert.Equal(t, 3, l.try("scale", "w", "7").code)
	l.pool("scale", "w", "2")
	assert.Equal(t, []int{0, 1}, ordinals(l.ps()))
	l.pool("scale", "w", "0")
	assert.Empty(t, l.ps())
}

func TestMastersThatScaleAtOnceAgree(t *testing.T) {
	l := parallelLab(t, 20, 20)
	pools := []*sshpool.Pool{l.open(), l.open(), l.open(func(cfg *sshpool.Config) { slices.Reverse(cfg.Hosts) })}
	for _, size := range []int{5, 2, 8, 1} {
		var scaling sync.WaitGroup
		for _, pool := range pools {
			scaling.Go(func() {
				members, err := pool.Scale(l.ctx(), sleeper(), sshpool.Target{Nodes: size})
				assert.NoError(t, err)
				assert.Len(t, members, size)
			})
		}
		scaling.Wait()
		assert.Equal(t, []int{0, 1, 2, 3, 4, 5, 6, 7}[:size], ordinals(l.live(pools[0])))
	}
}

func TestATargetCanBeCapacity(t *testing.T) {
	l := parallelLab(t, 8, 4, 2)
	l.define(keys{"w": with(sleeping(), keys{"cpu": "1-64"})})
	total := func() (cpu int) {
		for _, node := range l.ps() {
			cpu += node.Resources.CPU
		}
		return cpu
	}
	l.pool("scale", "w", "--total-cpu", "13")
	assert.Equal(t, 14, total())
	l.pool("scale", "w", "--total-cpu", "2")
	assert.Len(t, l.ps(), 1)
	assert.Equal(t, 3, l.try("scale", "w", "--total-cpu", "15").code)
}

func TestScaleDoesNotGrowBlind(t *testing.T) {
	l := parallelLab(t, 4, 4)
	l.define(keys{"w": sleeping()})
	l.host("b").Stop()
	got := l.try("scale", "w", "2")
	assert.Equal(t, 1, got.code)
	assert.Regexp(t, `(?s)cannot be counted.*--force.*no answer from b`, got.stderr)
	assert.Empty(t, l.ps())
	l.pool("scale", "w", "2", "--force")
	assert.Len(t, l.ps(), 2)
}

func TestKeepReplacesWhatEndsAndYieldsToANewerKeeper(t *testing.T) {
	l := parallelLab(t, 3)
	l.define(keys{"w": sleeping()})
	blocker := l.start("--", "sleep", "600")
	keeper, pool := l.command("scale", "w", "3", "--keep").begin(), l.open()
	group := func() []elastic.Node {
		return slices.DeleteFunc(l.live(pool), func(n elastic.Node) bool { return n.Worker != "w" || n.State != elastic.Running })
	}
	l.await("as many run as fit", func() bool { return len(group()) == 2 })
	l.pool("stop", blocker, string(group()[0].ID))
	l.await("all three run", func() bool { return len(group()) == 3 })
	assert.Equal(t, []int{0, 1, 2}, ordinals(group()))
	l.command("scale", "w", "3", "--keep").begin()
	assert.Contains(t, keeper.end().stderr, "adopted")
}

func TestALeaderStartsFirstAndStopsLast(t *testing.T) {
	l := parallelLab(t, 2, 2)
	note := func(what string) string { return "echo " + what + " >>" + l.path("events") }
	l.define(keys{
		"head": keys{"command": note("head $POOL_ORDINAL $POOL_ADDR:$POOL_PORT") + "; echo up; exec sleep 600", "ready": keys{"log": "up"}, "teardown": note("head gone")},
		"w": keys{
			"leader": "head", "command": note("w $POOL_LEADER:$POOL_LEADER_PORT") + "; echo up; exec sleep 600", "ready": keys{"log": "up"}, "teardown": "sleep 0.3; " + note("w gone"),
		},
		"broken": keys{"leader": "head", "command": []string{"no-such-program"}},
	})
	l.pool("scale", "w", "2")
	l.start("w")
	nodes := l.ps()
	require.Len(t, nodes, 4, "the leader is shared")
	head := nodes[slices.IndexFunc(nodes, func(n elastic.Node) bool { return n.Worker == "head" })]
	l.pool("stop", "--all")
	at := fmt.Sprintf("127.0.0.1:%d\n", head.Port)
	assert.Equal(t, "head 0 "+at+strings.Repeat("w "+at, 3)+strings.Repeat("w gone\n", 3)+"head gone", l.awaitFile(l.path("events")))

	assert.Equal(t, 1, l.try("start", "broken").code)
	assert.Empty(t, l.ps(), "a leader whose followers cannot start is rolled back")
	l.pool("run", "w", "--", "echo", "up")
	assert.Empty(t, l.ps(), "a run takes its leader with it")
	l.pool("scale", "w", "1")
	l.pool("scale", "w", "0")
	assert.Empty(t, l.ps())
}

func TestAGangIsShapedAndToldOfItself(t *testing.T) {
	l := parallelLab(t)
	for i, rack := range []string{"x", "y", "y"} {
		l.add(string(rune('a'+i)), keys{"cpu": 8, "labels": keys{"rack": rack}, "address": fmt.Sprintf("10.0.0.%d", i+1)}, sshdlab.Options{})
	}
	pool := l.open()
	l.status(pool)
	nodes := l.mustStart(pool, script(`echo $POOL_RANK $POOL_SIZE $POOL_ORDINAL $POOL_LEADER:$POOL_LEADER_PORT $POOL_PEERS`), sshpool.StartOptions{Count: 4, PerHost: 2, Same: "rack"})
	assert.Equal(t, "bbcc", hostsOf(nodes))
	var peers []string
	for _, node := range nodes {
		peers = append(peers, fmt.Sprintf("%s:%d", node.Addr, node.Port))
	}
	for rank, node := range nodes {
		l.ended(pool, node.ID)
		assert.Equal(t, fmt.Sprintf("%d 4 %[1]d %s %s\n", rank, peers[0], strings.Join(peers, ",")), l.pool("logs", string(node.ID)))
	}
}

func TestAGangRunsNothingUnlessAllOfItFits(t *testing.T) {
	l := parallelLab(t, 2, 2)
	l.start("--", "sleep", "600")
	got := l.try("start", "-n", "4", "--", "touch", l.path("ran"))
	assert.Equal(t, 3, got.code)
	assert.Regexp(t, `(?s)room for 1.*room for 2|room for 2.*room for 1`, got.stderr)
	assert.NoFileExists(t, l.path("ran"))
	assert.Len(t, l.ps("--all"), 1)
}

func TestOfTwoCompetingGangsExactlyOneWins(t *testing.T) {
	l := parallelLab(t, 2, 2, 2)
	pools := []*sshpool.Pool{l.open(), l.open(func(cfg *sshpool.Config) { cfg.Owner = "rival"; slices.Reverse(cfg.Hosts) })}
	for range 6 {
		results := make(chan error, 2)
		for _, pool := range pools {
			l.status(pool)
		}
		for _, pool := range pools {
			go func() {
				_, err := pool.Start(l.ctx(), sleeper(), sshpool.StartOptions{Count: 5})
				results <- err
			}()
		}
		first, second := <-results, <-results
		require.NotEqual(t, first == nil, second == nil, "%v and %v", first, second)
		require.ErrorIs(t, errors.Join(first, second), elastic.ErrNoCapacity)
		require.Len(t, l.live(pools[0]), 5)
		for _, pool := range pools {
			_, err := pool.StopAll(l.ctx(), sshpool.StopOptions{}, sshpool.Filter{})
			require.NoError(t, err)
		}
	}
}

func TestAMasterThatDiesLeavesNoHalfGang(t *testing.T) {
	l := parallelLab(t, 1, 1)
	l.set(l.ssh, "timeout", "2s")
	master := l.command("start", "-n", "2", "--ready", "log:up", "--", "sh", "-c", `[ $POOL_RANK = 0 ] && echo up; echo $$ >`+l.path("pid")+"$POOL_RANK; exec sleep 600").begin()
	members := []process{l.processIn(l.path("pid0")), l.processIn(l.path("pid1"))}
	master.kill()
	l.await("both have stopped themselves", func() bool { return !members[0].alive() && !members[1].alive() })
	l.await("both are recorded", func() bool { return len(l.ps()) == 0 })
	for _, node := range l.ps("--all") {
		assert.Equal(t, "gang", node.Cause)
	}
}

func TestASweepQueuesAndRunsInOrderWithNoMaster(t *testing.T) {
	l := parallelLab(t)
	l.add("a", keys{"cpu": 32, "gpus": 16}, sshdlab.Options{})
	l.add("b", keys{"cpu": 16, "gpus": 8}, sshdlab.Options{})
	l.add("c", keys{"cpu": 64}, sshdlab.Options{})
	trial := `card=` + l.path("card") + `$POOL_HOST$POOL_GPUS; mkdir $card || exit 99; until [ -e ` + l.path("go") + ` ]; do sleep 0.3; done; rmdir $card; echo $POOL_RANK >>` + l.path("done") + `; [ $POOL_RANK != 33 ]`
	ids := strings.Fields(l.pool("start", "--name", "sweep", "-n", "40", "--gpu", "1", "--queue", "--no-login-shell", "--", "sh", "-c", trial))
	require.Len(t, ids, 40)
	queued := slices.DeleteFunc(l.ps(), func(n elastic.Node) bool { return n.State != elastic.Queued })
	assert.Equal(t, strings.Repeat("a", 11)+strings.Repeat("b", 5), hostsOf(queued))

	for _, h := range l.hosts {
		h.Stop()
	}
	l.write(l.path("go"), "", 0o644)
	l.await("all have run", func() bool { return len(strings.Fields(l.awaitFile(l.path("done")))) == 40 })
	for _, h := range l.hosts {
		h.Restart()
	}
	got := l.try("wait", "--worker", "sweep")
	assert.Equal(t, 1, got.code)
	assert.Contains(t, got.stderr, "1 of 40 nodes failed")
}

func TestTheQueueIsFirstComeFirstServed(t *testing.T) {
	l := parallelLab(t, 2)
	holders := strings.Fields(l.pool("start", "-n", "2", "--", "sleep", "600"))
	queue := func(name, cpu string) string {
		return l.start("--queue", "--name", "q", "--cpu", cpu, "--", "sh", "-c", "echo "+name+" >>"+l.path("order"))
	}
	queue("large", "2")
	withdrawn := queue("withdrawn", "2")
	queue("small", "1")
	queue("last", "2")
	l.pool("stop", withdrawn, holders[0])
	assert.Contains(t, l.try("start", "--", "true").stderr, "queued", "the free CPU is kept for the first in the queue")
	l.pool("stop", holders[1])
	l.try("wait", "--worker", "q")
	assert.Equal(t, "large\nsmall\nlast", l.awaitFile(l.path("order")))
}

func TestWatchReportsANodesLife(t *testing.T) {
	l := parallelLab(t, 2)
	factory, events := l.open().Factory(sleeper()), make(chan elastic.Event, 16)
	ctx, cancel := context.WithCancel(l.ctx())
	watched := make(chan error)
	go func() { watched <- factory.Watch(ctx, func(e elastic.Event) { events <- e }) }()
	expect := func(kinds ...elastic.EventKind) (last elastic.Event) {
		for _, kind := range kinds {
			select {
			case last = <-events:
			case <-ctx.Done():
			}
			require.Equal(t, kind, last.Kind)
		}
		return last
	}
	id := l.start("--name", "w", "--", "sleep", "600")
	assert.True(t, expect(elastic.NodeStarted, elastic.NodeReady).Node.Outdated, "it was started with a login shell")
	l.host("a").Stop()
	assert.Equal(t, elastic.Unknown, expect(elastic.NodeLost).Node.State)
	l.host("a").Restart()
	expect(elastic.NodeReady)
	l.pool("stop", id)
	assert.Equal(t, "stop", expect(elastic.NodeExited).Node.Cause)
	cancel()
	assert.ErrorIs(t, <-watched, context.Canceled)
}

func TestASilentHostDoesNotGiveASecondLeader(t *testing.T) {
	l := parallelLab(t, 4, 4)
	l.define(keys{"head": sleeping(), "w": with(sleeping(), keys{"leader": "head"})})
	l.pool("start", "w")
	head := l.ps("--worker", "head")[0]
	l.host(head.Host).Stop()
	got := l.try("start", "w")
	assert.Equal(t, 1, got.code)
	assert.Contains(t, got.stderr, "no answer from "+head.Host)
	l.host(head.Host).Restart()
	assert.Len(t, l.ps("--worker", "head"), 1)
}

func TestAFactoryShutsDownOnlyItsOwnNodes(t *testing.T) {
	l := parallelLab(t, 4)
	pool := l.open()
	factory, foreign := pool.Factory(sleeper()), l.start("--name", "other", "--", "sleep", "600")
	require.ErrorContains(t, factory.Shutdown(l.ctx(), elastic.NodeID(foreign)), "not this factory's")
	assert.Equal(t, elastic.Running, l.record(foreign).State)

	node, err := factory.Create(l.ctx(), elastic.Request{})
	require.NoError(t, err)
	require.NoError(t, factory.Shutdown(l.ctx(), node.ID))
	l.pool("clean")
	require.NoError(t, factory.Shutdown(l.ctx(), node.ID), "its record is gone, and it has ended all the same")
}
