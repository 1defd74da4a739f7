//go:build linux

package jobs_test

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"sync"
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
	"github.com/pool/pool/sshpool/internal/jobs"
	"github.com/pool/pool/sshpool/internal/launch"
)

func minutes(size int) jobs.Request { return fleettest.Sweep(fleettest.Worker("sleep", "60"), size) }

// hold takes a whole host for that many seconds.
func hold(m *fleettest.Master, host, seconds string) {
	w := fleettest.Worker("sleep", seconds)
	w.Name, w.Lease, w.Request = "holder", deploy.NoLease, elastic.Request{Exclusive: true, Hosts: []string{host}}
	m.Start(w, launch.Single{})
}

// balance goes on in the background, until it has ended or is told to.
func balance(t *testing.T, m *fleettest.Master) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		w := jobs.NewWatch(ctx, m.Launcher)
		defer w.Close()
		_ = w.Balance(ctx, func(*jobs.Lab) {})
	})
	return func() {
		cancel()
		running.Wait()
	}
}

func stop(t *testing.T, m *fleettest.Master, id jobs.ID) (err error) {
	m.WithJobs(id, func(w *jobs.Watch, _ *jobs.Lab, s []jobs.Selection) {
		_, err = w.StopWork(t.Context(), jobs.Work{Jobs: s}, wire.StopArgs{})
	})
	return err
}

func retry(t *testing.T, m *fleettest.Master, id jobs.ID, force bool) (n int, err error) {
	m.WithJobs(id, func(w *jobs.Watch, lab *jobs.Lab, s []jobs.Selection) { n, err = w.Retry(t.Context(), lab, s, force) })
	return n, err
}

func TestASubmitPassesOverAHeldHostAndBalancingFeedsItOnceItIsFree(t *testing.T) {
	fleettest.Run(t, []int{2, 2, 1}, func(t *testing.T, lab *fleettest.Lab) {
		m := lab.NewMaster()
		hold(m, "a", "30")
		id := m.Submit(minutes(9))
		time.Sleep(40 * time.Second)
		assert.Equal(t, "rb rb wb wb wb wb rc wc wc", m.States(id), "nobody balances")
		began := time.Now()
		assert.Equal(t, record.Counts{record.Done: 9}, m.WaitJobs(id))
		assert.Less(t, time.Since(began), 125*time.Second, "the hosts take three rounds alone, and two together")
	})
}

func TestAMoveSendsFilesAndSecretsFromHostToHost(t *testing.T) {
	file := filepath.Join(t.TempDir(), "data")
	require.NoError(t, os.WriteFile(file, []byte("shipped"), 0o600))
	t.Setenv("TOKEN", "hush")
	fleettest.Run(t, []int{1, 1}, func(t *testing.T, lab *fleettest.Lab) {
		m, r := lab.NewMaster(), minutes(2)
		hold(m, "b", "10")
		r.Worker.Files, r.Worker.Secrets = []deploy.File{{Path: file}}, []deploy.Secret{{Name: "token", Env: "TOKEN"}}
		id := m.Submit(r)
		require.NoError(t, os.Remove(file))
		defer balance(t, lab.NewMaster())()
		time.Sleep(20 * time.Second)
		require.Equal(t, "ra rb", m.States(id))
		has := func(name, text string) bool {
			for path, content := range lab.Hosts[1].Files("/state") {
				if strings.HasSuffix(path, name) && strings.Contains(content, text) {
					return true
				}
			}
			return false
		}
		assert.True(t, has("/work/data", "shipped"))
		assert.True(t, has("/token", "hush"))
		m.WaitJobs(id)
		assert.False(t, has("", "hush"))
	})
}

func TestAMasterThatDiesAnywhereInAMoveLosesAndDoublesNothing(t *testing.T) {
	for after := time.Duration(0); after < 30*time.Millisecond; after += time.Millisecond {
		fleettest.Run(t, []int{1, 1}, func(t *testing.T, lab *fleettest.Lab) {
			m, doomed := lab.NewMaster(), lab.NewMaster()
			hold(m, "b", "1")
			id := m.Submit(minutes(4))
			time.Sleep(2 * time.Second)
			stop := balance(t, doomed)
			time.Sleep(after)
			doomed.Link.Drop()
			stop()
			require.Equal(t, record.Counts{record.Done: 4}, m.WaitJobs(id), after)
			require.Equal(t, []string{"a0", "a0", "b0", "b0", "b0"}, lab.Runs(), after)
		})
	}
}

func TestASubmitWhoseReplyIsLostAsksTheSameHostAgain(t *testing.T) {
	fleettest.Run(t, []int{1, 1}, func(t *testing.T, lab *fleettest.Lab) {
		m := lab.NewMaster()
		m.LoseReply(lab.Hosts[0], "install")
		assert.Equal(t, record.Counts{record.Done: 1}, m.WaitJobs(m.Submit(minutes(1))))
		assert.Equal(t, []string{"a0"}, lab.Runs())

		m.OnCall(lab.Hosts[0], "install", func() { time.AfterFunc(1500*time.Microsecond, func() { m.Link.Silence(lab.Hosts[0]) }) })
		_, err := jobs.Submit(t.Context(), m.Launcher, minutes(1))
		assert.ErrorIs(t, err, elastic.ErrOutcomeUnknown)
		assert.Equal(t, []string{"a0", "a0"}, lab.Runs(), "it is not given to another host")
	})
}

func TestASubmitMovesOnFromAHostThatRefusesItAndFailsIfNoneCouldHoldIt(t *testing.T) {
	fleettest.Run(t, []int{1, 1}, func(t *testing.T, lab *fleettest.Lab) {
		m, huge := lab.NewMaster(), minutes(1)
		m.OnCall(lab.Hosts[0], "install", func() { lab.Hosts[0].SetSpace(fakehost.ReadOnly) })
		id := m.Submit(minutes(1))
		m.WaitJobs(id)
		assert.Equal(t, "db", m.States(id))
		huge.Nodes = 3
		_, err := jobs.Submit(t.Context(), m.Launcher, huge)
		assert.ErrorIs(t, err, elastic.ErrUnsatisfiable)
	})
}

func TestAHostOnWhichAttemptsKeepFailingToStartGetsNoMore(t *testing.T) {
	fleettest.Run(t, []int{1, 1}, func(t *testing.T, lab *fleettest.Lab) {
		lab.Programs["only-b"] = func(p *fakehost.Process) int { return strings.Index("ba", p.Host.Name) }
		m, r := lab.NewMaster(), minutes(4)
		r.Worker.Setup = []deploy.Step{{Command: []string{"only-b"}}}
		assert.Equal(t, record.Counts{record.Done: 4}, m.WaitJobs(m.Submit(r)))
		assert.Contains(t, m.Logged(), "a gets no more of this sweep, as 3 attempts in a row failed there: it failed to start: setup step 1 failed")

		id := m.Submit(fleettest.Sweep(fleettest.Worker("misspelt"), 50))
		assert.Equal(t, record.Counts{record.Failed: 50}, m.WaitJobs(id))
		assert.Contains(t, m.Jobs(id)[49].Reason, `cannot run "misspelt"`)
		lab.Programs["misspelt"] = lab.Programs["true"]
		_, err := retry(t, m, id, false)
		require.NoError(t, err)
		assert.Equal(t, record.Counts{record.Done: 50}, m.WaitJobs(id))
	})
}

func TestAStopBesideASilentHostFailsAndSpreadsLater(t *testing.T) {
	fleettest.Run(t, []int{1, 1}, func(t *testing.T, lab *fleettest.Lab) {
		m := lab.NewMaster()
		id := m.Submit(fleettest.Sweep(fleettest.Sleeper(), 4))
		m.Link.Silence(lab.Hosts[1])
		assert.ErrorContains(t, stop(t, m, id), "2 jobs are unknown")
		assert.Equal(t, "ca ca u u", m.States(id))
		assert.Equal(t, 1, lab.Workers())
		assert.Equal(t, record.Counts{record.Cancelled: 4}, lab.NewMaster().WaitJobs(id))
		assert.Zero(t, lab.Workers())
	})
}

func TestAWaitRidesOutAnOutageAndNeverSucceedsBesideAnUnknownJob(t *testing.T) {
	fleettest.Run(t, []int{1, 1}, func(t *testing.T, lab *fleettest.Lab) {
		m := lab.NewMaster()
		id := m.Submit(minutes(2))
		m.Link.Silence(lab.Hosts[1])
		time.AfterFunc(time.Hour, func() { m.Link.Mend(lab.Hosts[1]) })
		assert.Equal(t, record.Counts{record.Done: 2}, m.WaitJobs(id))

		lab.Hosts[1].Delete("/state")
		assert.Equal(t, record.Counts{record.Done: 1, jobs.Unknown: 1}, lab.NewMaster().WaitJobs(id))
	})
}

func TestAForcedRetryReplacesTheJobsOfASilentHostAndItsCopiesAreStopped(t *testing.T) {
	fleettest.Run(t, []int{4, 4}, func(t *testing.T, lab *fleettest.Lab) {
		m, r := lab.NewMaster(), fleettest.Sweep(fleettest.Sleeper(), 4)
		r.Worker.Request.CPU = 4
		id := m.Submit(r)
		m.Link.Silence(lab.Hosts[1])
		n, err := retry(t, m, id, false)
		assert.ErrorContains(t, err, "2 jobs of "+id.Sweep+" are unknown")
		assert.Zero(t, n)
		n, err = retry(t, m, id, true)
		require.NoError(t, err)
		assert.Equal(t, 2, n)
		assert.Equal(t, "ra wa wa wa", m.States(id))

		older := fleet.Where(lab.Hosts[1].Processes(), func(p *fakehost.Process) bool { return p.Role == fakehost.Worker })[0]
		m.Link.Mend(lab.Hosts[1])
		defer balance(t, m)()
		time.Sleep(time.Minute)
		assert.False(t, older.Alive())
		assert.Equal(t, 2, strings.Count(m.States(id), "r"), m.States(id))
		assert.Equal(t, 2, strings.Count(m.States(id), "w"), m.States(id))
	})
}

func TestADependencyOnOtherHostsIsReleasedOrCancelledByBalancing(t *testing.T) {
	fleettest.Run(t, []int{1, 1}, func(t *testing.T, lab *fleettest.Lab) {
		m, next := lab.NewMaster(), minutes(1)
		parent := m.Submit(minutes(2))
		next.After = []jobs.ID{parent}
		child := m.Submit(next)
		time.Sleep(time.Hour)
		m.WithJobs(child, func(w *jobs.Watch, lab *jobs.Lab, s []jobs.Selection) {
			summary := w.Summarize(lab, s[0])
			assert.True(t, summary.NeedsBalancing)
			assert.Equal(t, "after "+parent.Sweep, summary.Reason)
		})
		assert.Equal(t, record.Counts{record.Done: 1}, m.WaitJobs(child))

		parent = m.Submit(minutes(2))
		next.After = []jobs.ID{{Sweep: parent.Sweep, Index: 1}}
		child = m.Submit(next)
		assert.Equal(t, "wb", m.States(child), "it goes to the host of what it waits for")
		require.NoError(t, stop(t, m, parent))
		assert.Equal(t, record.Counts{record.Cancelled: 1}, m.WaitJobs(child))
		assert.Equal(t, "it was to run after "+parent.Sweep+"/1, which was stopped or cancelled", m.Jobs(child)[0].Reason)
	})
}

func clean(t *testing.T, m *fleettest.Master, args wire.CleanArgs) jobs.Cleaning {
	args.Owner = "tester"
	done, _ := jobs.Clean(t.Context(), m.Launcher, fleet.Look(t.Context(), m.Hosts(), wire.LookArgs{}), args)
	return done
}

func TestCleanTakesOnlyAWholeEndedSweepThatNothingAwaits(t *testing.T) {
	fleettest.Run(t, []int{1, 1}, func(t *testing.T, lab *fleettest.Lab) {
		m, next := lab.NewMaster(), minutes(1)
		parent := m.Submit(minutes(2))
		next.After = []jobs.ID{parent}
		child := m.Submit(next)
		assert.Len(t, clean(t, m, wire.CleanArgs{All: true}).Refusals, 2)
		time.Sleep(time.Hour)
		assert.Empty(t, clean(t, m, wire.CleanArgs{}).Leftovers)
		assert.Contains(t, m.Logged(), "sweep "+child.Sweep+" waits for it")
		require.NoError(t, stop(t, m, child))

		m.Link.Silence(lab.Hosts[1])
		clean(t, m, wire.CleanArgs{})
		assert.Equal(t, "da u", m.States(parent))
		m.Link.Mend(lab.Hosts[1])
		assert.Empty(t, clean(t, m, wire.CleanArgs{OlderThan: 2 * time.Hour}).Leftovers)

		// This one reaches only the first host.
		m.OnCall(lab.Hosts[1], "retire", func() { m.Link.Silence(lab.Hosts[1]) })
		clean(t, m, wire.CleanArgs{})
		m.Link.Drop()
		require.NotEmpty(t, lab.Hosts[1].Files("/state/pool-1001-jobs/"+parent.Sweep))
		defer balance(t, lab.NewMaster())()
		time.Sleep(time.Minute)
		assert.Empty(t, lab.Hosts[1].Files("/state/pool-1001-jobs/"+parent.Sweep))
	})
}

func TestBalancingMakesNoCallsButItsWaitsWhileNothingChanges(t *testing.T) {
	fleettest.Run(t, []int{1, 1}, func(t *testing.T, lab *fleettest.Lab) {
		m, other := lab.NewMaster(), lab.NewMaster()
		m.Submit(fleettest.Sweep(fleettest.Sleeper(), 100))
		defer balance(t, m)()
		defer balance(t, other)()
		time.Sleep(time.Minute)
		m.Calls()
		time.Sleep(time.Minute)
		calls := m.Calls()
		assert.LessOrEqual(t, calls["sweeps"], 24)
		assert.Len(t, calls, 1, calls)
	})
}

func TestACleanOfAllNeverLeavesOrSpreadsAPartOfASweep(t *testing.T) {
	fleettest.Run(t, []int{1, 1}, func(t *testing.T, lab *fleettest.Lab) {
		m := lab.NewMaster()
		id := m.Submit(minutes(2))
		m.WaitJobs(id)
		refusals := func(hosts ...*fleet.Host) map[*fleet.Host]error {
			done, err := jobs.Clean(t.Context(), m.Launcher, fleet.Look(t.Context(), hosts, wire.LookArgs{}), wire.CleanArgs{All: true})
			require.NoError(t, err)
			assert.Empty(t, done.Leftovers)
			return done.Refusals
		}
		assert.Empty(t, refusals(m.Hosts()...))
		assert.ErrorContains(t, refusals(m.Hosts()[0])[m.Hosts()[0]], "b would keep a part of it")
		hold(m, "b", "60")
		assert.ErrorContains(t, refusals(m.Hosts()...)[m.Hosts()[0]], "b would keep a part of it")
		time.Sleep(time.Hour)

		// Should one host take its part all the same, no balancer takes that for the end of the sweep.
		defer balance(t, lab.NewMaster())()
		reply, err := m.Hosts()[0].Clean(t.Context(), wire.CleanArgs{All: true})
		require.NoError(t, err)
		require.Empty(t, reply.Failure)
		time.Sleep(time.Minute)
		assert.Equal(t, "u db", m.States(id))
		assert.ErrorContains(t, refusals(m.Hosts()...)[m.Hosts()[1]], "to give up on those, stop it first")
		require.Error(t, stop(t, m, id))
		assert.Empty(t, refusals(m.Hosts()...))
	})
}

func TestALoopOfSubmitsSpreadsAsASweepDoes(t *testing.T) {
	fleettest.Run(t, []int{2, 1}, func(t *testing.T, lab *fleettest.Lab) {
		m := lab.NewMaster()
		for range 30 {
			m.Submit(minutes(1))
		}
		m.Close()
		time.Sleep(10*time.Minute + 30*time.Second)
		assert.Zero(t, lab.Workers())
		assert.Len(t, lab.Runs(), 30)
	})
}

func TestOnlyAMasterThatStaysFailsJobsForWantOfAHost(t *testing.T) {
	fleettest.Run(t, []int{1}, func(t *testing.T, lab *fleettest.Lab) {
		m := lab.NewMaster()
		id := m.Submit(fleettest.Sweep(fleettest.Worker("misspelt"), 2))
		time.Sleep(time.Minute)
		m.Submit(minutes(1))
		assert.Equal(t, "wa wa", m.States(id))
	})
}

func TestARetryTakesASweepBeforeThoseThatWaitForIt(t *testing.T) {
	fleettest.Run(t, []int{1}, func(t *testing.T, lab *fleettest.Lab) {
		m, next := lab.NewMaster(), minutes(1)
		parent := m.Submit(minutes(1))
		next.After = []jobs.ID{parent}
		child := m.Submit(next)
		require.NoError(t, stop(t, m, parent))
		m.WaitJobs(child)
		n, err := retry(t, m, child, false)
		assert.Zero(t, n)
		assert.ErrorContains(t, err, "would be cancelled again")

		w := jobs.NewWatch(t.Context(), m.Launcher)
		defer w.Close()
		seen, both, err := w.Select(t.Context(), []jobs.ID{child, parent})
		require.NoError(t, err)
		_, err = w.Retry(t.Context(), seen, both, false)
		require.NoError(t, err)
		assert.Equal(t, record.Counts{record.Done: 1}, m.WaitJobs(child))
	})
}

func TestASweepNeedsBalancingWhileAnotherHostIdles(t *testing.T) {
	fleettest.Run(t, []int{1, 1}, func(t *testing.T, lab *fleettest.Lab) {
		m := lab.NewMaster()
		hold(m, "b", "10")
		id := m.Submit(minutes(3))
		needs := func() (yes bool) {
			m.WithJobs(id, func(w *jobs.Watch, lab *jobs.Lab, s []jobs.Selection) {
				w.Study(t.Context(), lab, s[0].Sweep)
				yes = w.Summarize(lab, s[0]).NeedsBalancing
			})
			return yes
		}
		assert.False(t, needs())
		time.Sleep(20 * time.Second)
		assert.True(t, needs())
	})
}
