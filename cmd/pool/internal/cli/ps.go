package cli

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/pool/pool/cmd/pool/internal/render"
	"github.com/pool/pool/elastic"
	"github.com/pool/pool/sshpool"
)

// nodeList is the JSON of a list of nodes.
type nodeList struct {
	Nodes       []elastic.Node `json:"nodes"`
	Unreachable []string       `json:"unreachable"`
}

func (a *app) psCommand() *cobra.Command {
	var asJSON bool
	filter := sshpool.Filter{Usage: true}
	cmd := &cobra.Command{
		Use:   "ps",
		Short: "List the nodes",
		Long: `List everyone's live nodes. CPU and MEMORY read "really used/claimed".
TIME is time running, without the wait in a queue. NOTE tells of GPUs that have
long been idle. On a terminal, the queued nodes of one start share a line.
Here --owner lists only that owner's nodes. A job is listed only while it runs;
pool jobs tells how it ended.`,
		Example: `pool ps
pool ps --all --worker sweep     # and why each one ended
pool ps --failed --mine
pool ps --mine --tag project=vision --json`,
		Args:              expect(0, 0),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			filter.Owner = a.owner
			return a.withPool(cmd.Context(), func(ctx context.Context, pool *sshpool.Pool) error {
				if (filter.Ended || filter.Failed) && !asJSON {
					defer a.pointToJobs(ctx, pool, filter)()
				}
				nodes, err := pool.Nodes(ctx, filter)
				// A host keeps an attempt among its nodes for only some seconds after its end, so a list would have a chance few.
				nodes = slices.DeleteFunc(nodes, func(n elastic.Node) bool { return n.Job != "" && n.State == elastic.Exited })
				list := nodeList{Nodes: render.OrEmpty(nodes), Unreachable: []string{}}
				if partial, ok := errors.AsType[*elastic.PartialError](err); ok && ctx.Err() == nil {
					list.Unreachable = partial.Hosts
					defer a.console.Say("%v", err)
				} else if err != nil {
					return err
				}
				switch {
				case asJSON:
					return render.JSON(a.Stdout, list, true)
				case len(nodes) > 0:
					return a.print(render.Nodes(nodes, time.Now(), a.style()))
				case err == nil:
					a.console.Say("no nodes")
				}
				return nil
			})
		},
	}
	cmd.Flags().BoolVarP(&filter.Ended, "all", "a", false, "those that ended too, but for jobs")
	cmd.Flags().BoolVar(&filter.Failed, "failed", false, "only those that ended and failed")
	cmd.Flags().BoolVar(&filter.Mine, "mine", false, "your own nodes")
	a.addFilterFlags(cmd, &filter)
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

// pointToJobs looks for sweeps beside the look for nodes, so that a silent host is waited for once.
// Its result says where ended jobs are listed, if there are any that the filter would have passed.
func (a *app) pointToJobs(ctx context.Context, pool *sshpool.Pool, filter sshpool.Filter) (say func()) {
	var sweeps []sshpool.Sweep
	var looking sync.WaitGroup
	looking.Go(func() { sweeps = (&selector{filter: filter}).sweeps(ctx, pool) })
	return func() {
		looking.Wait()
		if slices.ContainsFunc(sweeps, hasEndedJobs) {
			a.console.Say("jobs that have ended are not listed here; see pool jobs")
		}
	}
}

func hasEndedJobs(sweep sshpool.Sweep) bool {
	return sweep.Counts[sshpool.JobDone]+sweep.Counts[sshpool.JobFailed]+sweep.Counts[sshpool.JobCancelled] > 0
}
