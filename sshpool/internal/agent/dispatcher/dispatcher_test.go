//go:build linux

package dispatcher_test

import (
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pool/pool/deploy"
	"github.com/pool/pool/sshpool/internal/agent/disk"
	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/wire"
	"github.com/pool/pool/sshpool/internal/fakehost"
	"github.com/pool/pool/sshpool/internal/fleet"
	"github.com/pool/pool/sshpool/internal/fleettest"
	"github.com/pool/pool/sshpool/internal/jobs"
	"github.com/pool/pool/sshpool/internal/launch"
)

// host has no master connected, except while a test asks something.
type host struct {
	*fakehost.Host
	lab *fleettest.Lab

	mu  sync.Mutex
	ran []string
}

func onHost(t *testing.T, cpus int, test func(t *testing.T, h *host)) {
	fleettest.Run(t, []int{cpus}, func(t *testing.T, lab *fleettest.Lab) {
		h := &host{Host: lab.Hosts[0], lab: lab}
		lab.OnStart = func(p *fakehost.Process) {
			h.mu.Lock()
			defer h.mu.Unlock()
			h.ran = append(h.ran, strings.TrimSuffix(p.Getenv("POOL_WORKER")+p.Getenv("POOL_INDEX")+"."+p.Getenv("POOL_ATTEMPT"), "."))
		}
		test(t, h)
	})
}

// runs gives the worker, index and attempt of each that has started, in their order.
func (h *host) runs() string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return strings.Join(h.ran, " ")
}

func (h *host) visit(do func(m *fleettest.Master)) {
	m := h.lab.NewMaster()
	defer m.Close()
	do(m)
}

func (h *host) submit(r jobs.Request) (id jobs.ID) {
	h.visit(func(m *fleettest.Master) { id = m.Submit(r) })
	return id
}

func (h *host) states(id jobs.ID) (states string) {
	h.visit(func(m *fleettest.Master) { states = m.States(id) })
	return strings.NewReplacer("a ", "", "a", "").Replace(states)
}

// minutes is a sweep whose jobs take a minute each.
func minutes(name string, size, cpus int) jobs.Request {
	w := fleettest.Worker("sleep", "60")
	w.Name, w.Request.CPU = name, cpus
	return fleettest.Sweep(w, size)
}

func TestJobsRunWithNoMasterAndLeaveNeitherAProcessNorAnID(t *testing.T) {
	onHost(t, 2, func(t *testing.T, h *host) {
		id := h.submit(minutes("w", 5, 1))
		time.Sleep(90 * time.Second)
		assert.Len(t, fleettest.Dispatchers(h.Host), 1)
		assert.Len(t, strings.Fields(h.runs()), 4)
		time.Sleep(2 * time.Minute)
		assert.Empty(t, h.Processes())
		assert.Empty(t, h.Files(fleettest.Ledger+"/nodes"))
		assert.Empty(t, h.Files(fleettest.Ledger+"/claims"))
		assert.Equal(t, "ddddd", h.states(id))
	})
}

func TestAfterAPowerCutTheNextConnectionResumesAndNoRetryIsUsed(t *testing.T) {
	onHost(t, 1, func(t *testing.T, h *host) {
		id := h.submit(minutes("w", 3, 1))
		time.Sleep(90 * time.Second)
		h.PowerCut(nil)
		time.Sleep(time.Hour)
		assert.Empty(t, h.Processes())
		h.visit(func(m *fleettest.Master) { fleet.Look(t.Context(), m.Hosts(), wire.LookArgs{}) })
		time.Sleep(time.Hour)
		assert.ElementsMatch(t, strings.Fields("w0.1 w1.1 w1.2 w2.1"), strings.Fields(h.runs()))
		assert.Equal(t, "ddd", h.states(id))
	})
}

func TestAShutdownThatSignalsEveryProcessCountsAsAReboot(t *testing.T) {
	onHost(t, 1, func(t *testing.T, h *host) {
		id := h.submit(minutes("w", 1, 1))
		time.Sleep(time.Second)
		for _, p := range h.Processes() {
			p.Signal(syscall.SIGTERM)
		}
		time.Sleep(time.Second)
		h.PowerOff()
		h.PowerOn()
		h.states(id)
		time.Sleep(time.Hour)
		assert.Equal(t, "w0.1 w0.2", h.runs())
		assert.Equal(t, "d", h.states(id))
	})
}

func TestWhereverTheDispatcherIsKilledOrThePowerIsCutEachAttemptStartsOnceAtMost(t *testing.T) {
	for name, fault := range map[string]func(*fakehost.Host){
		"power cut": func(h *fakehost.Host) { h.PowerCut(nil) },
		"kill": func(h *fakehost.Host) {
			for _, p := range fleettest.Dispatchers(h) {
				p.Signal(syscall.SIGKILL)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			for calls := 1; calls < 700; calls += 19 {
				onHost(t, 1, func(t *testing.T, h *host) {
					id := h.submit(fleettest.Sweep(fleettest.Worker("sleep", "1"), 3))
					time.Sleep(900 * time.Millisecond)
					h.Trap(calls, func(*fakehost.Process) { fault(h.Host) })
					time.Sleep(5 * time.Second)
					h.Trap(0, nil)
					h.visit(func(m *fleettest.Master) { m.WaitJobs(id) })
					runs := slices.Sorted(strings.FieldsSeq(h.runs()))
					require.Equal(t, slices.Compact(slices.Clone(runs)), runs, "after %d calls", calls)
					require.Equal(t, "ddd", h.states(id), "after %d calls", calls)
					if name == "kill" {
						require.Len(t, runs, 3, "after %d calls", calls)
					}
				})
			}
		})
	}
}

func TestASweepTakesTurnsWithAQueuedNodeAndIsNotStarvedBySmallerOnes(t *testing.T) {
	onHost(t, 2, func(t *testing.T, h *host) {
		h.submit(minutes("big", 3, 2))
		time.Sleep(time.Second)
		h.visit(func(m *fleettest.Master) { m.Start(minutes("queued", 1, 1).Worker, launch.Queue{Nodes: 1}) })
		h.submit(minutes("small", 2, 1))
		time.Sleep(time.Hour)
		assert.Equal(t, "big0.1 big1.1 queued big2.1", strings.Join(strings.Fields(h.runs())[:4], " "))
	})
}

func TestAYoungerSweepGetsWhatTheOlderCannotUse(t *testing.T) {
	onHost(t, 4, func(t *testing.T, h *host) {
		hungry := minutes("hungry", 2, 1)
		hungry.Worker.Request.Memory = 1 << 40
		h.submit(hungry)
		small := h.submit(minutes("small", 4, 1))
		time.Sleep(time.Second)
		assert.Equal(t, "rrww", h.states(small), "one CPU is kept for the older sweep's next job")
	})
}

func TestAMarkedHostKeepsItsJobsUnstartedAndGivesThemNoPlace(t *testing.T) {
	onHost(t, 1, func(t *testing.T, h *host) {
		mark := func(args wire.MarkArgs) {
			h.visit(func(m *fleettest.Master) {
				_, err := m.Hosts()[0].SetMark(t.Context(), args)
				require.NoError(t, err)
			})
		}
		id := h.submit(minutes("w", 2, 1))
		mark(wire.MarkArgs{Mark: &record.Mark{Drain: true}, After: time.Second})
		time.Sleep(time.Hour)
		assert.Equal(t, "ww", h.states(id))
		assert.Empty(t, h.Files(fleettest.Ledger+"/claims"))
		mark(wire.MarkArgs{})
		time.Sleep(time.Hour)
		assert.Equal(t, "w0.1 w0.2 w1.1", h.runs())
	})
}

func TestAPreemptedJobRunsAgain(t *testing.T) {
	onHost(t, 1, func(t *testing.T, h *host) {
		r := minutes("w", 2, 1)
		r.Worker.Preemptible = true
		id := h.submit(r)
		time.Sleep(time.Second)
		h.visit(func(m *fleettest.Master) { m.Start(minutes("urgent", 1, 1).Worker, launch.Single{}) })
		time.Sleep(time.Hour)
		assert.Equal(t, "w0.1 urgent w0.2 w1.1", h.runs())
		assert.Equal(t, "dd", h.states(id))
	})
}

func TestDependenciesOnOneHostNeedNoMaster(t *testing.T) {
	onHost(t, 2, func(t *testing.T, h *host) {
		after := func(name string, parent jobs.ID, command ...string) jobs.ID {
			r := minutes(name, 1, 1)
			r.Worker.Command, r.After = command, []jobs.ID{parent}
			return h.submit(r)
		}
		first := h.submit(minutes("first", 1, 1))
		second := after("second", first, "false")
		third := after("third", second, "true")
		assert.Equal(t, "first0.1", h.runs())
		time.Sleep(time.Hour)
		assert.Equal(t, "first0.1 second0.1", h.runs())
		h.visit(func(m *fleettest.Master) {
			job := m.Jobs(third)[0]
			assert.Equal(t, fmt.Sprintf("cancelled: it was to run after %v, which failed", second), string(job.State)+": "+job.Reason)
		})
	})
}

func TestAnOutcomeOutlastsTheLedgerAndAFullDisk(t *testing.T) {
	onHost(t, 1, func(t *testing.T, h *host) {
		id := h.submit(minutes("w", 2, 1))
		time.Sleep(time.Second)
		fleettest.Dispatchers(h.Host)[0].Signal(syscall.SIGKILL)
		time.Sleep(time.Hour)
		// This is what the released build's clean --all does.
		h.Delete(fleettest.Ledger)
		h.states(id)
		time.Sleep(time.Second)
		h.SetSpace(fakehost.Full)
		time.Sleep(time.Hour)
		h.SetSpace(fakehost.Roomy)
		time.Sleep(time.Hour)
		assert.Equal(t, "w0.1 w1.1", h.runs())
		assert.Equal(t, "dd", h.states(id))
	})
}

func TestTheDispatcherOutwaitsAJournalThatIsLocked(t *testing.T) {
	onHost(t, 1, func(t *testing.T, h *host) {
		id := h.submit(minutes("w", 2, 1))
		time.Sleep(time.Second)
		// An agent has appended, and stalls before it can let go.
		stalled := h.Login("ann")
		fsys, path := stalled.System().Disk, fleettest.Ledger+"-jobs/"+id.Sweep+"/journal"
		file, err := fsys.OpenFile(path, os.O_RDWR, 0)
		require.NoError(t, err)
		require.NoError(t, fsys.Flock(file, syscall.LOCK_EX))
		_, err = file.WriteAt([]byte("{}\n"), int64(len(h.Files(path)[path])))
		require.NoError(t, err)
		time.Sleep(10 * time.Minute)
		stalled.Signal(syscall.SIGKILL)
		time.Sleep(time.Hour)
		assert.Equal(t, "w0.1 w1.1", h.runs())
	})
}

func TestAPowerCutBringsBackNoSecretOfAnAttemptThatHasEnded(t *testing.T) {
	t.Setenv("TOKEN", "hush")
	for seed := range uint64(12) {
		onHost(t, 1, func(t *testing.T, h *host) {
			r := minutes("w", 1, 1)
			r.Worker.Secrets = []deploy.Secret{{Name: "token", Env: "TOKEN"}}
			id := h.submit(r)
			time.Sleep(time.Second)
			// The kernel writes the secret back by itself, as it may do with the removal of the record.
			fsys := h.Login("ann").System().Disk
			require.NoError(t, disk.Walk(fsys, "/state", func(path string, _ fs.FileInfo) { _ = disk.Sync(fsys, path) }))
			time.Sleep([]time.Duration{60 * time.Second, time.Hour}[seed%2])
			luck := rand.New(rand.NewPCG(seed, 0))
			h.PowerCut(func() bool { return luck.IntN(2) == 0 })
			require.Equal(t, "d", h.states(id))
			time.Sleep(time.Minute)
			require.Empty(t, h.Files(fleettest.Ledger+"/secrets"), seed)
		})
	}
}

// leave starts a node that outlasts its master, and runs for an hour.
func (h *host) leave(cpus int, shape launch.Shape, command ...string) {
	h.lab.Programs[command[0]] = func(p *fakehost.Process) int { p.Sleep(time.Hour); return 0 }
	h.visit(func(m *fleettest.Master) {
		w := fleettest.Worker(command...)
		w.Lease, w.Request.CPU = deploy.NoLease, cpus
		m.Start(w, shape)
	})
}

func TestJobsPassAQueuedNodeOnlyIfThatWaitsForTheirBalancer(t *testing.T) {
	for program, want := range map[string]string{"./pool": "dd", "./pool_linux_amd64": "dd", "./pooling.sh": "ww"} {
		onHost(t, 3, func(t *testing.T, h *host) {
			h.leave(1, launch.Single{}, program, "balance")
			h.leave(3, launch.Queue{Nodes: 1}, "./whole")
			h.leave(1, launch.Queue{Nodes: 1}, "./behind")
			id := h.submit(minutes("w", 2, 2))
			time.Sleep(10 * time.Minute)
			assert.Equal(t, want, h.states(id), program)
		})
	}
}

func TestAJobThatWaitsForABalancerKeepsNoRoomFromOthers(t *testing.T) {
	onHost(t, 2, func(t *testing.T, h *host) {
		h.leave(1, launch.Single{}, "./pool", "balance")
		whole := h.submit(minutes("whole", 1, 2))
		h.visit(func(m *fleettest.Master) { assert.Contains(t, m.Jobs(whole)[0].Reason, "your balancer") })
		time.Sleep(time.Second)
		small := h.submit(minutes("small", 1, 1))
		time.Sleep(time.Second)
		assert.Equal(t, "r", h.states(small))
	})
}
