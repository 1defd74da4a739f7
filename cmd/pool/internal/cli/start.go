package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/pool/pool/sshpool"
)

func (a *app) startCommand() *cobra.Command {
	var options sshpool.StartOptions
	cmd := &cobra.Command{
		Use:   "start [WORKER] [-n N] [-- CMD...]",
		Short: "Start nodes, and leave them running",
		Long: `Start nodes, all or none, and print their ids once they are ready. They run
until they end or are stopped, with or without this machine.

WORKER is one from the config; flags and CMD win over its keys.`,
		Example: `pool start --gpu 1 --memory 32G --file . -- python train.py
pool start dask -n 8 --master head:8786
pool start --name sweep -n 40 --gpu 1 --queue -- ./trial.sh`,
	}
	addStartFlags(cmd, &options)
	cmd.Flags().BoolVar(&options.Queue, "queue", false, "leave what does not fit queued on a host, to start when there is room")
	flags := a.addWorkerFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		config, err := a.loadConfig()
		if err != nil {
			return err
		}
		worker, err := flags.workerOf(cmd, args, config.Workers)
		if err != nil {
			return err
		}
		if err := refuseTunnel(worker); err != nil {
			return err
		}
		flags.detach(&worker)
		return a.withPoolOf(cmd.Context(), config, func(ctx context.Context, pool *sshpool.Pool) error {
			nodes, err := pool.Start(ctx, worker, options)
			a.console.EndProgress()
			return errors.Join(err, a.printIDs(nodes))
		})
	}
	return cmd
}
