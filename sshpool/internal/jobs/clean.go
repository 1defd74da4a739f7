package jobs

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/wire"
	"github.com/pool/pool/sshpool/internal/fleet"
	"github.com/pool/pool/sshpool/internal/launch"
	"github.com/pool/pool/sshpool/internal/remote"
)

// retireTime allows for work folders with millions of files.
const retireTime = 30 * time.Minute

func (h *Holding) retire(ctx context.Context, dryRun bool) ([]wire.Leftover, error) {
	return remote.Call(ctx, h.Host.Host.Host, wire.Retire, wire.RetireArgs{Sweep: h.Sweep.ID, DryRun: dryRun}, retireTime)
}

// Cleaning is what a clean has done about sweeps.
type Cleaning struct {
	Leftovers map[*fleet.Host][]wire.Leftover
	// Refusals has, for a clean of all, the hosts that must keep their spool.
	Refusals map[*fleet.Host]error
}

// With adds what a host's own clean has listed. In a dry run, that may be the same again.
func (c Cleaning) With(host *fleet.Host, more []wire.Leftover) []wire.Leftover {
	own := c.Leftovers[host]
	listed := func(l wire.Leftover) bool {
		return slices.ContainsFunc(own, func(other wire.Leftover) bool { return other.Path == l.Path })
	}
	return slices.Concat(own, fleet.Where(more, func(l wire.Leftover) bool { return !listed(l) }))
}

// Clean removes the sweeps on some hosts that the arguments pick, if they are whole, have ended, and
// nothing awaits them. It asks the other hosts only if those have any.
func Clean(ctx context.Context, l *launch.Launcher, survey fleet.Survey, args wire.CleanArgs) (Cleaning, error) {
	var hosts, asked []*fleet.Host
	for _, view := range survey {
		if view.Err == nil {
			hosts = append(hosts, view.Host)
		}
	}
	for _, host := range l.Fleet.Hosts {
		if !slices.ContainsFunc(survey, func(v fleet.View) bool { return v.Host == host && v.Err != nil }) {
			asked = append(asked, host)
		}
	}
	near := NewWatch(ctx, l, hosts)
	defer near.Close()
	lab, err := near.await(ctx, (*Lab).heard)
	if err != nil || len(lab.Sweeps)+len(lab.retired) == 0 {
		return Cleaning{}, err
	}
	w := NewWatch(ctx, l, asked)
	defer w.Close()
	return w.clean(ctx, hosts, args)
}

func (w *Watch) clean(ctx context.Context, hosts []*fleet.Host, args wire.CleanArgs) (Cleaning, error) {
	done := Cleaning{Leftovers: map[*fleet.Host][]wire.Leftover{}, Refusals: map[*fleet.Host]error{}}
	lab, err := w.Heard(ctx)
	if err != nil {
		return done, err
	}
	named := func(h *Holding) bool { return slices.Contains(hosts, h.Host.Host) }
	gone := fleet.Where(lab.retired, named)
	for _, sweep := range lab.Sweeps {
		if !slices.ContainsFunc(sweep.Holdings, named) || (!args.All && !sweep.picked(args)) {
			continue
		}
		inUse, why := lab.inUse(sweep), ""
		switch {
		case inUse != "" && args.All:
			for _, holding := range sweep.Holdings {
				done.Refusals[holding.Host.Host] = fmt.Errorf("%s: sweep %s cannot go, as %s; wait for that, or stop it first", holding.Host.Name(), sweep.ID, inUse)
			}
		case inUse != "":
			why = inUse
		case args.All && len(fleet.Where(sweep.Holdings, named)) < len(sweep.Holdings):
			// The hosts that are not named keep their results. To them, the jobs that were here become unknown.
		case args.All:
			gone = append(gone, sweep.Holdings...)
		case !sweep.whole():
			why = "some of its jobs are unknown"
		case len(fleet.Where(sweep.Holdings, named)) < len(sweep.Holdings):
			why = "other hosts have some of it"
		default:
			gone = append(gone, sweep.Holdings...)
		}
		if why != "" {
			w.fleet.Log.InfoContext(ctx, "spared sweep "+sweep.ID+": "+why)
		}
	}
	var errs []error
	for _, holding := range gone {
		leftovers, err := holding.retire(ctx, args.DryRun)
		done.Leftovers[holding.Host.Host] = append(done.Leftovers[holding.Host.Host], leftovers...)
		errs = append(errs, err)
	}
	return done, fleet.Join(errs...)
}

func (s *Sweep) picked(args wire.CleanArgs) bool {
	recent := s.find(func(h *Holding) bool { return args.OlderThan > 0 && time.Since(h.Changed) < args.OlderThan }) != nil
	return s.Owner == args.Owner && (args.Worker == "" || s.Worker == args.Worker) && record.HasTags(s.Tags, args.Tags) && !recent
}

// inUse says why a sweep is still needed, or nothing.
func (l *Lab) inUse(s *Sweep) string {
	if left := s.Count(s.All()).Unfinished(); left > 0 {
		return fmt.Sprintf("it has unfinished jobs (%d)", left)
	}
	for _, other := range l.Sweeps {
		awaits := slices.ContainsFunc(other.After, func(d record.Dependency) bool { return d.Sweep == s.ID })
		if awaits && other.blocked() && other.Count(other.All()).Unfinished() > 0 {
			return "sweep " + other.ID + " waits for it"
		}
	}
	return ""
}
