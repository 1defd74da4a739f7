//go:build linux

package lease_test

import (
	"context"
	"log/slog"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pool/pool/deploy"
	"github.com/pool/pool/elastic"
	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/wire"
	"github.com/pool/pool/sshpool/internal/fleet"
	"github.com/pool/pool/sshpool/internal/fleettest"
	"github.com/pool/pool/sshpool/internal/launch"
	"github.com/pool/pool/sshpool/internal/lease"
	"github.com/pool/pool/sshpool/internal/placement"
	"github.com/pool/pool/sshpool/internal/remote"
)

const term = 5 * time.Second

func leased() deploy.Worker {
	w := fleettest.Sleeper()
	w.Lease = term
	return w
}

// hold starts nodes with a short lease, and returns their holder.
func hold(t *testing.T, m *fleettest.Master, count int) (*lease.Holder, []fleet.Node) {
	t.Helper()
	request := m.Request(leased(), launch.Members{Size: placement.Size{Nodes: count}})
	nodes, err := m.Launcher.Start(t.Context(), request)
	require.NoError(t, err)
	return request.Holder, nodes
}

func TestASilentHostCostsNoOtherItsLeases(t *testing.T) {
	fleettest.Run(t, []int{1, 1}, func(t *testing.T, lab *fleettest.Lab) {
		m := lab.NewMaster()
		hold(t, m, 2)
		m.Link.Silence(lab.Hosts[0])
		time.Sleep(time.Minute)
		nodes := fleet.Look(t.Context(), lab.NewMaster().Hosts(), wire.LookArgs{}).Nodes()
		require.Len(t, nodes, 1)
		assert.Equal(t, "b", nodes[0].Host.Name())
	})
}

func TestANodeWhoseClaimIsDeletedIsStillRenewed(t *testing.T) {
	fleettest.Run(t, []int{1}, func(t *testing.T, lab *fleettest.Lab) {
		hold(t, lab.NewMaster(), 1)
		for range 3 {
			lab.Hosts[0].Delete(fleettest.Ledger + "/claims")
			time.Sleep(2 * term)
		}
		assert.Equal(t, 1, lab.Workers())
	})
}

func TestRenewalsEndWithTheLastNode(t *testing.T) {
	fleettest.Run(t, []int{1}, func(t *testing.T, lab *fleettest.Lab) {
		m := lab.NewMaster()
		_, nodes := hold(t, m, 1)
		_, err := fleet.Stop(t.Context(), fleet.Handles(nodes), wire.StopArgs{Cause: record.CauseStop})
		require.NoError(t, err)
		time.Sleep(time.Second)
		m.Calls()
		time.Sleep(time.Minute)
		assert.Empty(t, m.Calls())
	})
}

func TestAHostIsGivenUpOnceItsLeasesHaveCertainlyRunOut(t *testing.T) {
	fleettest.Run(t, []int{1}, func(t *testing.T, lab *fleettest.Lab) {
		m := lab.NewMaster()
		hold(t, m, 1)
		lab.Hosts[0].PowerOff()
		time.Sleep(time.Minute)
		lab.Hosts[0].PowerOn()
		time.Sleep(time.Minute)
		assert.Equal(t, 1, m.Link.Logins(lab.Hosts[0]))
	})
}

func TestAnAdopterKeepsTheNodesAndTheMasterBeforeItCanNeitherStopNorStart(t *testing.T) {
	fleettest.Run(t, []int{2}, func(t *testing.T, lab *fleettest.Lab) {
		first := lab.NewMaster()
		before, nodes := hold(t, first, 1)
		adopted, err := lease.NewHolder(lab.NewMaster().Fleet, leased(), nil).Adopt(t.Context())
		require.NoError(t, err)
		assert.Len(t, adopted, 1)

		assert.ErrorIs(t, before.Stop(t.Context(), fleet.Handles(nodes), wire.StopArgs{}), elastic.ErrSuperseded)
		_, err = first.Launcher.Start(t.Context(), launch.Request{Worker: leased(), Holder: before, Shape: launch.Single{}})
		assert.ErrorIs(t, err, elastic.ErrSuperseded)
		first.Close()
		time.Sleep(time.Minute)
		assert.Equal(t, 1, lab.Workers())
	})
}

func TestAHostThatWasSilentAtAnAdoptionIsAdoptedWhenItAnswers(t *testing.T) {
	fleettest.Run(t, []int{1}, func(t *testing.T, lab *fleettest.Lab) {
		before, _ := hold(t, lab.NewMaster(), 1)
		m := lab.NewMaster()
		m.Link.Silence(lab.Hosts[0])
		_, err := lease.NewHolder(m.Fleet, leased(), nil).Adopt(t.Context())
		require.ErrorAs(t, err, new(*elastic.PartialError))
		require.NoError(t, before.Err())
		m.Link.Mend(lab.Hosts[0])
		time.Sleep(time.Minute)
		assert.ErrorIs(t, before.Err(), elastic.ErrSuperseded)
		assert.Equal(t, 1, lab.Workers())
	})
}

func TestAHolderThatSeesItsNodeUnderAnotherAsksUntilItIsTold(t *testing.T) {
	fleettest.Run(t, []int{1}, func(t *testing.T, lab *fleettest.Lab) {
		m := lab.NewMaster()
		before, _ := hold(t, m, 1)
		// The adoption is made and announced while the reply to a renewal, which knows nothing of it, is held up.
		m.OnCall(lab.Hosts[0], "hold", func() {
			time.AfterFunc(1500*time.Microsecond, func() {
				m.Link.Silence(lab.Hosts[0])
				_, err := lease.NewHolder(lab.NewMaster().Fleet, leased(), nil).Adopt(t.Context())
				assert.NoError(t, err)
				time.Sleep(time.Second)
				m.Link.Mend(lab.Hosts[0])
			})
		})
		time.Sleep(time.Minute)
		assert.ErrorIs(t, before.Err(), elastic.ErrSuperseded)
	})
}

func TestANodeHasOneTunnelUntilItsHolderIsSuperseded(t *testing.T) {
	fleettest.Run(t, []int{1}, func(t *testing.T, lab *fleettest.Lab) {
		var open atomic.Int32
		m := lab.NewMaster()
		holder := lease.NewHolder(m.Fleet, leased(), func(ctx context.Context, _ *remote.Tasks, _ *slog.Logger, _ fleet.Node, _ string) {
			open.Add(1)
			<-ctx.Done()
			open.Add(-1)
		})
		node := fleet.Node{Host: m.Hosts()[0]}
		node.Token, node.Tunnel = "t", true
		holder.Hold(node)
		holder.Hold(node)
		synctest.Wait()
		assert.EqualValues(t, 1, open.Load())
		holder.Supersede()
		synctest.Wait()
		assert.Zero(t, open.Load())
	})
}
