package cli

import (
	"cmp"
	"context"
	"io"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/pool/pool/cmd/pool/internal/render"
	"github.com/pool/pool/elastic"
	"github.com/pool/pool/internal/parse"
	"github.com/pool/pool/sshpool"
)

func (a *app) logsCommand() *cobra.Command {
	options := sshpool.LogOptions{Stdout: a.Stdout, Stderr: a.Stderr}
	cmd := &cobra.Command{
		Use:   "logs [-f] ID",
		Short: "Print the output of a node or a job",
		Long: `Print what a node wrote, also after it ended: its stdout to stdout, and its
stderr to stderr. Ctrl-C leaves the node running.

For a job it prints the last attempt. For a sweep it prints one job after
another, each line after [INDEX].`,
		Example: `pool logs gpu01:41872
pool logs --tail 20 -f gpu01:41872
pool logs s4k2m7xq3a/17
pool logs -f "$(pool start -- python train.py)"`,
		Args:              expect(1, 1),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.withPool(cmd.Context(), func(ctx context.Context, pool *sshpool.Pool) error {
				err := printLogs(ctx, pool, args[0], options)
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

func printLogs(ctx context.Context, pool *sshpool.Pool, id string, options sshpool.LogOptions) error {
	if !meantAsJob(id) {
		return pool.Logs(ctx, elastic.NodeID(id), options)
	}
	prefixer := &render.Prefixer{}
	var flushErr error
	output := func(job sshpool.JobID, rank, nodes int) (stdout, stderr io.Writer) {
		var names []string
		if _, index, _ := strings.Cut(string(job), "/"); !strings.Contains(id, "/") {
			names = append(names, index)
		}
		if nodes > 1 {
			names = append(names, "rank "+strconv.Itoa(rank))
		}
		if len(names) == 0 {
			return options.Stdout, options.Stderr
		}
		if rank == 0 {
			flushErr, prefixer = cmp.Or(flushErr, prefixer.Flush()), &render.Prefixer{}
		}
		name := strings.Join(names, " ")
		return prefixer.Writer(options.Stdout, name), prefixer.Writer(options.Stderr, name)
	}
	err := pool.JobLogs(ctx, sshpool.JobID(id), sshpool.JobLogOptions{LogOptions: options, Output: output})
	return cmp.Or(err, flushErr, prefixer.Flush())
}
