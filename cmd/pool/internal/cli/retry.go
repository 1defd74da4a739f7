package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/pool/pool/cmd/pool/internal/render"
	"github.com/pool/pool/sshpool"
)

func (a *app) retryCommand() *cobra.Command {
	var options sshpool.RetryOptions
	cmd := &cobra.Command{
		Use:   "retry ID...",
		Short: "Run failed and cancelled jobs again",
		Long: `Make the failed and cancelled jobs of a sweep, or one job, wait again. They run
the files that were submitted; their secrets are read again.`,
		Example: `pool retry s4k2m7xq3a
pool retry --force s4k2m7xq3a     # gpu03 is not coming back`,
		Args:              expect(1, unlimited),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.withPool(cmd.Context(), func(ctx context.Context, pool *sshpool.Pool) error {
				retried, err := pool.Retry(ctx, options, jobIDs(args)...)
				a.console.EndProgress()
				switch {
				case retried > 0:
					a.console.Say("%s will run again", render.Count(retried, "job"))
				case err == nil:
					a.console.Say("no job has failed or was cancelled")
				}
				return err
			})
		},
	}
	cmd.Flags().BoolVar(&options.Force, "force", false, "give up on the jobs of hosts that do not answer, and run those again too; they may run twice")
	return cmd
}
