//go:build linux

package fleet_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/wire"
	"github.com/pool/pool/sshpool/internal/fleet"
	"github.com/pool/pool/sshpool/internal/fleettest"
	"github.com/pool/pool/sshpool/internal/launch"
)

// abandonGang starts a gang on a and b, whose master is cut off from a as it confirms them. It returns
// b's member at once, before a's has given up.
func abandonGang(t *testing.T, lab *fleettest.Lab) fleet.Node {
	t.Helper()
	m := lab.NewMaster()
	m.OnCall(lab.Hosts[0], "confirm", func() {
		m.Link.Silence(lab.Hosts[0])
		time.AfterFunc(time.Second, m.Close)
	})
	_, err := m.Launcher.Start(t.Context(), m.Request(unleased("sleep", "600"), launch.Gang{Nodes: 2}))
	require.Error(t, err)
	return fleet.LastSeen(m.Hosts()[1:2]).Nodes()[0]
}

func TestALookLeavesAnAbandonedGangAndALookToActEndsIt(t *testing.T) {
	fleettest.Run(t, []int{1, 1}, func(t *testing.T, lab *fleettest.Lab) {
		abandonGang(t, lab)
		time.Sleep(time.Minute)
		m := lab.NewMaster()
		assert.Len(t, fleet.Look(t.Context(), m.Hosts(), wire.LookArgs{}).Nodes(), 1)
		assert.Equal(t, 1, lab.Workers())
		assert.Empty(t, m.LookToAct(t.Context(), m.Hosts()).Nodes())
		assert.Zero(t, lab.Workers())
	})
}

func TestAWaitForOneMemberEndsItOnceAnotherHostGivesTheGangUp(t *testing.T) {
	fleettest.Run(t, []int{1, 1}, func(t *testing.T, lab *fleettest.Lab) {
		left := abandonGang(t, lab)
		m := lab.NewMaster()
		handles := byID(m, []fleet.Node{left})
		defer m.WatchForAbandonedGangs(t.Context(), handles)()
		ended, err := m.Wait(t.Context(), handles)
		require.NoError(t, err)
		assert.Equal(t, record.CauseGang, ended[0].End.Cause)
	})
}

func TestWithNoSignOfAGangNoOtherHostIsDialled(t *testing.T) {
	fleettest.Run(t, []int{2, 2}, func(t *testing.T, lab *fleettest.Lab) {
		nodes := lab.NewMaster().Start(fleettest.Sleeper(), launch.Gang{Nodes: 2})
		m := lab.NewMaster()
		m.WatchForAbandonedGangs(t.Context(), byID(m, nodes[:1]))()
		assert.Zero(t, m.Link.Logins(lab.Hosts[1]))
	})
}
