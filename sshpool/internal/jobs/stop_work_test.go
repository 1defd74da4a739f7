//go:build linux

package jobs_test

import (
	"path"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pool/pool/sshpool/internal/agent/disk"
	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/wire"
	"github.com/pool/pool/sshpool/internal/fleet"
	"github.com/pool/pool/sshpool/internal/fleettest"
	"github.com/pool/pool/sshpool/internal/jobs"
	"github.com/pool/pool/sshpool/internal/launch"
)

func stopWork(t *testing.T, m *fleettest.Master, nodes []fleet.Node, ids ...jobs.ID) {
	w := jobs.NewWatch(t.Context(), m.Launcher)
	defer w.Close()
	work, err := w.Find(t.Context(), ids)
	require.NoError(t, err)
	work.Nodes = fleet.Handles(nodes)
	ended, err := w.StopWork(t.Context(), work, wire.StopArgs{Cause: record.CauseStop})
	require.NoError(t, err)
	assert.Len(t, ended, len(nodes))
}

func TestEveryCancellationIsStoredBeforeANodeIsStopped(t *testing.T) {
	fleettest.Run(t, []int{2}, func(t *testing.T, lab *fleettest.Lab) {
		m := lab.NewMaster()
		nodes := m.Start(fleettest.Sleeper(), launch.Single{})
		first, second := m.Submit(minutes(5)), m.Submit(minutes(5))
		stored := 0
		m.OnCall(lab.Hosts[0], "stop", func() {
			for name, content := range lab.Hosts[0].Files(path.Dir(fleettest.Ledger)) {
				if path.Base(name) == "journal" && strings.Contains(content, `"stops"`) {
					stored++
				}
			}
		})
		stopWork(t, m, nodes, first, second)
		assert.Equal(t, 2, stored)
	})
}

func TestAStopOfWaitingWorkAsksForTheLockAndGoesOnWithoutIt(t *testing.T) {
	for firstCall, sweeps := range map[string]int{"stop": 0, "withdraw": 1} {
		t.Run(firstCall, func(t *testing.T) {
			fleettest.Run(t, []int{1}, func(t *testing.T, lab *fleettest.Lab) {
				m, host := lab.NewMaster(), lab.Hosts[0]
				nodes := m.Start(fleettest.Sleeper(), launch.Queue{Nodes: 3})
				var ids []jobs.ID
				for range sweeps {
					ids = append(ids, m.Submit(minutes(5)))
				}
				fsys := host.Login("bob").System().Disk
				state, err := disk.Open(fsys, path.Dir(fleettest.Ledger))
				require.NoError(t, err)
				time.Sleep(time.Second)
				require.NoError(t, fsys.Flock(state, syscall.LOCK_EX))

				meanwhile := make(chan int, 1)
				m.OnCall(host, firstCall, func() {
					time.AfterFunc(time.Second, func() { meanwhile <- len(host.Files(fleettest.Ledger + "/claims")) })
				})
				before := len(host.Files(fleettest.Ledger + "/claims"))
				stopWork(t, m, nodes, ids...)
				assert.Equal(t, before, <-meanwhile, "nothing ends while another may be admitting")
				assert.Zero(t, lab.Workers())
				assert.Len(t, lab.Runs(), 1)
			})
		})
	}
}

func TestAnAdminsStopFailsIfTheSweepIsNoLongerShown(t *testing.T) {
	fleettest.Run(t, []int{1}, func(t *testing.T, lab *fleettest.Lab) {
		m, root, host := lab.NewMaster(), lab.NewMasterOf("root"), lab.Hosts[0]
		hold(m, "a", "600")
		id := m.Submit(minutes(2))
		time.Sleep(time.Second)
		w := jobs.NewWatch(t.Context(), root.Launcher)
		defer w.Close()
		work, err := w.Find(t.Context(), []jobs.ID{id})
		require.NoError(t, err)

		root.OnCall(host, "cancel", func() { host.Delete(fleettest.Ledger + "-jobs/" + id.Sweep + ".json") })
		_, err = w.StopWork(t.Context(), work, wire.StopArgs{Cause: record.CauseStop})
		require.ErrorContains(t, err, "a: sweep "+id.Sweep+" is no longer shown")
	})
}
