package cli

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/pool/pool/cmd/pool/internal/dask"
	"github.com/pool/pool/cmd/pool/internal/demand"
	"github.com/pool/pool/deploy"
	"github.com/pool/pool/elastic"
	"github.com/pool/pool/internal/parse"
	"github.com/pool/pool/sshpool"
)

// firstAnswer is how long the queue has to show that it can be read at all.
const firstAnswer = 30 * time.Second

func (a *app) autoscaleCommand() *cobra.Command {
	var (
		policy    elastic.Policy
		scheduler *dask.Scheduler
		counted   demand.Queue
	)
	cmd := &cobra.Command{
		Use:   "autoscale WORKER --max N --dask URL|--demand SCRIPT [-- CMD...]",
		Short: "Start and stop a worker's nodes to follow a queue",
		Long: `Keep as many nodes of a worker as a queue needs. This adopts every node of that
owner and worker name, those of pool start too, and stops the ones that the
queue calls idle. Ctrl-C leaves the rest running until their lease ends, so
that a new autoscale can take them over.

A Dask worker must be started with --name "$POOL_NODE_ID". With a command
after --, WORKER is a name of your choice.`,
		Example: `pool autoscale dask --max 20 --dask http://head:8787
pool autoscale render --max 8 --demand 'ls /shared/jobs | wc -l'`,
	}
	set := cmd.Flags()
	set.Func("dask", "follow the Dask scheduler whose dashboard is at this `URL`", parse.Into(&scheduler, dask.New))
	set.Func("demand", "follow the number of waiting and running tasks that this `SCRIPT` prints", parse.Into(&counted.Count, parse.Script))
	set.Func("per-node", "with --demand, a node is for `N` tasks (default 1)", parse.Into(&counted.PerNode, parse.Positive))
	set.Func("retire", "with --demand, this `SCRIPT` exits 0 if $POOL_NODE_ID may stop, and 1 if it is busy", parse.Into(&counted.Release, parse.Script))
	set.Func("max", "run at most `N` nodes", parse.Into(&policy.MaxNodes, parse.Positive))
	set.Func("min", "keep `N` nodes even when idle", parse.Into(&policy.MinNodes, parse.Count))
	set.Func("max-starting", "start at most `N` nodes at a time (default 8)", parse.Into(&policy.MaxStarting, parse.Positive))
	set.Func("max-starts", "give up after `N` starts in all", parse.Into(&policy.MaxStarts, parse.Positive))
	set.Func("idle", "stop a node that is not needed for this `DURATION` (default 1m)", parse.Into(&policy.IdleTimeout, parse.Timeout))
	set.Func("join-timeout", "replace a node that Dask does not list for this `DURATION` (default 2m)", parse.Into(&policy.JoinTimeout, parse.Timeout))
	set.Func("adopt-timeout", "at first, start nothing for this `DURATION` while a host is silent; or none",
		parse.Into(&policy.AdoptTimeout, parse.OrWord("none", -1, parse.Timeout)))
	set.Func("interval", "ask the queue once in this `DURATION` (default 1s)", parse.Into(&policy.Interval, parse.Timeout))
	flags := a.addWorkerFlags(cmd)
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		switch own, _ := splitAtDash(cmd, args); {
		case len(own) != 1:
			return usagef("give one worker")
		case (scheduler == nil) == (counted.Count == nil):
			return usagef("give one queue to follow: --dask or --demand")
		case scheduler != nil && (counted.PerNode > 0 || counted.Release != nil):
			return usagef("--per-node and --retire go with --demand")
		case policy.MaxNodes == 0:
			return usagef("give --max, the most nodes to run")
		}
		return policy.Validate()
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		config, err := a.loadConfig()
		if err != nil {
			return err
		}
		own, command := splitAtDash(cmd, args)
		find := func(config sshpool.Config) (deploy.Worker, error) {
			return flags.groupWorker(own[0], command, config.Workers)
		}
		worker, err := find(config)
		if err != nil {
			return err
		}
		// A faulty worker must not cost a running master its nodes, as the adoption would.
		if err := worker.Validate(); err != nil {
			return usageError{err}
		}
		var queue elastic.Queue = counted
		if scheduler != nil {
			queue = scheduler
		}
		return a.withPoolOf(cmd.Context(), config, func(ctx context.Context, pool *sshpool.Pool) error {
			following := a.followConfig(ctx, pool, config, a.warnOfWorkerEdits(ctx, worker, find))
			defer following.stop()
			return a.autoscale(ctx, patientFactory{pool.Factory(worker), following}, worker.Name, queue, policy)
		})
	}
	return cmd
}

func (a *app) autoscale(ctx context.Context, factory elastic.Factory, worker string, queue elastic.Queue, policy elastic.Policy) error {
	// A queue that is misnamed or switched off must not cost a running master its nodes.
	first, cancel := context.WithTimeout(ctx, firstAnswer)
	defer cancel()
	if _, err := queue.Demand(first); err != nil {
		return untilInterrupted(ctx, err)
	}
	running, end := context.WithCancelCause(ctx)
	defer end(nil)
	policy.Logger = a.logger()
	end(elastic.NewScaler(factory, oneKind{queue, end}, policy).Run(running))
	if ctx.Err() != nil {
		a.console.Say("any nodes run on until their lease ends; to end them now: pool stop --worker %s", worker)
	}
	return untilInterrupted(ctx, context.Cause(running))
}

// oneKind is a queue whose nodes are all alike, so that if one can never run, none can.
type oneKind struct {
	elastic.Queue
	end context.CancelCauseFunc
}

func (q oneKind) Reject(_ context.Context, _ elastic.Request, cause error) { q.end(cause) }

// patientFactory waits for hosts once the config has been edited, as the next edit may bring them back.
type patientFactory struct {
	*sshpool.Factory
	following *follower
}

func (f patientFactory) Create(ctx context.Context, req elastic.Request) (elastic.Node, error) {
	node, err := f.Factory.Create(ctx, req)
	if errors.Is(err, elastic.ErrUnsatisfiable) && f.following.reloaded.Load() {
		err = noRoomError(err.Error())
	}
	return node, err
}

// noRoomError is an elastic.ErrNoCapacity, and no other kind.
type noRoomError string

func (e noRoomError) Error() string { return string(e) }

func (noRoomError) Unwrap() error { return elastic.ErrNoCapacity }
