package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/pool/pool/deploy"
	"github.com/pool/pool/internal/parse"
	"github.com/pool/pool/sshpool"
)

func (a *app) scaleCommand() *cobra.Command {
	var (
		target sshpool.Target
		keep   bool
	)
	cmd := &cobra.Command{
		Use:   "scale WORKER N|--total-cpu N|--total-gpu N [-- CMD...]",
		Short: "Bring a worker's nodes to a number",
		Long: `Start or stop nodes of a worker until there are exactly N, and print the ids of
the group. New nodes take the lowest free ordinals; the highest go first.

With a command after --, WORKER is a name of your choice.`,
		Example: `pool scale dask 12
pool scale dask --total-cpu 200 --cpu 4-32 --keep
pool scale render 4 --gpu 1 -- ./render-worker`,
	}
	cmd.Flags().Func("total-cpu", "hold `N` CPUs in all, in place of a number of nodes", parse.Into(&target.CPU, parse.Count))
	cmd.Flags().Func("total-gpu", "hold `N` GPUs in all, in place of a number of nodes", parse.Into(&target.GPU, parse.Count))
	cmd.Flags().BoolVar(&keep, "keep", false, "stay, and replace nodes that end; Ctrl-C leaves them running")
	cmd.Flags().BoolVar(&target.Force, "force", false, "grow even though a host that may hold nodes does not answer")
	flags := a.addWorkerFlags(cmd)
	cmd.Args = func(cmd *cobra.Command, args []string) (err error) {
		own, _ := splitAtDash(cmd, args)
		count := 2
		for _, total := range []string{"total-cpu", "total-gpu"} {
			if cmd.Flags().Changed(total) {
				count--
			}
		}
		if count == 0 || len(own) != count {
			return usagef("give a worker and one target: a number of nodes, --total-cpu or --total-gpu")
		}
		if count == 2 {
			target.Nodes, err = parse.Count(own[1])
		}
		return err
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		config, err := a.loadConfig()
		if err != nil {
			return err
		}
		own, command := splitAtDash(cmd, args)
		find := func(config sshpool.Config) (deploy.Worker, error) {
			worker, err := flags.groupWorker(own[0], command, config.Workers)
			flags.detach(&worker)
			return worker, err
		}
		worker, err := find(config)
		if err == nil && !keep {
			err = refuseTunnel(worker)
		}
		if err != nil {
			return err
		}
		return a.withPoolOf(cmd.Context(), config, func(ctx context.Context, pool *sshpool.Pool) error {
			if keep {
				defer a.followConfig(ctx, pool, config, a.warnOfWorkerEdits(ctx, worker, find)).stop()
				return untilInterrupted(ctx, pool.Keep(ctx, worker, target))
			}
			nodes, err := pool.Scale(ctx, worker, target)
			a.console.EndProgress()
			return errors.Join(err, a.printIDs(nodes))
		})
	}
	return cmd
}

// groupWorker lets the name be a new one when the command line says what to run.
func (f *workerFlags) groupWorker(name string, command []string, workers map[string]deploy.Worker) (deploy.Worker, error) {
	base, err := findWorker(workers, name)
	if err != nil {
		if name == "" || len(command) == 0 && !f.set.Changed("command") && !f.set.Changed("program") {
			return base, usagef("%w\ngive its command after --; or, to end its nodes: pool stop --worker %s", err, name)
		}
		base.Name = name
	}
	return f.apply(base, command, workers)
}
