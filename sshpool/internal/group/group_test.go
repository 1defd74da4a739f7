//go:build linux

package group_test

import (
	"context"
	"maps"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pool/pool/deploy"
	"github.com/pool/pool/elastic"
	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/wire"
	"github.com/pool/pool/sshpool/internal/fleet"
	"github.com/pool/pool/sshpool/internal/fleettest"
	"github.com/pool/pool/sshpool/internal/group"
	"github.com/pool/pool/sshpool/internal/launch"
	"github.com/pool/pool/sshpool/internal/placement"
)

func groupOf(m *fleettest.Master, w deploy.Worker) *group.Group {
	return group.New(m.Launcher, m.Request(w, nil), group.MayHoldMembers)
}

// ordinalsOf lists those of a worker's live nodes, as a new master sees them.
func ordinalsOf(t *testing.T, lab *fleettest.Lab, worker string) (ordinals []int) {
	t.Helper()
	m := lab.NewMaster()
	defer m.Close()
	for _, node := range fleet.Look(t.Context(), m.Hosts(), wire.LookArgs{}).ClaimsOf(m.Owner, worker) {
		ordinals = append(ordinals, node.Ordinal)
	}
	slices.Sort(ordinals)
	return ordinals
}

// keep runs a Keep until the test ends.
func keep(t *testing.T, m *fleettest.Master, w deploy.Worker, nodes int) {
	t.Helper()
	var keeping sync.WaitGroup
	keeping.Go(func() {
		assert.ErrorIs(t, groupOf(m, w).Keep(t.Context(), placement.Size{Nodes: nodes}), context.Canceled)
	})
	t.Cleanup(keeping.Wait)
}

func named(name string) deploy.Worker {
	w := fleettest.Sleeper()
	w.Name = name
	return w
}

func withLeader(w deploy.Worker) deploy.Worker {
	w.Leader = new(named("head"))
	return w
}

func TestMastersThatScaleAtOnceAgreeOnMembersAndOneLeader(t *testing.T) {
	fleettest.Run(t, []int{4, 4}, func(t *testing.T, lab *fleettest.Lab) {
		masters := []*fleettest.Master{lab.NewMaster(), lab.NewMaster(), lab.NewMaster()}
		for _, size := range []int{3, 1, 0} {
			require.NoError(t, fleet.Join(fleet.Each(masters, func(_ int, m *fleettest.Master) error {
				_, err := groupOf(m, withLeader(named("w"))).Scale(t.Context(), placement.Size{Nodes: size})
				return err
			})...))
			assert.ElementsMatch(t, []int{1, 2, 3}[:size], ordinalsOf(t, lab, "w"))
			assert.Len(t, ordinalsOf(t, lab, "head"), min(size, 1))
		}
	})
}

func TestGangsThatStartAtOnceGetDifferentOrdinalsAndASingleNodeGetsNone(t *testing.T) {
	fleettest.Run(t, []int{5}, func(t *testing.T, lab *fleettest.Lab) {
		shapes := []launch.Shape{launch.Gang{Nodes: 2}, launch.Gang{Nodes: 2}, launch.Single{}}
		require.NoError(t, fleet.Join(fleet.Each(shapes, func(_ int, shape launch.Shape) error {
			_, err := groupOf(lab.NewMaster(), named("w")).Start(t.Context(), shape)
			return err
		})...))
		assert.Equal(t, []int{record.NoOrdinal, 0, 1, 2, 3}, ordinalsOf(t, lab, "w"))
	})
}

func TestAGroupGrowsBesideASilentHostOnlyIfToldThatItHoldsNoMembers(t *testing.T) {
	fleettest.Run(t, []int{1, 1}, func(t *testing.T, lab *fleettest.Lab) {
		m := lab.NewMaster()
		lab.Hosts[1].PowerOff()
		_, err := groupOf(m, named("w")).Scale(t.Context(), placement.Size{Nodes: 1})
		require.ErrorContains(t, err, "not growing w")
		members, err := group.New(m.Launcher, m.Request(named("w"), nil), group.HoldsNoMembers).Scale(t.Context(), placement.Size{Nodes: 1})
		require.NoError(t, err)
		assert.Len(t, members, 1)
	})
}

func TestALeaderIsTakenBackIfItsFollowersCannotStart(t *testing.T) {
	fleettest.Run(t, []int{2}, func(t *testing.T, lab *fleettest.Lab) {
		_, err := groupOf(lab.NewMaster(), withLeader(named("w"))).Start(t.Context(), launch.Gang{Nodes: 2})
		require.ErrorIs(t, err, elastic.ErrNoCapacity)
		assert.Len(t, lab.Runs(), 1)
		assert.Zero(t, lab.Workers())
	})
}

func TestTwoKeepsOfWholeGroupsOnlyRenew(t *testing.T) {
	fleettest.Run(t, []int{2}, func(t *testing.T, lab *fleettest.Lab) {
		m := lab.NewMaster()
		keep(t, m, named("one"), 1)
		keep(t, m, named("other"), 1)
		time.Sleep(10 * time.Second)
		m.Calls()
		time.Sleep(time.Minute)
		assert.Equal(t, []string{"hold"}, slices.Collect(maps.Keys(m.Calls())))
		assert.Equal(t, 2, lab.Workers())
	})
}

func TestTwoKeepsBesideAHostThatIsDownDoNotWakeEachOther(t *testing.T) {
	fleettest.Run(t, []int{2, 2}, func(t *testing.T, lab *fleettest.Lab) {
		m := lab.NewMaster()
		lab.Hosts[1].PowerOff()
		keep(t, m, named("one"), 1)
		keep(t, m, named("other"), 1)
		time.Sleep(time.Minute)
		assert.LessOrEqual(t, m.Calls()["look"], 2*int(time.Minute/fleet.RetryEvery)+4)
		lab.Hosts[1].PowerOn()
		time.Sleep(10 * time.Second)
		assert.Equal(t, 2, lab.Workers())
	})
}

func TestKeepReplacesAMemberAsSoonAsItsEndIsAnnounced(t *testing.T) {
	fleettest.Run(t, []int{1}, func(t *testing.T, lab *fleettest.Lab) {
		keep(t, lab.NewMaster(), fleettest.Worker("sleep", "100"), 1)
		time.Sleep(101 * time.Second)
		assert.Len(t, lab.Runs(), 2)
	})
}

func TestKeepGetsAsNearAsFitsInFewStarts(t *testing.T) {
	fleettest.Run(t, []int{37}, func(t *testing.T, lab *fleettest.Lab) {
		lab.NewMaster().Start(named("other"), launch.Gang{Nodes: 6})
		m := lab.NewMaster()
		keep(t, m, named("w"), 37)
		time.Sleep(10 * time.Second)
		assert.Equal(t, 37, lab.Workers())
		assert.Less(t, m.Calls()["commit"], 8)
	})
}

func TestWatchReportsALifeAndTakesNoDeletedClaimForItsEnd(t *testing.T) {
	fleettest.Run(t, []int{1}, func(t *testing.T, lab *fleettest.Lab) {
		m, a := lab.NewMaster(), lab.Hosts[0]
		lab.NewMaster().Start(fleettest.Worker("sleep", "100"), launch.Single{})
		time.AfterFunc(10*time.Second, func() { a.Delete(fleettest.Ledger + "/claims") })
		time.AfterFunc(20*time.Second, func() { m.Link.Cut(a) })
		time.AfterFunc(30*time.Second, func() { m.Link.Silence(a) })
		time.AfterFunc(70*time.Second, func() { m.Link.Mend(a) })
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
		defer cancel()
		var kinds []elastic.EventKind
		err := group.Watch(ctx, m.Fleet, m.Request(named("w"), nil).Holder, func(kind elastic.EventKind, _ fleet.Node) {
			kinds = append(kinds, kind)
		})
		assert.ErrorIs(t, err, context.DeadlineExceeded)
		assert.Equal(t, []elastic.EventKind{elastic.NodeStarted, elastic.NodeReady, elastic.NodeLost, elastic.NodeReady, elastic.NodeExited}, kinds)
	})
}
