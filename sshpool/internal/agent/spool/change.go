package spool

import (
	"slices"
	"strings"

	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/wire"
)

const (
	stopped = "it was stopped"
	// maxReason keeps a sweep whose jobs all fail with a long story small.
	maxReason = 400
)

// edit applies an edit to the table, and returns the entry that does the same to another.
func (t *table) edit(args wire.EditArgs, sweep *record.Sweep) (entry record.Entry) {
	e := editor{table: t, sweep: sweep, entry: &entry}
	if args.Offer != nil && args.Offer.Generation == t.offer.Generation+1 {
		entry.Offer, t.offer = args.Offer, *args.Offer
	}
	for _, stop := range args.Stops {
		e.stop(stop)
	}
	if args.Release && !t.released {
		entry.Released, t.released = true, true
	}
	if args.Misfire != "" {
		e.misfire(args.Misfire)
	}
	if args.Pardon {
		e.setMisfires(record.Misfires{})
	}
	for _, change := range args.Changes {
		t.runs(change.Span, func(span record.Span, job *record.Job) { e.change(change, span, job) })
	}
	return entry
}

type editor struct {
	*table
	sweep *record.Sweep
	entry *record.Entry
}

func (e editor) set(span record.Span, job record.Job) {
	run := record.Run{Span: span, Job: job}
	e.entry.Runs = append(e.entry.Runs, run)
	e.apply(record.Entry{Runs: []record.Run{run}})
}

func (e editor) setMisfires(misfires record.Misfires) {
	if misfires != e.misfires {
		e.entry.Misfires, e.misfires = &misfires, misfires
	}
}

func (e editor) misfire(reason string) {
	e.setMisfires(record.Misfires{Count: e.misfires.Count + 1, Reason: abridged(reason)})
}

func (e editor) stop(stop record.Stop) {
	if slices.ContainsFunc(e.stops, func(known record.Stop) bool { return known.Stamp == stop.Stamp }) {
		return
	}
	e.entry.Stops = append(e.entry.Stops, stop)
	e.apply(record.Entry{Stops: []record.Stop{stop}})
	e.obey(stop, e.all())
}

// obey applies a stop to those jobs within a span that it covers. One that is leaving is left to its destination.
func (e editor) obey(stop record.Stop, within record.Span) {
	for _, covered := range stop.Jobs {
		e.runs(covered.Within(within), func(span record.Span, held *record.Job) {
			if held == nil || held.Stamp >= stop.Stamp {
				return
			}
			switch job := *held; job.State {
			case record.Waiting:
				job.State, job.Reason = record.Cancelled, whyStopped(stop)
				e.set(span, job)
			case record.Running:
				job.Stopping, job.Grace = true, stop.Grace
				e.set(span, job)
			}
		})
	}
}

func (e editor) change(change wire.Change, span record.Span, held *record.Job) {
	if change.Kind == wire.Receive {
		e.receive(change.Job, span, held)
		return
	}
	if held == nil || held.Generation != change.Generation {
		return
	}
	job := *held
	waits := job.State == record.Waiting
	switch kind := change.Kind; {
	case kind == wire.Send && waits:
		job.State, job.Destination = record.Leaving, change.Destination
		job.Generation++
	case kind == wire.Drop && job.State != record.Left:
		job = record.Job{State: record.Left, Generation: job.Generation, Destination: job.Destination}
	case kind == wire.Begin && waits:
		job = record.Job{
			State:      record.Running,
			Generation: job.Generation + 1,
			Stamp:      job.Stamp,
			Attempts:   job.Attempts + 1,
			Failures:   job.Failures,
			Nodes:      change.Nodes,
		}
	case kind == wire.Finish && job.State == record.Running:
		job = e.finish(job, change)
	case kind == wire.GiveUp && waits:
		job.State, job.Reason = change.State, abridged(change.Reason)
	case kind == wire.Retry && (job.State == record.Failed || job.State == record.Cancelled):
		job.State, job.Stamp, job.Failures, job.Misfired = record.Waiting, max(job.Stamp, change.Stamp), 0, false
		job.Generation++
		e.wait(span, job)
		return
	default:
		return
	}
	e.set(span, job)
}

func (e editor) receive(job record.Job, span record.Span, held *record.Job) {
	if held == nil || held.Generation < job.Generation {
		job.State, job.Destination = record.Waiting, ""
		e.wait(span, job)
	}
}

// wait makes jobs wait, unless a stop that came first covers them.
func (e editor) wait(span record.Span, job record.Job) {
	e.set(span, job)
	for _, stop := range e.stops {
		e.obey(stop, span)
	}
}

func (e editor) finish(job record.Job, change wire.Change) record.Job {
	outcome := change.Outcome
	job.Nodes, job.Took, job.Reason = change.Nodes, outcome.Took, abridged(outcome.Reason)
	job.Exited, job.ExitCode = outcome.ExitCode != record.NoExitCode, max(outcome.ExitCode, 0)
	switch {
	case outcome.Verdict == wire.Succeeded:
		job.State = record.Done
	case job.Stopping:
		job.State, job.Reason = record.Cancelled, whyStopped(e.stopOf(job, change.Span))
	case outcome.Verdict == wire.Stopped:
		job.State = record.Cancelled
	case outcome.Verdict == wire.Faulted:
		job.State = record.Waiting
		job.Failures++
		if job.Failures > e.sweep.Retries {
			job.State = record.Failed
		}
	default:
		job.State, job.Misfired = record.Waiting, outcome.Verdict == wire.Misfired
	}
	job.Stopping, job.Grace = false, 0

	switch {
	case e.sweep.Gang():
		// Its nodes may all have been on other hosts.
	case outcome.Verdict == wire.Misfired:
		e.misfire(outcome.Reason)
	case outcome.Verdict == wire.Succeeded || outcome.Verdict == wire.Faulted:
		e.setMisfires(record.Misfires{})
	}
	return job
}

// stopOf finds the first stop that covers a job.
func (e editor) stopOf(job record.Job, at record.Span) record.Stop {
	for _, stop := range e.stops {
		if job.Stamp < stop.Stamp && slices.ContainsFunc(stop.Jobs, func(covered record.Span) bool { return covered.Within(at).Len() > 0 }) {
			return stop
		}
	}
	return record.Stop{}
}

func whyStopped(stop record.Stop) string {
	if stop.Reason == "" {
		return stopped
	}
	return stopped + ": " + stop.Reason
}

func abridged(reason string) string {
	if len(reason) > maxReason {
		return strings.ToValidUTF8(reason[:maxReason], "") + "…"
	}
	return reason
}
