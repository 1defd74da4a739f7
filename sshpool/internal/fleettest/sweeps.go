//go:build linux

package fleettest

import (
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/pool/pool/deploy"
	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/fakehost"
	"github.com/pool/pool/sshpool/internal/fleet"
	"github.com/pool/pool/sshpool/internal/jobs"
)

// Sweep is the request for so many jobs of a worker.
func Sweep(w deploy.Worker, size int) jobs.Request {
	w.Lease = deploy.NoLease
	r := jobs.Request{Worker: w, Accepted: func(string) {}}
	for index := range size {
		r.List.Indexes = append(r.List.Indexes, index)
	}
	return r
}

// Submit fails the test if the submit fails.
func (m *Master) Submit(r jobs.Request) jobs.ID {
	m.t.Helper()
	id, err := jobs.Submit(m.t.Context(), m.Launcher, r)
	require.NoError(m.t, err)
	return jobs.ID{Sweep: id, Index: jobs.AllJobs}
}

// WithJobs finds a sweep or a job, and watches the hosts while do is at work on it.
func (m *Master) WithJobs(id jobs.ID, do func(*jobs.Watch, *jobs.Lab, []jobs.Selection)) {
	m.t.Helper()
	w := jobs.NewWatch(m.t.Context(), m.Launcher)
	defer w.Close()
	lab, selections, err := w.Select(m.t.Context(), []jobs.ID{id})
	require.NoError(m.t, err)
	do(w, lab, selections)
}

// Jobs describes them, and balances nothing.
func (m *Master) Jobs(id jobs.ID) (all []jobs.Job) {
	m.t.Helper()
	m.WithJobs(id, func(w *jobs.Watch, lab *jobs.Lab, selections []jobs.Selection) {
		var err error
		w.Study(m.t.Context(), lab, selections[0].Sweep)
		all, err = w.Details(m.t.Context(), lab, selections[0])
		require.NoError(m.t, err)
	})
	return all
}

// States has, for each job, the first letter of its state and its host: "da rb wa u".
func (m *Master) States(id jobs.ID) string {
	m.t.Helper()
	var words []string
	for _, job := range m.Jobs(id) {
		words = append(words, string(job.State[:1])+job.Host)
	}
	return strings.Join(words, " ")
}

// WaitJobs balances until they have ended.
func (m *Master) WaitJobs(id jobs.ID) (counts record.Counts) {
	m.t.Helper()
	m.WithJobs(id, func(w *jobs.Watch, _ *jobs.Lab, selections []jobs.Selection) {
		_, ended, err := w.Wait(m.t.Context(), selections, func(*jobs.Lab, []jobs.Selection) {})
		require.NoError(m.t, err)
		counts = ended[0].Count(ended[0].Spans...)
	})
	return counts
}

// Dispatchers lists those that are alive on a host.
func Dispatchers(host *fakehost.Host) []*fakehost.Process {
	return fleet.Where(host.Processes(), func(p *fakehost.Process) bool { return p.Role == fakehost.Dispatcher })
}
