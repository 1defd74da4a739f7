package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/pool/pool/elastic"
	"github.com/pool/pool/internal/parse"
	"github.com/pool/pool/sshpool"
)

func (a *app) logsCommand() *cobra.Command {
	options := sshpool.LogOptions{Stdout: a.Stdout, Stderr: a.Stderr}
	cmd := &cobra.Command{
		Use:   "logs [-f] ID",
		Short: "Print a node's output",
		Long: `Print what a node wrote, also after it ended: its stdout to stdout, and its
stderr to stderr. Ctrl-C leaves the node running.`,
		Example: `pool logs gpu01:41872
pool logs --tail 20 -f gpu01:41872
pool logs -f "$(pool start -- python train.py)"`,
		Args:              expect(1, 1),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.withPool(cmd.Context(), func(ctx context.Context, pool *sshpool.Pool) error {
				err := pool.Logs(ctx, elastic.NodeID(args[0]), options)
				if options.Follow {
					return untilInterrupted(ctx, err)
				}
				return err
			})
		},
	}
	cmd.Flags().BoolVarP(&options.Follow, "follow", "f", false, "go on until the node ends")
	cmd.Flags().Func("tail", "begin with the last `N` lines", func(text string) error {
		lines, err := parse.Count(text)
		options.Tail = &lines
		return err
	})
	return cmd
}
