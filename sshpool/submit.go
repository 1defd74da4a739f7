package sshpool

import (
	"context"
	"slices"
	"strings"

	"github.com/pool/pool/deploy"
	"github.com/pool/pool/internal/parse"
	"github.com/pool/pool/sshpool/internal/agent/wire"
	"github.com/pool/pool/sshpool/internal/jobs"
	"github.com/pool/pool/sshpool/internal/placement"
)

// SubmitOptions shape a sweep. The zero value makes one job, of index 0.
type SubmitOptions struct {
	// Indexes makes a job of each, in any order. Each makes a job of each list of words instead, counted
	// from 0, and appends those to the command. A sweep has 100,000 jobs, and 16 MiB of words, at most.
	Indexes []int
	Each    [][]string
	// Retries is how often a job that fails is run again. An attempt that its host ended, or that failed to start, uses up none.
	Retries int
	// After holds the jobs back until all of these are done, and cancels them if one fails or is cancelled.
	After []JobID
	// Count above 1 makes each job a gang of so many nodes. PerHost and Same are as in [StartOptions].
	Count, PerHost int
	Same           string
	// Accepted, unless nil, is told the id as soon as the sweep is safe on a host. Submit then goes on to
	// spread it over the others, which takes as long as sending them its files.
	Accepted func(JobID)
}

// Submit leaves jobs on the hosts, which run them as they get room, with no master. It leaves the whole sweep
// or nothing. If that is not known, because the host fell silent, the error is an [elastic.ErrOutcomeUnknown].
// For jobs that no host could ever hold it is an [elastic.ErrUnsatisfiable].
//
// The worker cannot have a leader, a tunnel or a lease, which all need a master. Each job sees $POOL_JOB,
// $POOL_INDEX and $POOL_ATTEMPT.
func (p *Pool) Submit(ctx context.Context, w deploy.Worker, options SubmitOptions) (JobID, error) {
	w.Name = nameOf(w)
	switch {
	case w.Leader != nil || w.Tunnel || w.Lease > 0:
		return "", mistake("a job runs with no master, so it cannot have a leader, a tunnel or a lease")
	case options.Count < 0 || options.PerHost < 0 || options.Retries < 0:
		return "", mistake("a count or a number of retries cannot be negative")
	case options.Count > placement.MaxNodes:
		return "", mistake("one job has %d nodes at most", placement.MaxNodes)
	}
	w.Lease = deploy.NoLease
	if err := p.check(w); err != nil {
		return "", err
	}
	list, err := options.list()
	if err != nil {
		return "", err
	}
	after, err := parseJobIDs(options.After...)
	if err != nil {
		return "", err
	}
	id, err := jobs.Submit(ctx, p.launcher, jobs.Request{
		Worker:  w,
		List:    list,
		Nodes:   options.Count,
		PerHost: options.PerHost,
		Same:    options.Same,
		Retries: options.Retries,
		After:   after,
		Accepted: func(id string) {
			if options.Accepted != nil {
				options.Accepted(JobID(id))
			}
		},
	})
	return JobID(id), public(err)
}

func (o SubmitOptions) list() (list wire.List, _ error) {
	switch {
	case o.Indexes != nil && o.Each != nil:
		return list, mistake("a sweep is made of either indexes or lists of words, not both")
	case o.Indexes == nil && o.Each == nil:
		return wire.List{Indexes: []int{0}}, nil
	case len(o.Indexes)+len(o.Each) == 0:
		return list, mistake("a sweep needs at least one job")
	case len(o.Indexes)+len(o.Each) > parse.MaxJobs:
		return list, mistake("%v", parse.ErrTooManyJobs)
	case o.Indexes != nil:
		list.Indexes = slices.Compact(slices.Sorted(slices.Values(o.Indexes)))
		if list.Indexes[0] < 0 || list.Indexes[len(list.Indexes)-1] > parse.MaxIndex {
			return list, mistake("an index is from 0 to %d", parse.MaxIndex)
		}
		return list, nil
	}
	size := 0
	for index, words := range o.Each {
		for _, word := range words {
			if strings.ContainsRune(word, 0) {
				return list, mistake("a word of job %d holds a NUL, which no argument can", index)
			}
			size += len(word) + 1
		}
		list.Indexes = append(list.Indexes, index)
	}
	if size > parse.MaxJobBytes {
		return list, mistake("%v", parse.ErrTooManyBytes)
	}
	list.Args = o.Each
	return list, nil
}
