//go:build linux

package launch_test

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pool/pool/deploy"
	"github.com/pool/pool/elastic"
	"github.com/pool/pool/sshpool/internal/agent/wire"
	"github.com/pool/pool/sshpool/internal/fakehost"
	"github.com/pool/pool/sshpool/internal/fleet"
	"github.com/pool/pool/sshpool/internal/fleettest"
	"github.com/pool/pool/sshpool/internal/launch"
	"github.com/pool/pool/sshpool/internal/placement"
)

// failOnA is a worker that becomes ready anywhere but on host a.
func failOnA(lab *fleettest.Lab) deploy.Worker {
	lab.Programs["picky"] = func(p *fakehost.Process) int {
		if p.Host.Name == "a" {
			return 1
		}
		fmt.Fprintln(p.Stdout, "up")
		p.Sleep(time.Hour)
		return 0
	}
	w := fleettest.Worker("picky")
	w.Ready.Log = "up"
	return w
}

func TestASingleStartIsOneCallAndDialsFewHosts(t *testing.T) {
	fleettest.Run(t, []int{1, 1, 1, 1, 1}, func(t *testing.T, lab *fleettest.Lab) {
		m := lab.NewMaster()
		m.Start(fleettest.Sleeper(), launch.Single{})
		assert.Equal(t, map[string]int{"commit": 1}, m.Calls())
		assert.Zero(t, m.Link.Logins(lab.Hosts[2]))
	})
}

func TestASilentHostDelaysAStartByLessThanASecond(t *testing.T) {
	fleettest.Run(t, []int{1, 1}, func(t *testing.T, lab *fleettest.Lab) {
		m, began := lab.NewMaster(), time.Now()
		m.Link.Silence(lab.Hosts[0])
		m.Start(fleettest.Sleeper(), launch.Single{})
		assert.Less(t, time.Since(began), time.Second)
	})
}

func TestEachShapeTellsItsNodesWhatTheyNeedToKnow(t *testing.T) {
	for want, shape := range map[string]launch.Shape{
		`^0 1 a $`:            launch.Single{},
		`^0 2 a a:\d+,b:\d+$`: launch.Gang{Nodes: 2},
		`^0 2  $`:             launch.Queue{Nodes: 2},
		`^   $`:               launch.Members{Size: placement.Size{Nodes: 2}},
	} {
		fleettest.Run(t, []int{1, 1}, func(t *testing.T, lab *fleettest.Lab) {
			told := make(chan string, 1)
			lab.Programs["tell"] = func(p *fakehost.Process) int {
				if p.Host.Name == "a" {
					told <- strings.Join([]string{p.Getenv("POOL_RANK"), p.Getenv("POOL_SIZE"), p.Getenv("POOL_LEADER"), p.Getenv("POOL_PEERS")}, " ")
				}
				return 0
			}
			lab.NewMaster().Start(fleettest.Worker("tell"), shape)
			assert.Regexp(t, want, <-told)
		})
	}
}

func TestACommitWhoseReplyIsLostRunsItsWorkersOnce(t *testing.T) {
	for _, shape := range []launch.Shape{launch.Single{}, launch.Queue{Nodes: 1}, launch.Queue{Nodes: 2}, launch.Gang{Nodes: 2}} {
		fleettest.Run(t, []int{2, 2}, func(t *testing.T, lab *fleettest.Lab) {
			m := lab.NewMaster()
			m.LoseReply(lab.Hosts[0], "commit")
			nodes := m.Start(fleettest.Worker("true"), shape)
			time.Sleep(time.Minute)
			assert.Equal(t, []string{"a0", "a1"}[:len(nodes)], lab.Runs())
			assert.Equal(t, 2, m.Calls()["commit"])
		})
	}
}

func TestAStartLeavesNoUnreportedWorkerWheneverTheLedgerIsDeleted(t *testing.T) {
	for calls := 1; calls < 100; calls++ {
		fleettest.Run(t, []int{1}, func(t *testing.T, lab *fleettest.Lab) {
			m, a := lab.NewMaster(), lab.Hosts[0]
			m.OnCall(a, "commit", func() {
				time.AfterFunc(1500*time.Microsecond, func() {
					m.OnCall(a, "commit", func() { a.Trap(calls, func(*fakehost.Process) { a.Delete(fleettest.Ledger) }) })
					m.Link.Cut(a)
				})
			})
			nodes, err := m.Launcher.Start(t.Context(), m.Request(fleettest.Sleeper(), launch.Single{}))
			time.Sleep(time.Second)
			assert.Equal(t, len(nodes), lab.Workers(), "deleted after %d system calls of the repeat: %v", calls, err)
		})
	}
}

func TestAStartWhoseHostFallsSilentIsUndoneWhenItIsBack(t *testing.T) {
	fleettest.Run(t, []int{1, 1}, func(t *testing.T, lab *fleettest.Lab) {
		m, a := lab.NewMaster(), lab.Hosts[0]
		m.OnCall(a, "commit", func() { time.AfterFunc(1500*time.Microsecond, func() { m.Link.Silence(a) }) })
		_, err := m.Launcher.Start(t.Context(), m.Request(fleettest.Sleeper(), launch.Single{}))
		require.ErrorIs(t, err, elastic.ErrOutcomeUnknown)
		assert.Equal(t, []string{"a0"}, lab.Runs(), "it is not tried on b")
		m.Link.Mend(a)
		time.Sleep(time.Minute)
		assert.Zero(t, lab.Workers())
	})
}

func TestAStartThatADiskWouldNotUndoIsUndoneWhenItRecovers(t *testing.T) {
	fleettest.Run(t, []int{2}, func(t *testing.T, lab *fleettest.Lab) {
		m, a := lab.NewMaster(), lab.Hosts[0]
		// The first agent is still launching when the second finds the disk read-only.
		a.SetExecTime(2 * time.Second)
		m.OnCall(a, "commit", func() {
			time.AfterFunc(time.Second, func() { m.Link.Cut(a); a.SetSpace(fakehost.ReadOnly) })
			time.AfterFunc(1500*time.Millisecond, func() { a.SetSpace(fakehost.Roomy) })
		})
		_, err := m.Launcher.Start(t.Context(), m.Request(fleettest.Sleeper(), launch.Queue{Nodes: 2}))
		require.ErrorIs(t, err, elastic.ErrOutcomeUnknown)
		time.Sleep(time.Minute)
		assert.NotEmpty(t, lab.Runs())
		assert.Zero(t, lab.Workers())
	})
}

// refuseCommit has a host lose its reservations, after the other hosts' workers have had time to run.
func refuseCommit(m *fleettest.Master, host *fakehost.Host) {
	host.SetExecTime(time.Second)
	m.OnCall(host, "commit", func() { host.Delete(fleettest.Ledger + "/claims") })
}

func TestNoNodeIsQueuedWhileAHostThatWasNotAskedIsIdle(t *testing.T) {
	fleettest.Run(t, slices.Repeat([]int{1}, 30), func(t *testing.T, lab *fleettest.Lab) {
		m := lab.NewMaster()
		m.Link.Silence(lab.Hosts[1])
		began := time.Now()
		m.Start(fleettest.Sleeper(), launch.Queue{Nodes: 29})
		assert.Less(t, time.Since(began), time.Second, "a silent host is not waited for")
		time.Sleep(time.Second)
		assert.Equal(t, 29, lab.Workers())
	})
}

func TestAQueuedStartIsNotPlannedAgainOnceAWorkerHasRun(t *testing.T) {
	fleettest.Run(t, []int{1, 1}, func(t *testing.T, lab *fleettest.Lab) {
		m := lab.NewMaster()
		refuseCommit(m, lab.Hosts[1])
		_, err := m.Launcher.Start(t.Context(), m.Request(fleettest.Worker("true"), launch.Queue{Nodes: 2}))
		require.Error(t, err)
		assert.Regexp(t, `^b: the reservation has lapsed, or was lost with its connection; the start was undone, but a:\d+ \(rank 0\) had begun to run, so it is not tried again`, err)
		time.Sleep(time.Minute)
		assert.Equal(t, []string{"a0"}, lab.Runs())
	})
}

func TestAQueuedNodeWhoseRecordGoesDuringItsCommitIsNotRunAgain(t *testing.T) {
	for calls := 1; calls < 300; calls++ {
		fleettest.Run(t, []int{2}, func(t *testing.T, lab *fleettest.Lab) {
			m, a := lab.NewMaster(), lab.Hosts[0]
			// What the agent has launched so far ends while it is paused.
			pauseAgent := func(*fakehost.Process) {
				agent := a.Processes()[0]
				agent.Signal(syscall.SIGSTOP)
				time.AfterFunc(200*time.Millisecond, func() { a.Delete(fleettest.Ledger); agent.Signal(syscall.SIGCONT) })
			}
			m.OnCall(a, "commit", func() { a.Trap(calls, pauseAgent) })
			_, err := m.Launcher.Start(t.Context(), m.Request(fleettest.Worker("true"), launch.Queue{Nodes: 2}))
			time.Sleep(time.Second)
			runs := slices.Sorted(slices.Values(lab.Runs()))
			assert.Equal(t, runs, slices.Compact(slices.Clone(runs)), "paused after %d system calls: %v", calls, err)
		})
	}
}

func TestAQueuedStartThatFailsMidwayNamesWhatRanThoughItsRecordIsGone(t *testing.T) {
	fleettest.Run(t, []int{2}, func(t *testing.T, lab *fleettest.Lab) {
		m, a := lab.NewMaster(), lab.Hosts[0]
		// The agent launches these in three waves, and the disk fills before the last.
		nodes := launch.Queue{Nodes: 6 * runtime.NumCPU()}
		a.SetExecTime(time.Second)
		m.OnCall(a, "commit", func() { time.AfterFunc(2500*time.Millisecond, func() { a.SetSpace(fakehost.Full) }) })
		m.OnCall(a, "abort", func() { a.SetSpace(fakehost.Roomy) })
		m.OnCall(a, "await", func() { a.Delete(fleettest.Ledger) })
		_, err := m.Launcher.Start(t.Context(), m.Request(fleettest.Worker("true"), nodes))
		assert.Contains(t, lab.Runs(), "a0")
		assert.Regexp(t, `no space left.*\(rank 0\).* had begun to run, so it is not tried again`, err)
	})
}

func TestAQueuedStartThatIsCancelledNamesWhatHadRun(t *testing.T) {
	fleettest.Run(t, []int{1, 1}, func(t *testing.T, lab *fleettest.Lab) {
		m := lab.NewMaster()
		lab.Hosts[1].SetExecTime(2 * time.Second)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := m.Launcher.Start(ctx, m.Request(fleettest.Worker("true"), launch.Queue{Nodes: 2}))
		require.ErrorIs(t, err, context.DeadlineExceeded)
		assert.Regexp(t, `the start was undone, but a:\d+ \(rank 0\) had begun to run; see: pool ps`, err)
	})
}

func TestTheFirstHostIsChosenHoweverCloselyTheSecondAnswers(t *testing.T) {
	for range 100 {
		fleettest.Run(t, []int{1, 1}, func(t *testing.T, lab *fleettest.Lab) {
			lab.NewMaster().Start(fleettest.Sleeper(), launch.Single{})
			require.Equal(t, []string{"a0"}, lab.Runs())
		})
	}
}

func TestAQueuedStartOfWhichNothingRanIsPlannedAgain(t *testing.T) {
	fleettest.Run(t, []int{2}, func(t *testing.T, lab *fleettest.Lab) {
		m := lab.NewMaster()
		m.OnCall(lab.Hosts[0], "commit", func() { m.Link.Cut(lab.Hosts[0]) })
		m.Start(fleettest.Worker("true"), launch.Queue{Nodes: 1})
		time.Sleep(time.Minute)
		assert.Equal(t, []string{"a0"}, lab.Runs())
		assert.Empty(t, m.Logged())
	})
}

func TestAGangThatIsRunAgainSaysSo(t *testing.T) {
	fleettest.Run(t, []int{1, 1}, func(t *testing.T, lab *fleettest.Lab) {
		m := lab.NewMaster()
		refuseCommit(m, lab.Hosts[1])
		m.Start(fleettest.Sleeper(), launch.Gang{Nodes: 2})
		assert.Equal(t, []string{"a0", "a0", "b1"}, lab.Runs())
		assert.Regexp(t, `WARN.*a:\d+ \(rank 0\) had begun to run; running it again`, m.Logged())
		assert.Equal(t, 2, lab.Workers())
	})
}

func TestAWorkerThatDoesNotBecomeReadyIsTriedElsewhereWithAWarning(t *testing.T) {
	fleettest.Run(t, []int{1, 1}, func(t *testing.T, lab *fleettest.Lab) {
		m := lab.NewMaster()
		m.Start(failOnA(lab), launch.Single{})
		assert.Equal(t, []string{"a0", "b0"}, lab.Runs())
		assert.Regexp(t, `WARN.*did not become ready on a.*running it again`, m.Logged())
	})
}

func TestAWorkerThatFailsEverywhereIsGivenUpAfterThreeHosts(t *testing.T) {
	fleettest.Run(t, []int{1, 1, 1, 1}, func(t *testing.T, lab *fleettest.Lab) {
		m, w := lab.NewMaster(), fleettest.Worker("echo", "down")
		w.Ready.Log = "up"
		_, err := m.Launcher.Start(t.Context(), m.Request(w, launch.Single{}))
		require.ErrorContains(t, err, "| down")
		assert.Equal(t, []string{"a0", "b0", "c0"}, lab.Runs())
	})
}

func TestAGangOnASlowHostOutlastsTheTimeoutAndIsAwaitedInFewCalls(t *testing.T) {
	fleettest.Run(t, []int{60}, func(t *testing.T, lab *fleettest.Lab) {
		lab.Programs["slow"] = func(p *fakehost.Process) int {
			p.Sleep(5 * fleettest.Timeout)
			fmt.Fprintln(p.Stdout, "up")
			p.Sleep(time.Hour)
			return 0
		}
		m, w := lab.NewMaster(), fleettest.Worker("slow")
		w.Ready.Log, w.ReadyTimeout = "up", time.Hour
		for _, node := range m.Start(w, launch.Gang{Nodes: 60}) {
			require.True(t, node.Status.WasReady)
		}
		assert.Len(t, lab.Runs(), 60)
		// A call for each member every five seconds would make 600.
		assert.Less(t, m.Calls()["await"], 80)
	})
}

func TestAStartThatWaitsTakesRoomAsSoonAsItIsAnnounced(t *testing.T) {
	fleettest.Run(t, []int{1}, func(t *testing.T, lab *fleettest.Lab) {
		lab.NewMaster().Start(fleettest.Worker("sleep", "10"), launch.Single{})
		m, began := lab.NewMaster(), time.Now()
		request := m.Request(fleettest.Sleeper(), launch.Single{})
		_, err := m.Launcher.Start(t.Context(), request)
		require.ErrorIs(t, err, elastic.ErrNoCapacity)
		request.Wait = time.Hour
		_, err = m.Launcher.Start(t.Context(), request)
		require.NoError(t, err)
		assert.Less(t, time.Since(began), 11*time.Second)
	})
}

func TestStartsOfOneMasterSeeEachOthersPlans(t *testing.T) {
	fleettest.Run(t, []int{1, 1, 1}, func(t *testing.T, lab *fleettest.Lab) {
		m := lab.NewMaster()
		fleet.Look(t.Context(), m.Hosts(), wire.LookArgs{})
		require.NoError(t, fleet.Join(fleet.Each(m.Hosts(), func(int, *fleet.Host) error {
			_, err := m.Launcher.Start(t.Context(), m.Request(fleettest.Sleeper(), launch.Single{}))
			return err
		})...))
		assert.Equal(t, 3, m.Calls()["commit"], "none is refused")
	})
}

func TestStartsThatPreemptAtOnceCostOneNodeEach(t *testing.T) {
	for name, masters := range map[string]int{"of one master": 1, "of two": 2} {
		t.Run(name, func(t *testing.T) {
			fleettest.Run(t, []int{4}, func(t *testing.T, lab *fleettest.Lab) {
				filler := fleettest.Sleeper()
				filler.Preemptible = true
				all := []*fleettest.Master{lab.NewMaster(), lab.NewMaster()}
				all[0].Start(filler, launch.Queue{Nodes: 8})
				time.Sleep(time.Second)
				var starts sync.WaitGroup
				for i := range 2 {
					m := all[i%masters]
					require.NoError(t, m.Hosts()[0].Connect(t.Context()))
					time.AfterFunc(time.Minute, func() { starts.Go(func() { m.Start(fleettest.Sleeper(), launch.Single{}) }) })
				}
				time.Sleep(2 * time.Minute)
				starts.Wait()
				assert.Equal(t, 2, strings.Count(all[0].Logged()+all[1].Logged(), "preempting"))
				assert.Len(t, all[0].Hosts()[0].Claims(), 8, "two fillers have gone, and two nodes have come")
			})
		})
	}
}
