package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/pool/pool/cmd/pool/internal/render"
	"github.com/pool/pool/elastic"
	"github.com/pool/pool/internal/parse"
	"github.com/pool/pool/sshpool"
)

// waitResult is the JSON of a wait.
type waitResult struct {
	nodeList
	// Earlier counts the nodes that the selectors matched and the wait left out.
	Earlier tally `json:"earlier"`
	// Sweeps and Jobs are there if any were waited for.
	Sweeps []sshpool.Sweep `json:"sweeps,omitempty"`
	Jobs   []sshpool.Job   `json:"jobs,omitempty"`
}

type tally struct {
	Nodes  int `json:"nodes"`
	Failed int `json:"failed"`
	// A sweep has failed if any of its jobs has, or was cancelled.
	Sweeps       int `json:"sweeps,omitempty"`
	FailedSweeps int `json:"failed_sweeps,omitempty"`
}

func tallyOf(nodes []elastic.Node) tally {
	counted := tally{Nodes: len(nodes)}
	for _, node := range nodes {
		if node.Failed() {
			counted.Failed++
		}
	}
	return counted
}

// waiter is one use of the command.
type waiter struct {
	*app
	selector *selector
	asJSON   bool
	timeout  time.Duration
}

func (a *app) waitCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "wait ID... | --all | --worker NAME | --tag K=V | --host HOSTS",
		Short: "Wait for nodes or jobs to end",
		Long: `Wait for nodes to end, and print how each did. The exit code is 1 if any failed,
and 124 if the timeout came first.

With the id of a sweep or a job it shows their progress, keeps every host fed as
pool balance does, and exits with 1 unless all are done.

Selectors pick among your own nodes: those of the starts that are still going,
or else of the latest start, and any that ended after those began. So a node
that failed early counts, and one from last week does not. It says how many it
left out; after a loop of starts, use --since to count them all. All but --host
pick among your sweeps in the same way.`,
		Example: `pool wait gpu01:41872 gpu02:9310
pool wait s4k2m7xq3a && echo all done
pool wait --worker sweep --since 12h --timeout 10m --json`,
	}
	w := &waiter{app: a, selector: a.addSelector(cmd)}
	cmd.Flags().Func("since", "count all that ended after this `TIME`: 2h, or 2030-01-31T09:00", parse.Into(&w.selector.filter.Since, parseMoment))
	cmd.Flags().Func("timeout", "give up after this `DURATION`; the nodes run on", parse.Into(&w.timeout, parse.Timeout))
	cmd.Flags().BoolVar(&w.asJSON, "json", false, "print JSON")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return a.withPool(cmd.Context(), func(ctx context.Context, pool *sshpool.Pool) error { return w.run(ctx, pool, args) })
	}
	return cmd
}

func (w *waiter) run(ctx context.Context, pool *sshpool.Pool, args []string) error {
	var result waitResult
	var unlisted error
	ids, jobIDs := splitIDs(args)
	if len(args) == 0 {
		ids, jobIDs, result.Earlier, unlisted = w.pick(ctx, pool)
	}
	if errors.As(unlisted, new(*sshpool.ConfigError)) {
		return unlisted
	}
	// A mistake in the ids of either kind ends the wait for both.
	both, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	endOnMistake := func(err error) {
		if errors.As(err, new(*sshpool.ConfigError)) || (len(args) > 0 && errors.Is(err, sshpool.ErrNoJob)) {
			cancel(err)
		}
	}
	var jobs sshpool.JobList
	var jobsErr error
	var waiting sync.WaitGroup
	if len(jobIDs) > 0 {
		waiting.Go(func() {
			jobs, jobsErr = w.awaitJobs(both, pool, jobIDs)
			endOnMistake(jobsErr)
		})
	}
	nodes, err := w.await(both, pool, ids)
	endOnMistake(err)
	waiting.Wait()
	w.console.EndProgress()
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if mistake := context.Cause(both); mistake != nil {
		return errors.Join(unlisted, mistake)
	}

	result.nodeList = nodeList{Nodes: render.OrEmpty(nodes), Unreachable: silentHosts(unlisted, err, jobsErr, &elastic.PartialError{Hosts: jobs.Unreachable})}
	result.Sweeps, result.Jobs = jobs.Sweeps, jobs.Jobs
	err = errors.Join(unlisted, err, w.show(result), jobsErr)
	if counted := tallyOf(nodes); counted.Failed > 0 {
		err = errors.Join(err, fmt.Errorf("%d of %s failed", counted.Failed, render.Count(counted.Nodes, "node")))
	}
	if errors.Is(err, errTimeout) {
		return exitError{exitCutShort, err}
	}
	return err
}

// pick finds the nodes and sweeps that the selectors stand for, and says what it leaves out.
func (w *waiter) pick(ctx context.Context, pool *sshpool.Pool) (ids []elastic.NodeID, jobs []sshpool.JobID, leftOut tally, err error) {
	var sweeps []sshpool.Sweep
	var looking sync.WaitGroup
	looking.Go(func() { sweeps = w.selector.sweeps(ctx, pool) })
	nodes, earlierNodes, err := pool.CurrentWork(ctx, w.selector.filter)
	looking.Wait()
	current, earlier := currentWork(nodes, earlierNodes, sweeps, w.selector.filter.Since)
	leftOut = tallyOf(earlier.nodes)
	if leftOut.Nodes > 0 {
		w.console.Say("left out %s, of which %d failed; --since counts earlier ones", render.Count(leftOut.Nodes, "earlier node"), leftOut.Failed)
	}
	for _, sweep := range current.sweeps {
		jobs = append(jobs, sweep.ID)
	}
	for _, sweep := range earlier.sweeps {
		leftOut.Sweeps++
		if sweep.Counts[sshpool.JobFailed]+sweep.Counts[sshpool.JobCancelled] > 0 {
			leftOut.FailedSweeps++
		}
	}
	if leftOut.Sweeps > 0 {
		w.console.Say("left out %s, of which %d failed; --since counts earlier ones", render.Count(leftOut.Sweeps, "earlier sweep"), leftOut.FailedSweeps)
	}
	// Most likely the name is misspelt or the time is wrong, which must not pass for a sweep that went well.
	switch {
	case len(current.nodes)+len(jobs) > 0 || err != nil:
	case !w.selector.filter.Since.IsZero():
		err = fmt.Errorf("no node of owner %s matches that is live or has ended since then", pool.Owner())
	case w.selector.narrows():
		err = fmt.Errorf("no node of owner %s matches, live or ended", pool.Owner())
	}
	for _, node := range current.nodes {
		ids = append(ids, node.ID)
	}
	return ids, jobs, leftOut, err
}

var errTimeout = errors.New("the timeout came first")

// await returns the nodes once they have ended or, at the timeout, as they then are.
func (w *waiter) await(ctx context.Context, pool *sshpool.Pool, ids []elastic.NodeID) ([]elastic.Node, error) {
	if w.timeout == 0 {
		return pool.Wait(ctx, ids...)
	}
	limited, cancel := context.WithTimeout(ctx, w.timeout)
	defer cancel()
	ended, err := pool.Wait(limited, ids...)
	if err == nil || limited.Err() == nil {
		return ended, err
	}
	return lookAgain(ctx, pool, ids, ended)
}

// lookAgain asks about the nodes that were not seen to end. A short timeout may have passed
// before their hosts were even reached, so they may have ended all the same.
func lookAgain(ctx context.Context, pool *sshpool.Pool, ids []elastic.NodeID, ended []elastic.Node) ([]elastic.Node, error) {
	filter := sshpool.Filter{Ended: true}
	for _, id := range ids {
		filter.Hosts = append(filter.Hosts, hostOf(id))
	}
	listed, err := pool.Nodes(ctx, filter)
	known := map[elastic.NodeID]elastic.Node{}
	for _, node := range slices.Concat(listed, ended) {
		known[node.ID] = node
	}
	var nodes []elastic.Node
	live := 0
	for _, id := range ids {
		node, found := known[id]
		if !found && !slices.Contains(silentHosts(err), hostOf(id)) {
			err = errors.Join(err, fmt.Errorf("%s: %w", id, sshpool.ErrNoNode))
			continue
		}
		if !found {
			node = elastic.Node{ID: id, Host: hostOf(id), State: elastic.Unknown}
		}
		if node.State != elastic.Exited {
			live++
		}
		nodes = append(nodes, node)
	}
	if live > 0 {
		err = errors.Join(err, fmt.Errorf("%w: %d of %s had not ended", errTimeout, live, render.Count(len(nodes), "node")))
	}
	return nodes, err
}

func hostOf(id elastic.NodeID) string {
	host, _, _ := strings.Cut(string(id), ":")
	return host
}

// silentHosts lists, once each, the hosts that the errors name as not having answered.
func silentHosts(errs ...error) []string {
	hosts := []string{}
	for _, err := range errs {
		if partial, ok := errors.AsType[*elastic.PartialError](err); ok {
			hosts = append(hosts, partial.Hosts...)
		}
	}
	slices.Sort(hosts)
	return slices.Compact(hosts)
}

func (w *waiter) show(result waitResult) error {
	if w.asJSON {
		return render.JSON(w.Stdout, result, true)
	}
	return w.print(render.Endings(result.Nodes, w.style()) + w.jobEndings(result))
}
