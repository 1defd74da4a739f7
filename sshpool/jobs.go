package sshpool

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/fleet"
	"github.com/pool/pool/sshpool/internal/jobs"
)

// JobList is some jobs, and the sweeps that they are of.
type JobList struct {
	Sweeps []Sweep `json:"sweeps"`
	// Jobs are in the order of their sweeps, and then of their indexes.
	Jobs []Job `json:"jobs"`
	// Unreachable are the hosts that did not answer. Jobs that they may have are unknown.
	Unreachable []string `json:"unreachable"`
}

// Sweeps lists those of every account, oldest first, until they are cleaned. When hosts are
// silent it returns what it saw beside an [*elastic.PartialError].
func (p *Pool) Sweeps(ctx context.Context) ([]Sweep, error) {
	watch := jobs.NewWatch(ctx, p.launcher)
	defer watch.Close()
	lab, err := watch.Heard(ctx)
	if err != nil {
		return nil, err
	}
	watch.Study(ctx, lab, lab.Sweeps...)
	sweeps := summarize(watch, lab, whole(lab.Sweeps))
	for _, foreign := range lab.Foreign() {
		sweeps = append(sweeps, publicSweep(foreign))
	}
	slices.SortStableFunc(sweeps, func(a, b Sweep) int { return a.Submitted.Compare(b.Submitted) })
	return sweeps, cmp.Or(ctx.Err(), lab.Partial())
}

func whole(sweeps []*jobs.Sweep) (selections []jobs.Selection) {
	for _, sweep := range sweeps {
		selections = append(selections, jobs.Selection{Sweep: sweep, Spans: []record.Span{sweep.All()}})
	}
	return selections
}

func summarize(watch *jobs.Watch, lab *jobs.Lab, selections []jobs.Selection) []Sweep {
	sweeps := make([]Sweep, len(selections))
	for i, selection := range selections {
		sweeps[i] = publicSweep(watch.Summarize(lab, selection))
	}
	return sweeps
}

// withJobs finds the account's sweeps and jobs, and keeps watching the hosts while do is at work on them.
func (p *Pool) withJobs(ctx context.Context, ids []JobID, do func(*jobs.Watch, *jobs.Lab, []jobs.Selection) error) error {
	parsed, err := parseJobIDs(ids...)
	if err != nil {
		return err
	}
	watch := jobs.NewWatch(ctx, p.launcher)
	defer watch.Close()
	lab, selections, err := watch.Select(ctx, parsed)
	if err == nil {
		err = do(watch, lab, selections)
	}
	return public(err)
}

// Jobs describes some of the account's jobs, and all of those of a sweep that is named.
// A silent host is no error.
func (p *Pool) Jobs(ctx context.Context, ids ...JobID) (list JobList, err error) {
	err = p.withJobs(ctx, ids, func(watch *jobs.Watch, lab *jobs.Lab, selections []jobs.Selection) error {
		list, err = listJobs(ctx, watch, lab, selections)
		return err
	})
	return list, err
}

func listJobs(ctx context.Context, watch *jobs.Watch, lab *jobs.Lab, selections []jobs.Selection) (JobList, error) {
	list := JobList{Sweeps: []Sweep{}, Jobs: []Job{}, Unreachable: lab.Unreachable()}
	for _, selection := range selections {
		if lab.Cleaned(selection.ID) && lab.Sweep(selection.ID) == nil {
			list.Sweeps = append(list.Sweeps, publicSweep(watch.Summarize(lab, selection)))
			continue
		}
		watch.Study(ctx, lab, selection.Sweep)
		details, err := watch.Details(ctx, lab, selection)
		if err != nil {
			return list, err
		}
		sweep := publicSweep(watch.Summarize(lab, selection))
		// The details are a moment newer than the summary, and the two must add up.
		for state := range sweep.Counts {
			sweep.Counts[state] = 0
		}
		for _, job := range details {
			sweep.Counts[JobState(job.State)]++
		}
		list.Sweeps, list.Jobs = append(list.Sweeps, sweep), append(list.Jobs, publicJobs(details)...)
	}
	return list, nil
}

// WaitJobs returns the jobs once all have ended, and balances as [Pool.Balance] does meanwhile. A job's
// failure is no error. It rides out any outage of a host that it has found some of the sweep on. If
// every host answers and some jobs are still unknown, it returns those as such. Of a sweep that is
// cleaned meanwhile it returns only the counts.
//
// Progress, unless nil, is told how the sweeps stand, ten times a second at most.
func (p *Pool) WaitJobs(ctx context.Context, progress func([]Sweep), ids ...JobID) (list JobList, err error) {
	err = p.withJobs(ctx, ids, func(watch *jobs.Watch, _ *jobs.Lab, selections []jobs.Selection) error {
		due := throttle(progress)
		lab, selections, err := watch.Wait(ctx, selections, func(lab *jobs.Lab, selections []jobs.Selection) {
			if due() {
				progress(summarize(watch, lab, selections))
			}
		})
		if err == nil {
			list, err = listJobs(ctx, watch, lab, selections)
		}
		return err
	})
	return list, err
}

func throttle(progress func([]Sweep)) (due func() bool) {
	var last time.Time
	return func() bool {
		if progress == nil || time.Since(last) < 100*time.Millisecond {
			return false
		}
		last = time.Now()
		return true
	}
}

// Balance keeps every host fed until none of the account's jobs is left: it moves waiting jobs to where there
// is room, releases those that wait for jobs on other hosts, and starts and ends gangs. Any number of masters
// may balance at once, and may be killed at any instant. With none, jobs run where they are.
//
// Progress, unless nil, is told how the unfinished sweeps stand, ten times a second at most.
func (p *Pool) Balance(ctx context.Context, progress func([]Sweep)) error {
	watch := jobs.NewWatch(ctx, p.launcher)
	defer watch.Close()
	due := throttle(progress)
	return watch.Balance(ctx, func(lab *jobs.Lab) {
		if due() {
			unfinished := fleet.Where(lab.Sweeps, func(s *jobs.Sweep) bool { return s.Count(s.All()).Unfinished() > 0 })
			progress(summarize(watch, lab, whole(unfinished)))
		}
	})
}

// StopJobs cancels jobs, and returns once all processes of their attempts are gone. It succeeds for jobs
// that have already ended. If some are unknown it fails, and any later balancing takes the stop to them.
// An admin of its [Policy] can stop the whole of another account's sweep.
func (p *Pool) StopJobs(ctx context.Context, options StopOptions, ids ...JobID) error {
	return p.StopWithJobs(ctx, options, nil, ids)
}

// RetryOptions shape a retry.
type RetryOptions struct {
	// Force gives up on the jobs that are unknown, and runs them again too. If their host comes
	// back, they may have run twice. Without it, such jobs make the retry fail once the others wait again.
	// The same goes for jobs that failed or were cancelled on a host that has left since a [Pool.Reload].
	Force bool
}

// Retry makes the failed and cancelled jobs wait again, with all of their retries, and returns how
// many those were. They run the files that were submitted. Their secrets are read again.
func (p *Pool) Retry(ctx context.Context, options RetryOptions, ids ...JobID) (retried int, err error) {
	err = p.withJobs(ctx, ids, func(watch *jobs.Watch, lab *jobs.Lab, selections []jobs.Selection) error {
		retried, err = watch.Retry(ctx, lab, selections, options.Force)
		return err
	})
	return retried, err
}
