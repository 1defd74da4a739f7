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
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/wire"
	"github.com/pool/pool/sshpool/internal/attach"
	"github.com/pool/pool/sshpool/internal/fleet"
	"github.com/pool/pool/sshpool/internal/remote"
)

// Output says where the streams of one node of a job go.
type Output func(job ID, rank, nodes int) attach.Streams

// Logs copies the output of each job's last attempt, one job after another. To follow a job is to
// wait for it, and to go on with each attempt until it has ended.
func (w *Watch) Logs(ctx context.Context, lab *Lab, s Selection, to Output, options attach.LogOptions) error {
	jobs, err := w.Details(ctx, lab, s)
	if err != nil {
		return err
	}
	var missed shortfall
	unstarted := 0
	for _, job := range jobs {
		switch {
		case options.Follow:
			err = w.followLog(ctx, s, job, to, options)
		case job.State != Unknown && len(job.Handles) == 0:
			unstarted++
			continue
		default:
			err = w.copyLog(ctx, job, to, options)
		}
		switch {
		case wire.HasCode(err, wire.NoNode) && job.State == record.Running:
			unstarted++
		case err != nil && (len(jobs) == 1 || ctx.Err() != nil || !isRemote(err)):
			return err
		default:
			missed.add(job.ID, err)
		}
	}
	if unstarted == 1 && len(jobs) == 1 {
		w.fleet.Log.InfoContext(ctx, fmt.Sprintf("%v has not started: it is %s (%s)", jobs[0].ID, jobs[0].State, jobs[0].Reason))
	} else if unstarted > 0 {
		w.fleet.Log.InfoContext(ctx, fmt.Sprintf("%d of %d jobs have not started", unstarted, len(jobs)))
	}
	return missed.err("no output was read of", len(jobs))
}

// errOutOfReach is a job whose node is on a host that does not answer.
var errOutOfReach = errors.New("its host does not answer")

// isRemote tells a failure of one job's from one of this machine, such as a closed pipe.
func isRemote(err error) bool {
	return errors.Is(err, errOutOfReach) || errors.As(err, new(*remote.Error))
}

func (j *Job) reachable() error {
	if len(j.Handles) == 0 || slices.ContainsFunc(j.Handles, func(h fleet.Handle) bool { return h.Host == nil }) {
		return errOutOfReach
	}
	return nil
}

func (w *Watch) copyLog(ctx context.Context, job Job, to Output, options attach.LogOptions) error {
	if err := job.reachable(); err != nil {
		return err
	}
	for rank, handle := range job.Handles {
		if err := attach.Log(ctx, w.fleet, handle, to(job.ID, rank, len(job.Handles)), options); err != nil {
			return err
		}
	}
	return nil
}

func (w *Watch) followLog(ctx context.Context, s Selection, job Job, to Output, options attach.LogOptions) error {
	s.Spans = []record.Span{record.At(job.position)}
	for shown := 0; ; {
		next := w.nextChange()
		ended := job.State != record.Waiting && job.State != record.Running && job.State != Unknown
		if job.Attempts > shown && (ended || job.reachable() == nil) {
			if shown > 0 {
				w.fleet.Log.InfoContext(ctx, fmt.Sprintf("%v: attempt %d", job.ID, job.Attempts))
			}
			// An attempt is noted a moment before it has a node.
			if err := w.copyLog(ctx, job, to, options); err == nil {
				shown = job.Attempts
			} else if ended || !wire.HasCode(err, wire.NoNode) {
				return err
			}
		}
		if ended {
			return nil
		}
		if err := next(ctx, time.Second); err != nil {
			return err
		}
		lab := w.Lab()
		if later, err := w.Details(ctx, lab, s.in(lab)); err == nil {
			job = later[0]
		} else if errors.Is(err, ErrNotFound) {
			return err
		}
	}
}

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
