//go:build linux

package fleettest

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/wire"
	"github.com/pool/pool/sshpool/internal/launch"
	"github.com/pool/pool/sshpool/internal/remote"
)

// Other tests assert that calls are few, which would also hold if the tap had gone deaf.
func TestEveryCallIsCountedOnce(t *testing.T) {
	Run(t, []int{1}, func(t *testing.T, lab *Lab) {
		m := lab.NewMaster()
		host := m.Hosts()[0].Host
		for range 3 {
			_, err := remote.Once(t.Context(), host, wire.History, false, 0)
			require.NoError(t, err)
		}
		_, err := remote.Once(t.Context(), host, wire.Await, wire.AwaitArgs{}, 0)
		require.NoError(t, err)
		assert.Equal(t, map[string]int{"history": 3, "await": 1}, m.Calls())
		assert.Empty(t, m.Calls())
	})
}

func TestALostReplyIsOfACallThatWasCarriedOut(t *testing.T) {
	Run(t, []int{1}, func(t *testing.T, lab *Lab) {
		m := lab.NewMaster()
		host := m.Hosts()[0].Host
		m.LoseReply(lab.Hosts[0], string(wire.SetMark))
		_, err := remote.Once(t.Context(), host, wire.SetMark, wire.MarkArgs{Mark: &record.Mark{Reason: "fan"}}, 0)
		require.True(t, remote.IsLost(err), err)

		snapshot, err := host.Look(t.Context(), wire.LookArgs{})
		require.NoError(t, err)
		require.NotNil(t, snapshot.Mark)
		assert.Equal(t, "fan", snapshot.Mark.Reason)
		_, err = remote.Once(t.Context(), host, wire.SetMark, wire.MarkArgs{}, 0)
		assert.NoError(t, err, "the fault comes once")
	})
}

func TestRunsRemembersTheWorkersThatWorkersNoLongerCounts(t *testing.T) {
	Run(t, []int{1, 2}, func(t *testing.T, lab *Lab) {
		lab.NewMaster().Start(Sleeper(), launch.Gang{Nodes: 3})
		assert.Equal(t, 3, lab.Workers())
		lab.Hosts[1].PowerCut(nil)
		assert.Equal(t, 1, lab.Workers())
		assert.Equal(t, []string{"a0", "b1", "b2"}, lab.Runs())
	})
}
