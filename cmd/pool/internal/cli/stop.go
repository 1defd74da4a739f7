package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/pool/pool/internal/parse"
	"github.com/pool/pool/sshpool"
)

func (a *app) stopCommand() *cobra.Command {
	var options sshpool.StopOptions
	cmd := &cobra.Command{
		Use:   "stop ID... | --all | --worker NAME | --tag K=V | --host HOSTS",
		Short: "Stop nodes, and all of their processes",
		Long: `Stop nodes, and return once every process of theirs is gone.

Selectors pick among your own nodes, and the ids of those stopped are printed.
If a host does not answer, the others are stopped and the exit code is 1.`,
		Example: `pool stop gpu01:41872
pool stop --worker dask --grace 1m
pool stop --all`,
	}
	selector := a.addSelector(cmd)
	cmd.Flags().Func("grace", "allow this `DURATION` between TERM and KILL (default: each node's own)", parse.Into(&options.Grace, parse.Grace))
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return a.withPool(cmd.Context(), func(ctx context.Context, pool *sshpool.Pool) error {
			if len(args) > 0 {
				return pool.Stop(ctx, options, nodeIDs(args)...)
			}
			nodes, err := pool.StopAll(ctx, options, selector.filter)
			if len(nodes) == 0 && err == nil {
				a.console.Say("no nodes to stop for owner %s", pool.Owner())
			}
			return errors.Join(err, a.printIDs(nodes))
		})
	}
	return cmd
}
