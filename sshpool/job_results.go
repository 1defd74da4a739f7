package sshpool

import (
	"context"
	"fmt"
	"io"

	"github.com/pool/pool/sshpool/internal/attach"
	"github.com/pool/pool/sshpool/internal/jobs"
)

// JobLogOptions say where the output of jobs goes.
type JobLogOptions struct {
	// LogOptions are as for [Pool.Logs]. Follow also waits for a job to start, and goes on with each
	// of its attempts until it has ended.
	LogOptions
	// Output, unless nil, replaces Stdout and Stderr. It is asked for each node of an attempt, by rank from 0,
	// once the attempt before has been copied. No two writers are called at once.
	Output func(job JobID, rank, nodes int) (stdout, stderr io.Writer)
}

// JobLogs copies the output of a job's last attempt or, for a sweep, that of one job after another.
// It logs how many have not started. If some cannot be read, it copies the rest and the error names them.
func (p *Pool) JobLogs(ctx context.Context, id JobID, options JobLogOptions) error {
	if options.Tail != nil && *options.Tail < 0 {
		return mistake("a number of lines cannot be negative")
	}
	output := func(job jobs.ID, rank, nodes int) attach.Streams {
		to := attach.Streams{Stdout: options.Stdout, Stderr: options.Stderr}
		if options.Output != nil {
			to.Stdout, to.Stderr = options.Output(JobID(job.String()), rank, nodes)
		}
		return to
	}
	return p.withJobs(ctx, []JobID{id}, func(watch *jobs.Watch, lab *jobs.Lab, selections []jobs.Selection) error {
		watch.Study(ctx, lab, selections[0].Sweep)
		return watch.Logs(ctx, lab, selections[0], output, attach.LogOptions{Tail: options.Tail, Follow: options.Follow})
	})
}

// CopyJobs is [Pool.Copy] from a job's last attempt. For a sweep, each job's copy goes into a folder
// of dest that is named for its index. For a gang, each node that has the path gets a folder below that,
// named for its rank. If some jobs lack the path or have not started, it copies the rest and the error names them.
func (p *Pool) CopyJobs(ctx context.Context, id JobID, path, dest string) error {
	if dest == "" {
		return mistake("a copy needs a destination")
	}
	return p.withJobs(ctx, []JobID{id}, func(watch *jobs.Watch, lab *jobs.Lab, selections []jobs.Selection) error {
		details, err := watch.Details(ctx, lab, selections[0])
		switch {
		case err != nil:
			return err
		case string(id) == selections[0].ID:
			return watch.CopyAll(ctx, details, path, dest)
		}
		if err := watch.Copy(ctx, details[0], path, dest); err != nil {
			return fmt.Errorf("%s: %w", id, err)
		}
		return nil
	})
}
