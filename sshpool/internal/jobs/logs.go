package jobs

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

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
	if options.Follow {
		w.sayIfStranded(ctx, lab, s)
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
	if len(jobs) == 1 && jobs[0].Misfired {
		w.fleet.Log.InfoContext(ctx, fmt.Sprintf("%v is %s: %s", jobs[0].ID, jobs[0].State, jobs[0].Reason))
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
	var turn sync.Mutex
	streams := make([]attach.Streams, len(job.Handles))
	for rank := range streams {
		own := to(job.ID, rank, len(streams))
		streams[rank] = attach.Streams{Stdout: inTurn(&turn, own.Stdout), Stderr: inTurn(&turn, own.Stderr)}
	}
	read := func(rank int, handle fleet.Handle) error {
		return attach.Log(ctx, w.fleet, handle, streams[rank], options)
	}
	if options.Follow {
		return fleet.Join(fleet.Each(job.Handles, read)...)
	}
	for rank, handle := range job.Handles {
		if err := read(rank, handle); err != nil {
			return err
		}
	}
	return nil
}

// inTurn lets the members of a gang share a writer.
func inTurn(turn *sync.Mutex, to io.Writer) io.Writer {
	if to == nil {
		return nil
	}
	return lockedWriter{turn, to}
}

type lockedWriter struct {
	turn *sync.Mutex
	to   io.Writer
}

func (w lockedWriter) Write(p []byte) (int, error) {
	w.turn.Lock()
	defer w.turn.Unlock()
	return w.to.Write(p)
}

func (w *Watch) followLog(ctx context.Context, s Selection, job Job, to Output, options attach.LogOptions) error {
	s.Spans = []record.Span{record.At(job.position)}
	if job.State == Unknown {
		w.fleet.Log.WarnContext(ctx, fmt.Sprintf("%v is unknown: %s; waiting for it", job.ID, job.Reason))
	}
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
