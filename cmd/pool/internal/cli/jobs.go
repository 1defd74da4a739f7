package cli

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/pool/pool/cmd/pool/internal/render"
	"github.com/pool/pool/elastic"
	"github.com/pool/pool/sshpool"
)

// sweepList is the JSON of a list of sweeps.
type sweepList struct {
	Sweeps      []sshpool.Sweep `json:"sweeps"`
	Unreachable []string        `json:"unreachable"`
}

func (a *app) jobsCommand() *cobra.Command {
	var asJSON, failed bool
	cmd := &cobra.Command{
		Use:   "jobs [ID...]",
		Short: "List the sweeps, or the jobs of one",
		Long: `List everyone's sweeps, with their progress and a guess at the time left. With
the id of one of your own, list its jobs, and why each waits or failed.
Here --owner lists only that owner's sweeps.`,
		Example: `pool jobs
pool jobs s4k2m7xq3a --failed
pool jobs s4k2m7xq3a/17 --json`,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.withPool(cmd.Context(), func(ctx context.Context, pool *sshpool.Pool) error {
				if len(args) == 0 {
					return a.listSweeps(ctx, pool, failed, asJSON)
				}
				return a.listJobs(ctx, pool, jobIDs(args), failed, asJSON)
			})
		},
	}
	cmd.Flags().BoolVar(&failed, "failed", false, "only the jobs that failed or were cancelled, or the sweeps that have some")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func (a *app) listSweeps(ctx context.Context, pool *sshpool.Pool, failed, asJSON bool) error {
	all, err := pool.Sweeps(ctx)
	if _, partial := errors.AsType[*elastic.PartialError](err); partial {
		defer a.console.Say("%v", err)
	} else if err != nil {
		return err
	}
	list := sweepList{Sweeps: []sshpool.Sweep{}, Unreachable: silentHosts(err)}
	for _, sweep := range all {
		if (a.owner == "" || sweep.Owner == a.owner) && (!failed || sweep.Counts[sshpool.JobFailed]+sweep.Counts[sshpool.JobCancelled] > 0) {
			list.Sweeps = append(list.Sweeps, sweep)
		}
	}
	defer a.sayWhichNeedBalancing(list.Sweeps)
	switch {
	case asJSON:
		return render.JSON(a.Stdout, list, true)
	case len(list.Sweeps) > 0:
		return a.print(render.Sweeps(list.Sweeps, time.Now(), a.style()))
	case err == nil:
		a.console.Say("no sweeps")
	}
	return nil
}

func (a *app) listJobs(ctx context.Context, pool *sshpool.Pool, ids []sshpool.JobID, failed, asJSON bool) error {
	list, err := pool.Jobs(ctx, ids...)
	if err != nil {
		return err
	}
	if len(list.Unreachable) > 0 {
		defer a.console.Say("no answer from %s", strings.Join(list.Unreachable, ", "))
	}
	defer a.sayWhichNeedBalancing(list.Sweeps)
	if failed {
		list.Jobs = failedJobs(list.Jobs)
	}
	if asJSON {
		return render.JSON(a.Stdout, list, true)
	}
	// Only a person gets the sweep's line too: a script wants a line for each job.
	text, style := "", a.style()
	if style.Width > 0 {
		text = render.Sweeps(list.Sweeps, time.Now(), style) + "\n"
	} else {
		for _, sweep := range list.Sweeps {
			for _, barred := range sweep.Barred {
				a.console.Say("%s", barred)
			}
		}
	}
	if len(list.Jobs) == 0 {
		defer a.console.Say("no job has failed")
		return a.print(text)
	}
	return a.print(text + render.Jobs(list.Jobs, style))
}

func failedJobs(jobs []sshpool.Job) []sshpool.Job {
	failed := []sshpool.Job{}
	for _, job := range jobs {
		if slices.Contains([]sshpool.JobState{sshpool.JobFailed, sshpool.JobCancelled}, job.State) {
			failed = append(failed, job)
		}
	}
	return failed
}

func (a *app) sayWhichNeedBalancing(sweeps []sshpool.Sweep) {
	var ids []string
	for _, sweep := range sweeps {
		if sweep.NeedsBalancing {
			ids = append(ids, string(sweep.ID))
		}
	}
	switch len(ids) {
	case 0:
	case 1:
		a.console.Say("some jobs of %s go on only while they are balanced: keep pool wait %[1]s or pool balance running", ids[0])
	default:
		a.console.Say("some jobs of %d sweeps go on only while they are balanced: keep pool balance running", len(ids))
	}
}
