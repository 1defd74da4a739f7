package sshpool

import (
	"context"
	"time"

	"github.com/pool/pool/elastic"
	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/wire"
	"github.com/pool/pool/sshpool/internal/fleet"
	"github.com/pool/pool/sshpool/internal/jobs"
)

// StopOptions shape a stop.
type StopOptions struct {
	// Grace is the time between TERM and KILL. Zero gives each node the grace that it
	// was started with; [deploy.NoGrace] kills at once.
	Grace time.Duration
}

func (o StopOptions) args() wire.StopArgs {
	args := wire.StopArgs{Grace: max(o.Grace, 0), Cause: record.CauseStop}
	if o.Grace == 0 {
		args.Grace = wire.OwnGrace
	}
	return args
}

// Stop ends nodes, leaders last, and returns once all of their processes are gone. It
// succeeds for a node that has already ended. An id that is no node's signals nothing,
// and gives [ErrNoNode]. Another account's node is asked to end if the [Policy] that it was started with has
// this account for an admin, and is an error otherwise.
func (p *Pool) Stop(ctx context.Context, options StopOptions, ids ...elastic.NodeID) error {
	handles, err := p.handles(ids)
	if err != nil {
		return err
	}
	defer p.fleet.WatchForAbandonedGangs(ctx, handles)()
	_, err = fleet.Stop(ctx, handles, options.args())
	return public(err)
}

// StopAll stops the nodes of this Pool's owner and account that pass the filter, and returns
// them as they ended. If a host was silent the error holds an [*elastic.PartialError]. It cancels the
// jobs whose nodes it stops, and no job that waits: [Pool.StopAllWithJobs] does that.
func (p *Pool) StopAll(ctx context.Context, options StopOptions, filter Filter) ([]elastic.Node, error) {
	hosts, err := p.hosts(filter.Hosts)
	if err != nil {
		return nil, err
	}
	nodes, partial := p.nodesToStop(ctx, hosts, filter)
	ended, err := fleet.Stop(ctx, fleet.Handles(nodes), options.args())
	return fleet.Public(ended), fleet.Join(partial, err)
}

func (p *Pool) nodesToStop(ctx context.Context, hosts []*fleet.Host, filter Filter) (_ []fleet.Node, partial error) {
	filter.Mine = true
	survey := p.fleet.LookToAct(ctx, hosts)
	return fleet.Where(survey.Nodes(), func(n fleet.Node) bool { return !n.Unknown && filter.passes(p, n) }), survey.Partial()
}

// StopWithJobs is [Pool.Stop] and [Pool.StopJobs] in one step. With one call after the other, the jobs
// or the queued nodes could start in the room that the first has freed. It stops nothing unless it finds all of the jobs.
func (p *Pool) StopWithJobs(ctx context.Context, options StopOptions, nodes []elastic.NodeID, jobIDs []JobID) error {
	parsed, err := parseJobIDs(jobIDs...)
	if err != nil {
		return err
	}
	if len(parsed) == 0 {
		return p.Stop(ctx, options, nodes...)
	}
	handles, err := p.handles(nodes)
	if err != nil {
		return err
	}
	watch := jobs.NewWatch(ctx, p.launcher)
	defer watch.Close()
	work, err := watch.Find(ctx, parsed)
	if err != nil {
		return public(err)
	}
	work.Nodes = handles
	if len(handles) > 0 {
		defer p.fleet.WatchForAbandonedGangs(ctx, handles)()
	}
	_, err = watch.StopWork(ctx, work, options.args())
	return public(err)
}

// StopAllWithJobs is [Pool.StopAll], and in the same step cancels the unfinished sweeps that pass the filter.
// It returns their ids too. A sweep is on no one host, so a filter with Hosts passes none.
func (p *Pool) StopAllWithJobs(ctx context.Context, options StopOptions, filter Filter) ([]elastic.Node, []JobID, error) {
	if len(filter.Hosts) > 0 {
		ended, err := p.StopAll(ctx, options, filter)
		return ended, nil, err
	}
	watch := jobs.NewWatch(ctx, p.launcher)
	defer watch.Close()
	nodes, partial := p.nodesToStop(ctx, p.fleet.Hosts(), filter)
	lab, err := watch.Heard(ctx)
	if err != nil {
		return nil, nil, err
	}
	work := jobs.Work{
		Nodes: fleet.Handles(nodes),
		Jobs:  lab.Going(func(s *jobs.Sweep) bool { return filter.passesOwnSweep(p, s) }, nodes),
	}
	var sweeps []JobID
	for _, selection := range work.Jobs {
		sweeps = append(sweeps, JobID(selection.ID))
	}
	ended, err := watch.StopWork(ctx, work, options.args())
	return fleet.Public(ended), sweeps, fleet.Join(partial, err)
}

func (f Filter) passesOwnSweep(p *Pool, s *jobs.Sweep) bool {
	switch {
	case s.Owner != p.Owner() || f.Failed:
	case f.Owner != "" && s.Owner != f.Owner:
	case f.Worker != "" && s.Worker != f.Worker:
	default:
		return record.HasTags(s.Tags, f.Tags)
	}
	return false
}

// Wait returns the nodes once all have ended, in the order of the ids. Their hosts must answer
// when it is called, or the error holds an [*elastic.PartialError]; after that it rides out any outage.
// [elastic.Node.Failed] says how each turned out. Meanwhile it moves what is free of [Policy.MaxGPUs] to queued nodes.
func (p *Pool) Wait(ctx context.Context, ids ...elastic.NodeID) ([]elastic.Node, error) {
	handles, err := p.handles(ids)
	if err != nil {
		return nil, err
	}
	defer p.fleet.WatchForAbandonedGangs(ctx, handles)()
	defer jobs.AllotDuring(ctx, p.launcher, handles)()
	nodes, err := p.fleet.Wait(ctx, handles)
	return fleet.Public(nodes), public(err)
}
