package cli

import (
	"cmp"
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/pool/pool/elastic"
	"github.com/pool/pool/sshpool"
)

func (a *app) cpCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "cp ID:PATH DEST",
		Short: "Copy files from a node",
		Long: `Copy a file or folder from a node's host, as cp -r would, also after the node
ended. A relative PATH starts where the worker did; . is its whole work folder,
and results/. is the contents of results.

It resumes after a lost connection, and says what it replaced. If some files
cannot be copied, it copies the rest, names them, and exits with 1.`,
		Example: `pool cp gpu01:41872:model.pt .
pool cp gpu01:41872:. results`,
		Args: expect(2, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			parts := strings.SplitN(args[0], ":", 3)
			if len(parts) < 3 {
				return usagef("%q is not ID:PATH, as in gpu01:41872:model.pt; to send files to a node, start it with --file", args[0])
			}
			id, path := elastic.NodeID(parts[0]+":"+parts[1]), cmp.Or(parts[2], ".")
			return a.withPool(cmd.Context(), func(ctx context.Context, pool *sshpool.Pool) error {
				return pool.Copy(ctx, id, path, args[1])
			})
		},
	}
}
