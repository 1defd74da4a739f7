package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/pool/pool/sshpool"
)

func (a *app) balanceCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "balance",
		Short: "Keep every host fed until no job is left",
		Long: `Move your account's waiting jobs to where there is room, release those that wait
for jobs on other hosts, and start and end gangs, until no job is left. Any
number may run at once, and Ctrl-C harms no job. With none, jobs run where
they are.`,
		Example:           `pool balance`,
		Args:              expect(0, 0),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.withFollowingPool(cmd.Context(), func(ctx context.Context, pool *sshpool.Pool) error {
				err := pool.Balance(ctx, a.sweepProgress())
				if err == nil {
					a.console.Say("no job is left")
				}
				return err
			})
		},
	}
}
