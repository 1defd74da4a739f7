//go:build linux

package sshpool_test

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pool/pool/deploy"
	"github.com/pool/pool/elastic"
	"github.com/pool/pool/sshpool"
	"github.com/pool/pool/sshpool/internal/fakehost"
)

// submitNeeding submits jobs that take a minute each.
func (r *reloaded) submitNeeding(jobs int, request elastic.Request) sshpool.JobID {
	r.t.Helper()
	w := deploy.Worker{Name: "job", Command: []string{"sleep", "60"}, NoLoginShell: true, Request: request}
	id, err := r.Submit(r.t.Context(), w, sshpool.SubmitOptions{Each: make([][]string, jobs)})
	require.NoError(r.t, err)
	return id
}

// otherMaster is another of ann's, whose entry for the first host differs.
func (r *reloaded) otherMaster(change func(*sshpool.Host)) *sshpool.Pool {
	config := r.config
	config.Hosts = slices.Clone(config.Hosts)
	change(&config.Hosts[0])
	other := sshpool.NewThrough(config, r.lab.NewLink())
	r.t.Cleanup(func() { require.NoError(r.t, other.Close()) })
	return other
}

func withCPUs(cpus int) func(*sshpool.Host) { return func(h *sshpool.Host) { h.CPU = cpus } }

func (r *reloaded) keepBalancing(pool *sshpool.Pool) {
	r.background(func(ctx context.Context) error { return pool.Balance(ctx, nil) })
	later(5 * time.Second)
}

func (r *reloaded) running(host string) int { return len(r.processes(host, fakehost.Worker)) }

// offersOn counts those in the journals of a host.
func (r *reloaded) offersOn(host string) (n int) {
	for path, content := range r.hosts[host].Files("/var/tmp") {
		if strings.HasSuffix(path, "/journal") {
			n += strings.Count(content, `"offer"`)
		}
	}
	return n
}

func TestASweepFollowsEachEditOfItsHost(t *testing.T) {
	for name, test := range map[string]struct {
		request       elastic.Request
		edit          func(*sshpool.Host)
		before, after int
	}{
		"more CPUs":    {edit: withCPUs(8), before: 2, after: 8},
		"fewer CPUs":   {edit: withCPUs(1), before: 2, after: 1},
		"less memory":  {request: elastic.Request{Memory: elastic.MiB}, edit: func(h *sshpool.Host) { h.Memory = elastic.MiB }, before: 2, after: 1},
		"less scratch": {request: elastic.Request{Scratch: elastic.MiB}, edit: func(h *sshpool.Host) { h.Scratch = elastic.MiB }, before: 2, after: 1},
		"fewer cards":  {request: elastic.Request{GPU: 1}, edit: func(h *sshpool.Host) { h.GPUs = []string{"1"} }, before: 2, after: 1},
		"exclusive":    {edit: func(h *sshpool.Host) { h.Exclusive = true }, before: 2, after: 1},
	} {
		t.Run(name, func(t *testing.T) {
			withReloaded(t, []string{"a"}, func(t *testing.T, r *reloaded) {
				r.submitNeeding(40, test.request)
				r.keepBalancing(r.Pool)
				require.Equal(t, test.before, r.running("a"))
				r.edit(func(c *sshpool.Config) { test.edit(&c.Hosts[0]) })
				later(5 * time.Second)
				assert.Equal(t, max(test.before, test.after), r.running("a"), "new room is used at once, and no attempt is stopped")
				later(time.Minute)
				assert.Equal(t, test.after, r.running("a"))
				r.list("a")
				later(time.Minute)
				assert.Equal(t, test.before, r.running("a"))
			})
		})
	}
}

func TestAJobThatNoLongerFitsSaysSoUntilItCanMove(t *testing.T) {
	withReloaded(t, []string{"a"}, func(t *testing.T, r *reloaded) {
		id := r.submitNeeding(3, elastic.Request{CPU: 2})
		r.keepBalancing(r.Pool)
		r.edit(func(c *sshpool.Config) { c.Hosts[0].CPU = 1 })
		later(90 * time.Second)
		list, err := r.Jobs(t.Context(), id)
		require.NoError(t, err)
		assert.Equal(t, "a: only 1 CPUs in all", list.Jobs[2].Reason)
		assert.Zero(t, r.running("a"))

		r.edit(func(c *sshpool.Config) { c.Hosts = append(c.Hosts, smallHosts("b")...) })
		list, err = r.WaitJobs(t.Context(), nil, id)
		require.NoError(t, err)
		assert.Equal(t, map[string]int{"a": 1, "b": 2}, jobsByHost(t, list))
	})
}

func TestANewMastersSubmitResizesTheOlderSweepsAndThatOutlastsAPowerCut(t *testing.T) {
	withReloaded(t, []string{"a"}, func(t *testing.T, r *reloaded) {
		r.submit(40)
		other := r.otherMaster(withCPUs(8))
		require.NoError(t, second(other.Submit(t.Context(), longSleeper(), sshpool.SubmitOptions{})))
		require.NoError(t, other.Close())
		r.hosts["a"].PowerCut(func() bool { return false })
		r.hosts["a"].PowerOn()
		later(time.Minute)
		require.Equal(t, []string{"a up"}, r.states())
		later(10 * time.Second)
		assert.Equal(t, 8, r.running("a"))
	})
}

func TestARetryStartsNoJobByTheOldEntry(t *testing.T) {
	withReloaded(t, []string{"a"}, func(t *testing.T, r *reloaded) {
		id := r.submit(4)
		require.NoError(t, r.StopJobs(t.Context(), sshpool.StopOptions{}, id))
		require.NoError(t, second(r.otherMaster(withCPUs(1)).Retry(t.Context(), sshpool.RetryOptions{}, id)))
		later(5 * time.Second)
		assert.Equal(t, 1, r.running("a"))
	})
}

func TestOfTwoMastersThatDifferTheLaterHolds(t *testing.T) {
	withReloaded(t, []string{"a"}, func(t *testing.T, r *reloaded) {
		r.submit(60)
		r.keepBalancing(r.Pool)
		r.keepBalancing(r.otherMaster(withCPUs(8)))
		later(2 * time.Minute)
		assert.Equal(t, 8, r.running("a"))
		assert.Equal(t, 2, r.offersOn("a"))

		r.edit(func(c *sshpool.Config) { c.Hosts[0].CPU = 3 })
		later(2 * time.Minute)
		assert.Equal(t, 3, r.running("a"))
		assert.Equal(t, 3, r.offersOn("a"))
	})
}

func TestAMasterWhoseEntryWasReplacedPlansByTheOneThatHolds(t *testing.T) {
	withReloaded(t, []string{"a"}, func(t *testing.T, r *reloaded) {
		id := r.submitNeeding(3, elastic.Request{CPU: 2})
		r.keepBalancing(r.Pool)
		require.NoError(t, second(r.otherMaster(withCPUs(1)).Retry(t.Context(), sshpool.RetryOptions{}, id)))
		later(90 * time.Second)
		list, err := r.Jobs(t.Context(), id)
		require.NoError(t, err)
		assert.Equal(t, "a: only 1 CPUs in all; the sweep goes by another entry for this host than your config's", list.Jobs[2].Reason)

		r.edit(func(c *sshpool.Config) { c.Hosts = append(c.Hosts, smallHosts("b")...) })
		later(3 * time.Minute)
		list, err = r.Jobs(t.Context(), id)
		require.NoError(t, err)
		assert.Equal(t, map[string]int{"a": 1, "b": 2}, jobsByHost(t, list))
	})
}

func TestAMasterThatLooksOrStopsOrKnowsOnlyAHostsNameResizesNothing(t *testing.T) {
	withReloaded(t, []string{"a"}, func(t *testing.T, r *reloaded) {
		id, stopped := r.submit(20), r.submit(1)
		other := r.otherMaster(withCPUs(8))
		require.NoError(t, second(other.Status(t.Context())))
		require.NoError(t, second(other.Jobs(t.Context(), id)))
		require.NoError(t, other.StopJobs(t.Context(), sshpool.StopOptions{}, stopped))
		r.keepBalancing(r.otherMaster(func(h *sshpool.Host) { *h = sshpool.Host{Name: h.Name} }))
		assert.Equal(t, 2, r.running("a"))
		assert.Equal(t, 2, r.offersOn("a"), "each sweep has the one that it was submitted with")
	})
}

func TestAQueuedNodeKeepsTheEntryThatItWasStartedWith(t *testing.T) {
	withReloaded(t, []string{"a"}, func(t *testing.T, r *reloaded) {
		r.start(longSleeper())
		r.start(longSleeper())
		require.NoError(t, second(r.Start(t.Context(), longSleeper(), sshpool.StartOptions{Queue: true})))
		r.edit(func(c *sshpool.Config) { c.Hosts[0].CPU = 8 })
		r.submit(20)
		r.keepBalancing(r.Pool)
		assert.Equal(t, 7, r.running("a"), "one CPU is kept for it, and the sweep takes the other five")
	})
}
