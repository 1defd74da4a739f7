package jobs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strconv"

	"golang.org/x/sync/errgroup"

	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/attach"
	"github.com/pool/pool/sshpool/internal/fleet"
)

// copiesAtOnce hides the round trips of many small results.
const copiesAtOnce = 8

// CopyAll brings a path from each job's last attempt into a folder of dest that is named for its index.
func (w *Watch) CopyAll(ctx context.Context, jobs []Job, path, dest string) error {
	errs := make([]error, len(jobs))
	var all errgroup.Group
	all.SetLimit(copiesAtOnce)
	for i := range jobs {
		all.Go(func() error {
			errs[i] = w.Copy(ctx, jobs[i], path, filepath.Join(dest, strconv.Itoa(jobs[i].ID.Index))+"/")
			return nil
		})
	}
	_ = all.Wait()
	var missed shortfall
	running := 0
	for i := range jobs {
		missed.add(jobs[i].ID, errs[i])
		if errs[i] == nil && jobs[i].State != record.Done {
			running++
		}
	}
	if running > 0 {
		w.fleet.Log.WarnContext(ctx, fmt.Sprintf("%d of the jobs that were copied from are not done, so their files may not be whole", running))
	}
	return cmp.Or(ctx.Err(), missed.err("not all was copied from", len(jobs)))
}

// Copy brings a path from a job's last attempt. Each node of a gang that has it gets a folder in dest, named for its rank.
func (w *Watch) Copy(ctx context.Context, job Job, path, dest string) error {
	if job.State != Unknown && len(job.Handles) == 0 {
		return fmt.Errorf("it is %s, and has not started", job.State)
	}
	if err := cmp.Or(ctx.Err(), job.reachable()); err != nil {
		return err
	}
	if len(job.Handles) == 1 {
		return attach.Copy(ctx, w.fleet, job.Handles[0], path, dest)
	}
	errs := fleet.Each(job.Handles, func(rank int, handle fleet.Handle) error {
		return attach.Copy(ctx, w.fleet, handle, path, filepath.Join(dest, strconv.Itoa(rank))+"/")
	})
	others := fleet.Where(errs, func(err error) bool { return !errors.Is(err, fs.ErrNotExist) })
	if len(others) == 0 {
		return errs[0]
	}
	return fleet.Join(others...)
}

// shortfall gathers the jobs that something could not be done for.
type shortfall struct {
	errs []error
}

func (s *shortfall) add(job ID, err error) {
	if err != nil {
		s.errs = append(s.errs, fmt.Errorf("  %v: %w", job, err))
	}
}

// err names the first few.
func (s *shortfall) err(what string, of int) error {
	const most = 10
	if len(s.errs) == 0 {
		return nil
	}
	lines := slices.Clone(s.errs[:min(len(s.errs), most)])
	if len(s.errs) > most {
		lines = append(lines, fmt.Errorf("  and %d more", len(s.errs)-most))
	}
	return fmt.Errorf("%s %d of %d jobs:\n%w", what, len(s.errs), of, fleet.Join(lines...))
}
