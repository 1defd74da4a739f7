package spool

import (
	"slices"
	"time"

	"github.com/pool/pool/sshpool/internal/agent/record"
)

// table is what a journal adds up to.
type table struct {
	// jobs has each position's, or nil for one that the host has never held. The jobs of a run share
	// one value, which is never changed, so a job that has yet to start costs a pointer.
	jobs   []*record.Job
	counts record.Counts
	worked time.Duration

	stops    []record.Stop
	stamp    int64
	released bool
	misfires record.Misfires
	offer    record.Offer
}

func newTable(size int) *table {
	return &table{jobs: make([]*record.Job, size), counts: record.Counts{}}
}

func (t *table) all() record.Span { return record.Span{To: len(t.jobs)} }

func (t *table) apply(entry record.Entry) {
	for _, run := range entry.Runs {
		job, span := &run.Job, run.Within(t.all())
		for position := span.From; position < span.To; position++ {
			t.count(t.jobs[position], -1)
			t.count(job, 1)
			t.jobs[position] = job
		}
		t.stamp = max(t.stamp, job.Stamp)
	}
	for _, stop := range entry.Stops {
		t.stops, t.stamp = append(t.stops, stop), max(t.stamp, stop.Stamp)
	}
	t.released = t.released || entry.Released
	if entry.Misfires != nil {
		t.misfires = *entry.Misfires
	}
	if entry.Offer != nil {
		t.offer = *entry.Offer
	}
}

func (t *table) count(job *record.Job, by int) {
	if job == nil {
		return
	}
	t.counts[job.State] += by
	if job.State == record.Done {
		t.worked += time.Duration(by) * job.Took
	}
}

// runs calls visit for each run of like jobs within a span, and with nil for those never held.
func (t *table) runs(within record.Span, visit func(record.Span, *record.Job)) {
	within = within.Within(t.all())
	for from := within.From; from < within.To; {
		to := from + 1
		for to < within.To && t.jobs[to] == t.jobs[from] {
			to++
		}
		visit(record.Span{From: from, To: to}, t.jobs[from])
		from = to
	}
}

func (t *table) details(within record.Span) (runs []record.Run) {
	t.runs(within, func(span record.Span, job *record.Job) {
		if job != nil {
			runs = append(runs, record.Run{Span: span, Job: *job})
		}
	})
	return runs
}

// outline is as in record.Holding.
func (t *table) outline() (runs []record.Run) {
	t.runs(t.all(), func(span record.Span, job *record.Job) {
		if job == nil {
			return
		}
		if job.State == record.Running || job.State == record.Leaving {
			runs = append(runs, record.Run{Span: span, Job: *job})
			return
		}
		if len(runs) > 0 {
			last := &runs[len(runs)-1]
			if last.To == span.From && last.State == job.State && last.Generation == job.Generation && last.Destination == job.Destination {
				last.To = span.To
				return
			}
		}
		runs = append(runs, record.Run{Span: span, Job: record.Job{State: job.State, Generation: job.Generation, Destination: job.Destination}})
	})
	return runs
}

// next is the position of the job to start now, or -1. One that failed to start goes after the
// others, so that a few bad jobs do not pass for a bad host.
func (t *table) next() int {
	if t.counts[record.Waiting] == 0 {
		return -1
	}
	waits := func(job *record.Job) bool { return job != nil && job.State == record.Waiting }
	if position := slices.IndexFunc(t.jobs, func(job *record.Job) bool { return waits(job) && !job.Misfired }); position >= 0 {
		return position
	}
	return slices.IndexFunc(t.jobs, waits)
}
