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

// Clean removes the sweeps on some hosts that the arguments pick, if they are whole, have ended, and
// nothing awaits them. It asks the other hosts only if those have any.
func Clean(ctx context.Context, l *launch.Launcher, survey fleet.Survey, args wire.CleanArgs) (Cleaning, error) {
	var hosts []*fleet.Host
	answers := map[*fleet.Host]bool{}
	for _, view := range survey {
		answers[view.Host] = view.Err == nil
		if view.Err == nil {
			hosts = append(hosts, view.Host)
		}
	}
	near := newWatch(ctx, l, func(host *fleet.Host) bool { return answers[host] })
	defer near.Close()
	lab, err := near.await(ctx, (*Lab).heard)
	if err != nil || len(lab.Sweeps)+len(lab.retired) == 0 {
		return Cleaning{}, err
	}
	w := newWatch(ctx, l, func(host *fleet.Host) bool {
		answered, surveyed := answers[host]
		return answered || !surveyed
	})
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
	if args.All {
		done.Refusals = lab.refusals(named)
		return done, nil
	}
	gone := fleet.Where(lab.retired, named)
	for _, sweep := range lab.Sweeps {
		if !slices.ContainsFunc(sweep.Holdings, named) || !sweep.picked(args) {
			continue
		}
		why := lab.inUse(sweep)
		switch {
		case why != "":
		case !sweep.whole():
			why = "some of its jobs are unknown"
		case !all(sweep.Holdings, named):
			why = "other hosts have some of it"
		default:
			gone = append(gone, sweep.Holdings...)
			continue
		}
		w.fleet.Log.InfoContext(ctx, "spared sweep "+sweep.ID+": "+why)
	}
	var errs []error
	for _, holding := range gone {
		leftovers, err := holding.retire(ctx, args.DryRun)
		done.Leftovers[holding.Host.Host] = append(done.Leftovers[holding.Host.Host], leftovers...)
		errs = append(errs, err)
	}
	return done, fleet.Join(errs...)
}

func all[T any](items []T, passes func(T) bool) bool {
	return len(fleet.Where(items, passes)) == len(items)
}

// refusals is for a clean of all, in which each host takes what it has of every sweep. A host must not
// if that would leave a part of one: another that has it is not named, or will itself refuse.
func (l *Lab) refusals(named func(*Holding) bool) map[*fleet.Host]error {
	refusals := map[*fleet.Host]error{}
	goes := func(h *Holding) bool {
		busy := slices.ContainsFunc(h.Host.Snapshot.Claims, func(n record.Node) bool { return n.Mine && !n.IsPlace() })
		return named(h) && !busy && refusals[h.Host.Host] == nil
	}
	for before := -1; len(refusals) > before; {
		before = len(refusals)
		for _, sweep := range l.Sweeps {
			why := l.inUse(sweep)
			switch {
			case why != "":
				why += "; wait for that, or stop it first"
			case !sweep.givenUp():
				why = "some of its jobs are unknown; to give up on those, stop it first"
			case !all(sweep.Holdings, goes):
				keeper := sweep.find(func(h *Holding) bool { return !goes(h) })
				why = fmt.Sprintf("%s would keep a part of it: that host is not named, or has live nodes or jobs; a plain clean takes it from all", keeper.Host.Name())
			}
			for _, holding := range sweep.Holdings {
				if host := holding.Host.Host; why != "" && refusals[host] == nil {
					refusals[host] = fmt.Errorf("%s: sweep %s cannot go, as %s", host.Name(), sweep.ID, why)
				}
			}
		}
	}
	return refusals
}

// givenUp reports whether a stop covers each of the sweep's unknown jobs.
func (s *Sweep) givenUp() bool {
	var stopped []record.Span
	for _, holding := range s.Holdings {
		for _, stop := range holding.Stops {
			stopped = append(stopped, stop.Jobs...)
		}
	}
	return s.Count(joined(stopped)...)[Unknown] == s.Count(s.All())[Unknown]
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
