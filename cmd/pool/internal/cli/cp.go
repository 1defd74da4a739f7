package cli

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/pool/pool/elastic"
	"github.com/pool/pool/sshpool"
)

func (a *app) cpCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "cp ID:PATH DEST",
		Short: "Copy files from a node, a job or a sweep",
		Long: `Copy a file or folder from a node's host, as cp -r would, also after the node
ended. A relative PATH starts where the worker did; . is its whole work folder,
and results/. is the contents of results. From a sweep, each job's copy goes
into DEST/INDEX/.

It resumes after a lost connection, and says what it replaced. If some files
cannot be copied, it copies the rest, names them, and exits with 1.`,
		Example: `pool cp gpu01:41872:model.pt .
pool cp gpu01:41872:. results
pool cp s4k2m7xq3a:score.json scores`,
		Args: expect(2, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.copy(cmd.Context(), args[0], args[1])
		},
	}
}

func (a *app) copy(ctx context.Context, source, dest string) error {
	parts := strings.SplitN(source, ":", 3)
	ofJobs := len(parts) > 1 && sshpool.JobID(parts[0]).Valid()
	if len(parts) < 3 && !ofJobs {
		return usagef("%q is not ID:PATH, as in gpu01:41872:model.pt or s4k2m7xq3a:score.json; to send files to a node, start it with --file", source)
	}
	config, err := a.loadConfig()
	if err != nil {
		return err
	}
	return a.withPoolOf(ctx, config, func(ctx context.Context, pool *sshpool.Pool) error {
		// A host's name may have the form of a sweep's id.
		if len(parts) == 3 && (!ofJobs || slices.Contains(namesOf(config.Hosts), parts[0])) {
			return pool.Copy(ctx, elastic.NodeID(parts[0]+":"+parts[1]), cmp.Or(parts[2], "."), dest)
		}
		return pool.CopyJobs(ctx, sshpool.JobID(parts[0]), cmp.Or(strings.Join(parts[1:], ":"), "."), dest)
	})
}
