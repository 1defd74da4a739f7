//go:build linux

package sshpool_test

import (
	"bytes"
	"context"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pool/pool/deploy"
	"github.com/pool/pool/elastic"
	"github.com/pool/pool/sshpool"
	"github.com/pool/pool/sshpool/internal/fakehost"
)

// reloaded is ann's Pool in a lab of the hosts a, b and c, with the config that it last got.
type reloaded struct {
	*sshpool.Pool
	t      *testing.T
	lab    *fakehost.Lab
	link   *fakehost.Link
	hosts  map[string]*fakehost.Host
	config sshpool.Config

	mu  sync.Mutex
	log bytes.Buffer
}

// withReloaded begins with some of the hosts in the config, each with two CPUs.
func withReloaded(t *testing.T, names []string, test func(*testing.T, *reloaded)) {
	fakehost.Run(t, func(t *testing.T, lab *fakehost.Lab) {
		r := &reloaded{t: t, lab: lab, link: lab.NewLink(), hosts: map[string]*fakehost.Host{}, config: configOf("ann")}
		for _, name := range []string{"a", "b", "c"} {
			r.hosts[name] = lab.Add(name)
		}
		r.config.Hosts, r.config.Placement = smallHosts(names...), sshpool.Ordered
		r.config.SSH.Timeout, r.config.Logger = followTimeout, slog.New(slog.NewTextHandler(r, nil))
		r.Pool = sshpool.NewThrough(r.config, r.link)
		t.Cleanup(func() { require.NoError(t, r.Close()) })
		test(t, r)
	})
}

func smallHosts(names ...string) []sshpool.Host {
	hosts := configOf("ann", names...).Hosts
	for i := range hosts {
		hosts[i].CPU = 2
	}
	return hosts
}

func (r *reloaded) Write(p []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.log.Write(p)
}

func (r *reloaded) logged() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.log.String()
}

func (r *reloaded) edit(change func(*sshpool.Config)) {
	r.t.Helper()
	change(&r.config)
	require.NoError(r.t, r.Reload(r.config))
}

func (r *reloaded) list(names ...string) {
	r.t.Helper()
	r.edit(func(c *sshpool.Config) { c.Hosts = smallHosts(names...) })
}

// states reads "a up", "b disabled".
func (r *reloaded) states() []string {
	r.t.Helper()
	status, err := r.Status(r.t.Context())
	require.NoError(r.t, err)
	return statesIn(status.Hosts)
}

func statesIn(hosts []sshpool.HostStatus) (states []string) {
	for _, host := range hosts {
		states = append(states, host.Name+" "+string(host.State))
	}
	return states
}

func (r *reloaded) start(w deploy.Worker, hosts ...string) elastic.Node {
	r.t.Helper()
	w.Request.Hosts = hosts
	nodes, err := r.Start(r.t.Context(), w, sshpool.StartOptions{})
	require.NoError(r.t, err)
	return nodes[0]
}

// placed has the host of each live node, as another master sees them.
func (r *reloaded) placed() (hosts []string) {
	r.t.Helper()
	other := sshpool.NewThrough(configOf("ann", "a", "b", "c"), r.lab.NewLink())
	defer other.Close()
	for _, node := range liveNodes(r.t, other) {
		hosts = append(hosts, node.Host)
	}
	return hosts
}

func (r *reloaded) processes(host string, role fakehost.Role) (found []*fakehost.Process) {
	for _, p := range r.hosts[host].Processes() {
		if p.Role == role {
			found = append(found, p)
		}
	}
	return found
}

// background runs a call until it returns, or the test ends.
func (r *reloaded) background(call func(context.Context) error) <-chan error {
	ctx, cancel := context.WithCancel(r.t.Context())
	result := make(chan error, 1)
	var running sync.WaitGroup
	running.Go(func() { result <- call(ctx) })
	r.t.Cleanup(func() {
		cancel()
		running.Wait()
	})
	return result
}

func TestAResizeHoldsAtOnceAndOnTheSameConnection(t *testing.T) {
	withReloaded(t, []string{"a"}, func(t *testing.T, r *reloaded) {
		w := leasedSleeper("w")
		w.Request.CPU = 2
		r.start(w)
		require.ErrorIs(t, second(r.Start(t.Context(), w, sshpool.StartOptions{})), elastic.ErrNoCapacity)
		r.edit(func(c *sshpool.Config) { c.Hosts[0].CPU = 6 })
		r.start(w)
		r.edit(func(c *sshpool.Config) { c.Hosts[0].CPU, c.Hosts[0].GPUs = 3, []string{"1"} })
		require.ErrorIs(t, second(r.Start(t.Context(), w, sshpool.StartOptions{})), elastic.ErrNoCapacity)

		later(2 * time.Minute)
		status, err := r.Status(t.Context())
		require.NoError(t, err)
		assert.Equal(t, 3, status.Hosts[0].Total.CPU)
		assert.Equal(t, []string{"1"}, status.Hosts[0].Total.GPUs)
		assert.Zero(t, status.Hosts[0].Free.CPU)
		assert.Len(t, status.Hosts[0].Nodes, 2, "a host that shrinks stops no node")
		assert.Equal(t, 1, r.link.Logins(r.hosts["a"]))
	})
}

func TestTheNextStartGoesByTheNewEntriesAndRules(t *testing.T) {
	withReloaded(t, []string{"a", "b"}, func(t *testing.T, r *reloaded) {
		w := longSleeper()
		assert.Equal(t, "a", r.start(w).Host)
		r.edit(func(c *sshpool.Config) {
			c.Placement, c.DataDir = sshpool.Spread, "/home/data"
			c.Hosts[1].Env, c.Hosts[1].Labels = map[string]string{"RACK": "7"}, map[string]string{"rack": "7"}
		})
		r.states()
		spread := r.start(w)
		assert.Equal(t, "b", spread.Host)
		assert.Equal(t, "7", spread.Labels["rack"])
		assert.Equal(t, "7", r.processes("b", fakehost.Worker)[0].Getenv("RACK"))

		r.edit(func(c *sshpool.Config) { c.Hosts[1].Disabled = true })
		again := r.start(w)
		assert.Equal(t, "a", again.Host)
		assert.Contains(t, again.Workdir, "/home/data/")

		r.edit(func(c *sshpool.Config) { c.Policy.MaxTime = time.Minute })
		w.Time = time.Hour
		assert.ErrorContains(t, second(r.Start(t.Context(), w, sshpool.StartOptions{})), "policy.max_time")
	})
}

func TestAFolderThatCannotBeMadeCostsNoLease(t *testing.T) {
	withReloaded(t, []string{"a"}, func(t *testing.T, r *reloaded) {
		r.start(leasedSleeper("w"))
		r.hosts["a"].Put(map[string]string{"/data/file": ""})
		r.edit(func(c *sshpool.Config) { c.ScratchDir = "/data/file" })
		later(2 * time.Minute)
		assert.Len(t, liveNodes(t, r.Pool), 1)
		assert.Contains(t, r.logged(), "scratch_dir")
	})
}

func TestARefusedConfigChangesNothing(t *testing.T) {
	withReloaded(t, []string{"a"}, func(t *testing.T, r *reloaded) {
		for want, change := range map[string]func(*sshpool.Config){
			"placement":     func(c *sshpool.Config) { c.Placement = "anyhow" },
			"hosts":         func(c *sshpool.Config) { c.Hosts = nil },
			"cannot change": func(c *sshpool.Config) { c.Owner = "bob" },
		} {
			config := r.config
			config.Hosts = smallHosts("b")
			change(&config)
			err := r.Reload(config)
			assert.ErrorAs(t, err, new(*sshpool.ConfigError))
			assert.ErrorContains(t, err, want)
			assert.Equal(t, []string{"a up"}, r.states())
		}
		require.NoError(t, r.Close())
		assert.ErrorIs(t, r.Reload(r.config), sshpool.ErrClosed)
	})
}

func TestARemovedHostIsKeptUntilItsNodesHaveEnded(t *testing.T) {
	withReloaded(t, []string{"a", "b", "c"}, func(t *testing.T, r *reloaded) {
		factory := r.Factory(tunnelledSleeper("w"))
		require.NoError(t, second(factory.Adopt(t.Context())))
		node, err := factory.Create(t.Context(), elastic.Request{})
		require.NoError(t, err)
		require.NoError(t, second(poolThrough(t, r.lab.NewLink(), "bob", "b").Start(t.Context(), longSleeper(), sshpool.StartOptions{})))

		r.list("c")
		assert.Equal(t, []string{"c up", "a disabled"}, r.states(), "another account's node keeps no host")
		other, err := factory.Create(t.Context(), elastic.Request{})
		require.NoError(t, err)
		assert.Equal(t, "c", other.Host)
		assert.ErrorIs(t, second(factory.Create(t.Context(), elastic.Request{Hosts: []string{"a"}})), elastic.ErrUnsatisfiable)
		later(2 * time.Minute)
		nodes, err := factory.Nodes(t.Context())
		require.NoError(t, err)
		assert.Len(t, nodes, 2)
		assert.Equal(t, 1, r.link.Logins(r.hosts["a"]))

		require.NoError(t, factory.Shutdown(t.Context(), node.ID))
		later(time.Minute)
		assert.Equal(t, []string{"c up"}, r.states())
		assert.Empty(t, r.processes("a", fakehost.Agent))
		assert.Equal(t, 3, goroutinesIn(t, "lease"), "c has a renewal and a tunnel, and bob has a renewal")

		assert.NoError(t, factory.Shutdown(t.Context(), node.ID), "its ids still work")
		later(time.Minute)
		assert.Empty(t, r.processes("a", fakehost.Agent))
		assert.Equal(t, 2, r.link.Logins(r.hosts["a"]))
	})
}

func TestARunOnARemovedHostEndsAsUsual(t *testing.T) {
	withReloaded(t, []string{"a", "b"}, func(t *testing.T, r *reloaded) {
		result := r.background(func(ctx context.Context) error {
			w := deploy.Worker{Command: []string{"sleep", "600"}, NoLoginShell: true}
			nodes, err := r.Run(ctx, w, sshpool.RunOptions{})
			assert.False(t, slices.ContainsFunc(nodes, elastic.Node.Failed))
			return err
		})
		later(time.Second)
		r.list("b")
		require.Equal(t, []string{"b up", "a disabled"}, r.states())
		assert.NoError(t, <-result)
	})
}

func TestAHostThatIsAddedBackTakesWorkAgain(t *testing.T) {
	withReloaded(t, []string{"a", "b", "c"}, func(t *testing.T, r *reloaded) {
		node := r.start(leasedSleeper("w"), "a")
		r.list("c")
		later(time.Minute)
		r.list("a", "b", "c")
		r.start(leasedSleeper("w"), "b")
		require.NoError(t, r.Stop(t.Context(), sshpool.StopOptions{}, node.ID))
		later(2 * time.Minute)
		assert.Equal(t, []string{"a up", "b up", "c up"}, r.states())
		assert.Equal(t, []string{"b"}, r.placed())
		assert.Equal(t, 1, r.link.Logins(r.hosts["a"]))
	})
}

func TestARemovedHostThatIsSilentStaysWhileItsNodesMayLive(t *testing.T) {
	withReloaded(t, []string{"a", "b", "c"}, func(t *testing.T, r *reloaded) {
		forever := tunnelledSleeper("forever")
		forever.Lease = deploy.NoLease
		r.start(leasedSleeper("leased"), "a")
		r.start(forever, "b")
		r.link.Silence(r.hosts["a"])
		r.link.Silence(r.hosts["b"])
		r.list("c")
		assert.Equal(t, []string{"c up", "a unreachable", "b unreachable"}, r.states())
		later(2 * time.Minute)
		assert.Equal(t, []string{"c up", "b unreachable"}, r.states())
		assert.NotContains(t, r.logged(), "may still run")
		later(10 * time.Minute)
		assert.Equal(t, []string{"c up"}, r.states())
		assert.Regexp(t, `WARN.*may still run.*host=b`, r.logged())
		assert.Zero(t, goroutinesIn(t, "lease"))
	})
}

func TestReloadsDoNotWaitInTurnForASilentHost(t *testing.T) {
	withReloaded(t, []string{"a", "b"}, func(t *testing.T, r *reloaded) {
		require.Equal(t, []string{"a up", "b up"}, r.states())
		r.link.Silence(r.hosts["a"])
		r.config.Hosts = smallHosts("b")
		began := time.Now()
		var reloads sync.WaitGroup
		for range 3 {
			reloads.Go(func() { assert.NoError(t, r.Reload(r.config)) })
		}
		reloads.Wait()
		assert.LessOrEqual(t, time.Since(began), time.Second)
	})
}

func TestAHostWhoseNewAddressIsTheSameMachineJustGoesOn(t *testing.T) {
	withReloaded(t, []string{"a"}, func(t *testing.T, r *reloaded) {
		r.start(leasedSleeper("w"))
		r.edit(func(c *sshpool.Config) { c.Hosts[0].Hostname, c.Hosts[0].CPU = "a.lab", 4 })
		for range 3 {
			r.start(leasedSleeper("w"))
		}
		later(time.Minute)
		assert.Len(t, r.processes("a", fakehost.Agent), 1, "the trial's connection has ended")
		assert.Len(t, liveNodes(t, r.Pool), 4)
	})
}

func TestANewAddressThatCannotBeReachedIsWarnedOfOnce(t *testing.T) {
	withReloaded(t, []string{"a"}, func(t *testing.T, r *reloaded) {
		r.start(longSleeper())
		r.link.Silence(r.hosts["a"])
		r.edit(func(c *sshpool.Config) { c.Hosts[0].Port = 2222 })
		later(2 * time.Minute)
		assert.Equal(t, 1, strings.Count(r.logged(), "cannot log in with its new entry"), r.logged())
		r.link.Mend(r.hosts["a"])
		later(time.Minute)
		assert.Equal(t, []string{"a up"}, r.states())
	})
}

func TestAHostThatMovesIsReplacedOnceItsNodesHaveEnded(t *testing.T) {
	for key, move := range map[string]func(*sshpool.Host){
		"user":      func(h *sshpool.Host) { h.User = "bob" },
		"state_dir": func(h *sshpool.Host) { h.StateDir = "/home/state" },
	} {
		t.Run(key, func(t *testing.T) {
			withReloaded(t, []string{"a", "b"}, func(t *testing.T, r *reloaded) {
				w := leasedSleeper("w")
				old := r.start(w, "a")
				r.edit(func(c *sshpool.Config) { move(&c.Hosts[0]) })
				later(2 * time.Minute)
				assert.Equal(t, []string{"a disabled", "b up"}, r.states())
				assert.Equal(t, []string{"a"}, r.placed())

				r.edit(func(c *sshpool.Config) { c.Hosts[0].Labels = map[string]string{"moved": "yes"} })
				require.NoError(t, r.Stop(t.Context(), sshpool.StopOptions{}, old.ID))
				later(time.Second)
				assert.Equal(t, []string{"a up", "b up"}, r.states())
				next := r.start(w, "a")
				assert.Equal(t, "yes", next.Labels["moved"])
				assert.NotEqual(t, old.Workdir[:len("/var/tmp/pool-1001")], next.Workdir[:len("/var/tmp/pool-1001")])
			})
		})
	}
}

func TestAStartThatWaitsFollowsTheHosts(t *testing.T) {
	withReloaded(t, []string{"a"}, func(t *testing.T, r *reloaded) {
		w := longSleeper()
		w.Request.CPU = 2
		first := r.start(w)
		wait := func(count int) <-chan error {
			return r.background(func(ctx context.Context) error {
				return second(r.Start(ctx, w, sshpool.StartOptions{Count: count, Wait: time.Hour}))
			})
		}
		started := wait(1)
		later(time.Minute)
		r.edit(func(c *sshpool.Config) { c.Hosts = []sshpool.Host{{Name: "c", CPU: 1}} })
		require.NoError(t, r.Stop(t.Context(), sshpool.StopOptions{}, first.ID))
		later(time.Minute)
		assert.Equal(t, []string{"c up"}, r.states(), "it has left the line of a")
		require.Empty(t, started, "it waits on while no host could hold it")

		edited := time.Now()
		r.list("b", "c")
		require.NoError(t, <-started)
		assert.WithinDuration(t, edited, time.Now(), time.Second)

		gang := wait(2)
		later(time.Minute)
		r.edit(func(c *sshpool.Config) { c.Hosts[1].CPU = 4 })
		require.NoError(t, <-gang)
		assert.Equal(t, []string{"b", "c", "c"}, r.placed())
	})
}

func TestKeepFollowsTheHostsThroughAnInventoryThatCouldNeverHoldItsGroup(t *testing.T) {
	withReloaded(t, []string{"a", "b"}, func(t *testing.T, r *reloaded) {
		kept := r.background(func(ctx context.Context) error { return r.Keep(ctx, leasedSleeper("w"), sshpool.Target{Nodes: 4}) })
		later(time.Minute)
		r.edit(func(c *sshpool.Config) { c.Hosts = []sshpool.Host{{Name: "c", CPU: 1}} })
		require.NoError(t, second(r.StopAll(t.Context(), sshpool.StopOptions{}, sshpool.Filter{})))
		later(time.Minute)
		assert.Equal(t, []string{"c"}, r.placed())
		r.list("b", "c")
		later(time.Minute)
		assert.Equal(t, []string{"b", "b", "c", "c"}, r.placed())

		r.hosts["b"].PowerOff()
		later(20 * time.Second)
		r.list("a", "c")
		later(10 * time.Second)
		assert.Len(t, r.processes("a", fakehost.Worker), 2, "a dead host that is removed keeps the group from growing no longer")
		assert.Empty(t, kept)
	})
}

func TestAFactoryAdoptsAnAddedHostFromAMasterThatCameLater(t *testing.T) {
	for name, use := range map[string]func(*testing.T, *reloaded, *sshpool.Factory){
		"listing": func(t *testing.T, _ *reloaded, f *sshpool.Factory) {
			require.NoError(t, second(f.Nodes(t.Context())))
		},
		"starting": func(t *testing.T, _ *reloaded, f *sshpool.Factory) {
			node, err := f.Create(t.Context(), elastic.Request{Hosts: []string{"b"}})
			require.NoError(t, err)
			require.NoError(t, f.Shutdown(t.Context(), node.ID))
		},
		"watching": func(t *testing.T, r *reloaded, f *sshpool.Factory) {
			events := make(chan elastic.Event, 10)
			r.background(func(ctx context.Context) error { return f.Watch(ctx, func(e elastic.Event) { events <- e }) })
			assert.Equal(t, "b", (<-events).Node.Host)
		},
	} {
		t.Run(name, func(t *testing.T) {
			withReloaded(t, []string{"a"}, func(t *testing.T, r *reloaded) {
				factory := r.Factory(leasedSleeper("w"))
				require.NoError(t, second(factory.Adopt(t.Context())))
				later(time.Minute)
				gone := poolThrough(t, r.lab.NewLink(), "ann", "b").Factory(leasedSleeper("w"))
				require.NoError(t, second(gone.Adopt(t.Context())))
				require.NoError(t, second(gone.Create(t.Context(), elastic.Request{})))
				require.NoError(t, gone.Close())

				r.list("a", "b")
				use(t, r, factory)
				later(2 * time.Minute)
				nodes, err := factory.Nodes(t.Context())
				require.NoError(t, err)
				assert.Len(t, nodes, 1)
			})
		})
	}
}

func TestAnAddedHostDoesNotWinTheGroupBackFromASuccessor(t *testing.T) {
	withReloaded(t, []string{"a"}, func(t *testing.T, r *reloaded) {
		factory := r.Factory(leasedSleeper("w"))
		require.NoError(t, second(factory.Adopt(t.Context())))
		later(time.Minute)
		successor := poolThrough(t, r.lab.NewLink(), "ann", "a", "b").Factory(leasedSleeper("w"))
		require.NoError(t, second(successor.Adopt(t.Context())))
		r.list("a", "b")
		assert.ErrorIs(t, second(factory.Create(t.Context(), elastic.Request{Hosts: []string{"b"}})), elastic.ErrSuperseded)
		later(time.Minute)
		assert.NoError(t, second(successor.Nodes(t.Context())))
	})
}

type idleQueue struct{}

func (idleQueue) Demand(context.Context) (elastic.Demand, error) {
	return elastic.Demand{Anonymous: true}, nil
}

func (idleQueue) Retire(context.Context, elastic.NodeID) error { return nil }

func TestARunningScalerFillsAnAddedHostAndKeepsTheNodesOfARemovedOne(t *testing.T) {
	withReloaded(t, []string{"a"}, func(t *testing.T, r *reloaded) {
		ran := r.background(elastic.NewScaler(r.Factory(leasedSleeper("w")), idleQueue{}, elastic.Policy{MinNodes: 3}).Run)
		later(time.Minute)
		require.Equal(t, []string{"a", "a"}, r.placed())
		r.list("b")
		later(time.Minute)
		require.Equal(t, []string{"a", "a", "b"}, r.placed())
		require.NoError(t, second(r.StopAll(t.Context(), sshpool.StopOptions{}, sshpool.Filter{Hosts: []string{"a"}})))
		later(time.Minute)
		assert.Equal(t, []string{"b", "b"}, r.placed())
		assert.Equal(t, []string{"b up"}, r.states())
		assert.Empty(t, ran)
	})
}

func (r *reloaded) submit(jobs int) sshpool.JobID {
	r.t.Helper()
	w := deploy.Worker{Name: "job", Command: []string{"sleep", "60"}, NoLoginShell: true}
	id, err := r.Submit(r.t.Context(), w, sshpool.SubmitOptions{Each: make([][]string, jobs)})
	require.NoError(r.t, err)
	return id
}

func jobsByHost(t *testing.T, list sshpool.JobList) map[string]int {
	t.Helper()
	counts := map[string]int{}
	for _, job := range list.Jobs {
		assert.Equal(t, sshpool.JobDone, job.State)
		counts[job.Host]++
	}
	return counts
}

func TestWaitingJobsLeaveARemovedHostAndThoseThatEndedThereStayKnown(t *testing.T) {
	withReloaded(t, []string{"a"}, func(t *testing.T, r *reloaded) {
		id := r.submit(10)
		next := follow(t, r.Pool)
		var list sshpool.JobList
		waited := r.background(func(ctx context.Context) (err error) {
			list, err = r.WaitJobs(ctx, nil, id)
			return err
		})
		balanced := r.background(func(ctx context.Context) error { return r.Balance(ctx, nil) })
		later(10 * time.Second)
		r.list("b")
		later(2 * time.Minute)
		assert.Equal(t, []string{"b up"}, r.states())
		assert.Empty(t, r.processes("a", fakehost.Agent), "nobody goes on asking it")

		require.NoError(t, <-waited)
		require.NoError(t, <-balanced)
		assert.Equal(t, map[string]int{"a": 2, "b": 8}, jobsByHost(t, list))
		list, err := r.Jobs(t.Context(), id)
		require.NoError(t, err)
		assert.Equal(t, map[string]int{"a": 2, "b": 8}, jobsByHost(t, list))

		ended := time.Now()
		report := next()
		for !report.at.After(ended) {
			report = next()
		}
		assert.Equal(t, []string{"b up"}, statesIn(report.hosts))
		assert.Equal(t, 10, report.sweeps[0].Counts[sshpool.JobDone])
	})
}

func TestARetryStartsNothingOnAHostThatHasLeft(t *testing.T) {
	withReloaded(t, []string{"a", "b"}, func(t *testing.T, r *reloaded) {
		id := r.submit(4)
		later(10 * time.Second)
		require.Equal(t, []string{"a", "a", "b", "b"}, r.placed())
		require.NoError(t, r.StopJobs(t.Context(), sshpool.StopOptions{}, id))
		r.list("c")
		later(time.Minute)
		retried, err := r.Retry(t.Context(), sshpool.RetryOptions{Force: true}, id)
		require.ErrorContains(t, err, "every host that has the sweep has left the config")
		assert.Zero(t, retried)

		r.list("b")
		retried, err = r.Retry(t.Context(), sshpool.RetryOptions{}, id)
		require.ErrorContains(t, err, "2 jobs of "+string(id)+" ended on a host that has left the config")
		assert.Equal(t, 2, retried)
		retried, err = r.Retry(t.Context(), sshpool.RetryOptions{Force: true}, id)
		require.NoError(t, err)
		assert.Equal(t, 2, retried)
		list, err := r.WaitJobs(t.Context(), nil, id)
		require.NoError(t, err)
		assert.Equal(t, map[string]int{"b": 4}, jobsByHost(t, list))
	})
}

func TestARemovedHostIsKeptForJobsThatWaitThereAndHoldNothing(t *testing.T) {
	withReloaded(t, []string{"a"}, func(t *testing.T, r *reloaded) {
		require.NoError(t, r.Disable(t.Context(), "fan", "a"))
		id := r.submit(2)
		r.list("b")
		later(2 * time.Minute)
		assert.Equal(t, []string{"b up", "a disabled"}, r.states())
		list, err := r.WaitJobs(t.Context(), nil, id)
		require.NoError(t, err)
		assert.Equal(t, map[string]int{"b": 2}, jobsByHost(t, list))
		later(time.Minute)
		assert.Equal(t, []string{"b up"}, r.states())
	})
}

func TestWaitJobsRidesOutAnOutageOfARemovedHost(t *testing.T) {
	withReloaded(t, []string{"a"}, func(t *testing.T, r *reloaded) {
		id := r.submit(4)
		var list sshpool.JobList
		waited := r.background(func(ctx context.Context) (err error) {
			list, err = r.WaitJobs(ctx, nil, id)
			return err
		})
		later(time.Second)
		r.link.Silence(r.hosts["a"])
		r.list("b")
		later(12 * time.Minute)
		require.Empty(t, waited)
		assert.Contains(t, r.logged(), "may still run")
		r.link.Mend(r.hosts["a"])
		require.NoError(t, <-waited)
		assert.Equal(t, map[string]int{"a": 4}, jobsByHost(t, list))
	})
}

func TestReloadsThatRaceWithEverythingLoseNoNodeAndLeaveNoConnection(t *testing.T) {
	withReloaded(t, []string{"a", "b"}, func(t *testing.T, r *reloaded) {
		id := r.submit(12)
		follow(t, r.Pool)
		r.background(func(ctx context.Context) error { return r.Keep(ctx, leasedSleeper("kept"), sshpool.Target{Nodes: 1}) })
		waited := r.background(func(ctx context.Context) error {
			list, err := r.WaitJobs(ctx, nil, id)
			jobsByHost(t, list)
			return err
		})
		factory := r.Factory(tunnelledSleeper("w"))
		require.NoError(t, second(factory.Adopt(t.Context())))
		for range 30 {
			var racing sync.WaitGroup
			racing.Go(func() {
				node, err := factory.Create(t.Context(), elastic.Request{})
				if err != nil {
					assert.ErrorIs(t, err, elastic.ErrNoCapacity)
					return
				}
				later(rand.N(5 * time.Second))
				nodes, err := factory.Nodes(t.Context())
				assert.NoError(t, err)
				assert.Len(t, nodes, 1)
				assert.NoError(t, factory.Shutdown(t.Context(), node.ID))
			})
			for range 2 {
				racing.Go(func() {
					config := r.config
					config.Hosts = smallHosts("a", "b", "c")
					rand.Shuffle(3, func(i, j int) { config.Hosts[i], config.Hosts[j] = config.Hosts[j], config.Hosts[i] })
					config.Hosts = config.Hosts[:1+rand.N(3)]
					config.Hosts[0].CPU += rand.N(4)
					later(rand.N(10 * time.Millisecond))
					assert.NoError(t, r.Reload(config))
				})
			}
			racing.Wait()
		}
		r.list("a", "b", "c")
		require.NoError(t, <-waited)
		r.list("c")
		require.NoError(t, second(r.StopAll(t.Context(), sshpool.StopOptions{}, sshpool.Filter{})))
		later(2 * time.Minute)
		assert.Equal(t, []string{"c up"}, r.states())
		assert.Empty(t, slices.Concat(r.processes("a", fakehost.Agent), r.processes("b", fakehost.Agent)))
	})
}
