package cli

import (
	"context"
	"fmt"
	"net"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/pool/pool/elastic"
	"github.com/pool/pool/internal/parse"
	"github.com/pool/pool/sshpool"
)

// portMapping leads a local port to one on a node's host. A local 0 is any free port, and
// a remote 0 is the node's own.
type portMapping struct{ local, remote int }

// parsePortMapping reads [LOCAL:]PORT, where either may be auto.
func parsePortMapping(text string) (m portMapping, err error) {
	local, remote, both := strings.Cut(text, ":")
	if !both {
		remote = local
	}
	port := parse.OrWord("auto", 0, parse.Port)
	if m.remote, err = port(remote); err == nil && local != "0" {
		m.local, err = port(local)
	}
	return m, err
}

// listen binds to loopback alone: whoever can connect reaches the node as this user.
func (m portMapping) listen(ctx context.Context) (net.Listener, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", net.JoinHostPort("127.0.0.1", strconv.Itoa(m.local)))
	if err != nil {
		return nil, fmt.Errorf("%w; choose another local port with LOCAL:PORT, or any with auto:PORT", err)
	}
	return listener, nil
}

func (m portMapping) describe(id elastic.NodeID) string {
	if m.remote == 0 {
		return "the port of " + string(id)
	}
	return fmt.Sprintf("port %d of %s", m.remote, id)
}

func (a *app) forwardCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "forward ID [[LOCAL:]PORT]",
		Short: "Reach a node's port from this machine",
		Long: `Listen on loopback, print the address, and lead each connection to a port on the
node's host, until Ctrl-C or the node's end.

LOCAL is PORT unless given. As PORT, auto is the node's own $POOL_PORT; as
LOCAL, it is any free port. Both are auto if neither is given.`,
		Example: `pool forward gpu01:41872 6006
pool forward gpu01:41872 8888:auto`,
		Args:              expect(1, 2),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			var mapping portMapping
			if len(args) == 2 {
				if mapping, err = parsePortMapping(args[1]); err != nil {
					return usageError{err}
				}
			}
			return a.withPool(cmd.Context(), func(ctx context.Context, pool *sshpool.Pool) error {
				listener, err := mapping.listen(ctx)
				if err != nil {
					return err
				}
				defer listener.Close()
				if err := a.print(listener.Addr().String() + "\n"); err != nil {
					return err
				}
				return untilInterrupted(ctx, pool.Forward(ctx, listener, elastic.NodeID(args[0]), mapping.remote))
			})
		},
	}
}
