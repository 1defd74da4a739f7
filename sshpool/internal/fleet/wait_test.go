//go:build linux

package fleet_test

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pool/pool/deploy"
	"github.com/pool/pool/elastic"
	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/wire"
	"github.com/pool/pool/sshpool/internal/fakehost"
	"github.com/pool/pool/sshpool/internal/fleet"
	"github.com/pool/pool/sshpool/internal/fleettest"
	"github.com/pool/pool/sshpool/internal/launch"
)

// byID names nodes as a user does.
func byID(m *fleettest.Master, nodes []fleet.Node) (handles []fleet.Handle) {
	for _, node := range nodes {
		handles = append(handles, fleet.Handle{Host: m.Host(node.Host.Name()), Ref: wire.Ref{PID: node.Process.PID}})
	}
	return handles
}

func unleased(command ...string) deploy.Worker {
	w := fleettest.Worker(command...)
	w.Lease = deploy.NoLease
	return w
}

func TestAWaitCostsOneCallInFlightHoweverManyNodesItIsFor(t *testing.T) {
	fleettest.Run(t, []int{10}, func(t *testing.T, lab *fleettest.Lab) {
		nodes := lab.NewMaster().Start(unleased("sleep", "20"), launch.Queue{Nodes: 40})
		m := lab.NewMaster()
		ended, err := m.Wait(t.Context(), byID(m, nodes))
		require.NoError(t, err)
		require.Len(t, ended, 40)
		for i, node := range ended {
			assert.Equal(t, nodes[i].Token, node.Token)
			assert.Equal(t, record.CauseExit, node.End.Cause)
		}
		// In 80 seconds, a call for each live node every five would make 400.
		calls := m.Calls()
		assert.Less(t, calls["await"], 80)
	})
}

func TestAWaitRidesOutAnOutageButNotAHostThatIsSilentFromTheStart(t *testing.T) {
	fleettest.Run(t, []int{2, 2}, func(t *testing.T, lab *fleettest.Lab) {
		nodes := lab.NewMaster().Start(unleased("sleep", "60"), launch.Queue{Nodes: 4})
		m := lab.NewMaster()
		m.Link.Silence(lab.Hosts[1])
		time.AfterFunc(30*time.Second, func() { m.Link.Silence(lab.Hosts[0]) })
		time.AfterFunc(3*time.Minute, func() { m.Link.Mend(lab.Hosts[0]) })
		ended, err := m.Wait(t.Context(), byID(m, nodes))
		assert.Len(t, ended, 2)
		partial, ok := errors.AsType[*elastic.PartialError](err)
		require.True(t, ok)
		assert.Equal(t, []string{"b"}, partial.Hosts)
	})
}

func TestAWaitDoesNotTakeADeletedClaimForAnEnd(t *testing.T) {
	fleettest.Run(t, []int{3}, func(t *testing.T, lab *fleettest.Lab) {
		m := lab.NewMaster()
		handles := byID(m, m.Start(unleased("sleep", "60"), launch.Queue{Nodes: 3}))
		time.AfterFunc(10*time.Second, func() { lab.Hosts[0].Delete(fleettest.Ledger + "/claims") })
		ended, err := m.Wait(t.Context(), append(handles, handles[1]))
		require.NoError(t, err)
		assert.Len(t, ended, 4)
		assert.Zero(t, lab.Workers())
	})
}

func TestAnIdThatIsNoNodeFailsOnlyItself(t *testing.T) {
	fleettest.Run(t, []int{1}, func(t *testing.T, lab *fleettest.Lab) {
		m := lab.NewMaster()
		handles := byID(m, m.Start(unleased("sleep", "1"), launch.Single{}))
		ended, err := m.Wait(t.Context(), append(handles, fleet.Handle{Host: m.Hosts()[0], Ref: wire.Ref{PID: 9999}}))
		assert.Len(t, ended, 1)
		assert.EqualError(t, err, "a: pid 9999 is not a node")
	})
}

func TestAStopEndsALeaderAfterItsFollowers(t *testing.T) {
	fleettest.Run(t, []int{1, 1}, func(t *testing.T, lab *fleettest.Lab) {
		lab.Programs["stubborn"] = func(p *fakehost.Process) int {
			p.IgnoreTerm()
			p.Sleep(time.Hour)
			return 0
		}
		m := lab.NewMaster()
		request := m.Request(fleettest.Sleeper(), launch.Single{})
		request.Role = launch.Leader{}
		nodes, err := m.Launcher.Start(t.Context(), request)
		require.NoError(t, err)
		nodes = append(nodes, m.Start(fleettest.Worker("stubborn"), launch.Single{})...)
		ended, err := fleet.Stop(t.Context(), byID(m, nodes), wire.StopArgs{Grace: wire.OwnGrace, Cause: record.CauseStop})
		require.NoError(t, err)
		require.True(t, ended[1].Leads)
		assert.True(t, ended[1].End.Time.After(ended[0].End.Time))
	})
}
