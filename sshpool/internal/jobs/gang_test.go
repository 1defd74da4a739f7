//go:build linux

package jobs_test

import (
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/fakehost"
	"github.com/pool/pool/sshpool/internal/fleettest"
	"github.com/pool/pool/sshpool/internal/jobs"
	"github.com/pool/pool/sshpool/internal/launch"
)

func gangOf(nodes int, command ...string) jobs.Request {
	r := fleettest.Sweep(fleettest.Worker(command...), 1)
	r.Nodes = nodes
	return r
}

func places(lab *fleettest.Lab, id jobs.ID) (n int) {
	for _, host := range lab.Hosts {
		n += len(host.Files(fleettest.Ledger + "/claims/" + host.Login("ann").System().Boot + "-" + id.Sweep + "p0.claim"))
	}
	return n
}

func TestAGangGathersRoomAmidAStreamOfJobsOnlyWhileItIsBalanced(t *testing.T) {
	fleettest.Run(t, []int{1, 1}, func(t *testing.T, lab *fleettest.Lab) {
		lab.Programs["uneven"] = func(p *fakehost.Process) int {
			p.Sleep(time.Duration(60+7*int(p.Host.Name[0]-'a')) * time.Second)
			return 0
		}
		m := lab.NewMaster()
		stream := m.Submit(fleettest.Sweep(fleettest.Worker("uneven"), 1000))
		gang := m.Submit(gangOf(2, "true"))
		time.Sleep(10 * time.Minute)
		assert.Contains(t, m.Jobs(gang)[0].Reason, "for room for 2 nodes; a: 0 of 1 CPUs free (tester 1)")

		stop := balance(t, lab.NewMaster())
		time.Sleep(time.Second)
		assert.Equal(t, 2, places(lab, gang))
		stop()
		assert.Zero(t, places(lab, gang))

		began := time.Now()
		assert.Equal(t, record.Counts{record.Done: 1}, m.WaitJobs(gang))
		assert.Less(t, time.Since(began), 3*time.Minute)
		assert.Contains(t, m.States(stream), "w")
	})
}

func TestAGangEndsAsOneAndIsTriedAgainAsOne(t *testing.T) {
	fleettest.Run(t, []int{1, 1}, func(t *testing.T, lab *fleettest.Lab) {
		lab.Programs["member"] = func(p *fakehost.Process) int {
			assert.Equal(t, "2", p.Getenv("POOL_SIZE"))
			assert.Regexp(t, `^\S*:\d+,\S*:\d+$`, p.Getenv("POOL_PEERS"))
			rank, _ := strconv.Atoi(p.Getenv("POOL_RANK"))
			p.Sleep([]time.Duration{1000 * time.Hour, time.Second}[rank])
			return 7
		}
		m, r := lab.NewMaster(), gangOf(2, "member")
		r.Retries = 1
		id := m.Submit(r)
		assert.Equal(t, record.Counts{record.Failed: 1}, m.WaitJobs(id))
		assert.Equal(t, []string{"a0", "a0", "b1", "b1"}, lab.Runs())
		assert.Zero(t, lab.Workers())
		job := m.Jobs(id)[0]
		assert.Equal(t, []any{2, 7, "rank 1 on b: exit code 7"}, []any{job.Attempts, job.ExitCode, job.Reason})
	})
}

func TestAGangThatLosesAHostToARebootRunsAgain(t *testing.T) {
	fleettest.Run(t, []int{1, 1}, func(t *testing.T, lab *fleettest.Lab) {
		m := lab.NewMaster()
		id := m.Submit(gangOf(2, "sleep", "60"))
		time.AfterFunc(time.Second, func() { lab.Hosts[1].PowerCut(nil) })
		assert.Equal(t, record.Counts{record.Done: 1}, m.WaitJobs(id))
		assert.Equal(t, 2, m.Jobs(id)[0].Attempts)
	})
}

func TestAStopEndsARunningGang(t *testing.T) {
	fleettest.Run(t, []int{1, 1}, func(t *testing.T, lab *fleettest.Lab) {
		m := lab.NewMaster()
		id := m.Submit(gangOf(2, "sleep", "100000"))
		time.Sleep(time.Hour)
		require.Equal(t, 2, lab.Workers())
		require.NoError(t, stop(t, m, id))
		assert.Zero(t, lab.Workers())
		assert.Equal(t, "ca", m.States(id))
	})
}

func TestOfBalancersThatRaceForGangsEachStartsOnce(t *testing.T) {
	fleettest.Run(t, []int{2, 2}, func(t *testing.T, lab *fleettest.Lab) {
		m, r := lab.NewMaster(), gangOf(2, "sleep", "1")
		hold(m, "a", "5")
		hold(m, "b", "5")
		r.List.Indexes, r.PerHost = []int{0, 1, 2, 3, 4}, 1
		id := m.Submit(r)
		var all sync.WaitGroup
		for range 4 {
			rival := lab.NewMaster()
			all.Go(func() { assert.Equal(t, record.Counts{record.Done: 5}, rival.WaitJobs(id)) })
		}
		all.Wait()
		assert.Len(t, lab.Runs(), 2+2*5)
	})
}

func TestAMasterThatDiesAnywhereInTheStartOfAGangLeavesItToTheNext(t *testing.T) {
	for after := time.Duration(0); after < 40*time.Millisecond; after += 2 * time.Millisecond {
		fleettest.Run(t, []int{1, 1}, func(t *testing.T, lab *fleettest.Lab) {
			m, doomed := lab.NewMaster(), lab.NewMaster()
			hold(m, "a", "1")
			id := m.Submit(gangOf(2, "sleep", "600"))
			time.Sleep(2 * time.Second)
			stop := balance(t, doomed)
			time.Sleep(after)
			doomed.Link.Drop()
			stop()
			require.Equal(t, record.Counts{record.Done: 1}, m.WaitJobs(id), after)
			require.LessOrEqual(t, m.Jobs(id)[0].Attempts, 2, after)
		})
	}
}

func TestOnlyTheOldestGangGathersRoom(t *testing.T) {
	fleettest.Run(t, []int{1, 1}, func(t *testing.T, lab *fleettest.Lab) {
		m := lab.NewMaster()
		hold(m, "a", "60")
		older, younger := m.Submit(gangOf(2, "sleep", "60")), m.Submit(gangOf(2, "sleep", "60"))
		defer balance(t, m)()
		time.Sleep(time.Second)
		assert.Equal(t, []int{2, 0}, []int{places(lab, older), places(lab, younger)})
		time.Sleep(70 * time.Second)
		assert.Equal(t, []string{"r", "w"}, []string{m.States(older)[:1], m.States(younger)[:1]})
	})
}

func TestAGangGathersNoRoomAroundANodeThatBalances(t *testing.T) {
	fleettest.Run(t, []int{1, 1}, func(t *testing.T, lab *fleettest.Lab) {
		lab.Programs["./pool"] = func(p *fakehost.Process) int { p.Sleep(time.Hour); return 0 }
		m := lab.NewMaster()
		m.Start(fleettest.Worker("./pool", "balance"), launch.Single{})
		id := m.Submit(gangOf(2, "true"))
		defer balance(t, m)()
		time.Sleep(time.Minute)
		assert.Zero(t, places(lab, id))
	})
}
