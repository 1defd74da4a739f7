package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/pool/pool/cmd/pool/internal/render"
	"github.com/pool/pool/elastic"
	"github.com/pool/pool/sshpool"
)

func (a *app) waitCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "wait ID... | --all | --worker NAME | --tag K=V | --host HOSTS",
		Short: "Wait for nodes to end",
		Long: `Wait for nodes to end, and print how each did. The exit code is 1 if any failed.

Selectors pick among your own nodes: those of the starts that are still going,
or else of the latest start, and any that ended after those began. So a node
that failed early counts, and one from last week does not.`,
		Example: `pool wait gpu01:41872 gpu02:9310
pool wait --worker sweep && echo all done`,
	}
	selector := a.addSelector(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return a.withPool(cmd.Context(), func(ctx context.Context, pool *sshpool.Pool) (err error) {
			var nodes []elastic.Node
			if len(args) > 0 {
				nodes, err = pool.Wait(ctx, nodeIDs(args)...)
			} else {
				nodes, err = waitForSweep(ctx, pool, selector)
			}
			if ctx.Err() != nil {
				return ctx.Err()
			}
			return errors.Join(err, a.print(render.Endings(nodes, a.style())), failures(nodes))
		})
	}
	return cmd
}

func waitForSweep(ctx context.Context, pool *sshpool.Pool, s *selector) ([]elastic.Node, error) {
	nodes, err := pool.WaitAll(ctx, s.filter)
	if len(nodes) == 0 && err == nil && s.narrows() {
		// Most likely a misspelt name, which must not pass for a sweep that went well.
		err = fmt.Errorf("no node of owner %s matches, live or ended", pool.Owner())
	}
	return nodes, err
}

// succeeded does not take the word of a worker that was cut short and exited 0 on its way out,
// unless that was because the user stopped it.
func succeeded(n elastic.Node) bool {
	return n.ExitCode != nil && *n.ExitCode == 0 && (n.Cause == "exit" || n.Cause == "stop")
}

func failures(nodes []elastic.Node) error {
	failed := len(slices.DeleteFunc(slices.Clone(nodes), succeeded))
	if failed == 0 {
		return nil
	}
	return fmt.Errorf("%d of %s failed", failed, render.Count(len(nodes), "node"))
}
