package cli

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/pool/pool/cmd/pool/internal/web"
	"github.com/pool/pool/internal/parse"
	"github.com/pool/pool/sshpool"
)

// parseListenAddress reads [ADDRESS:]PORT. A port alone is on loopback, and auto is any free one.
func parseListenAddress(text string) (string, error) {
	if !strings.Contains(text, ":") {
		text = "127.0.0.1:" + text
	}
	host, port, err := net.SplitHostPort(text)
	switch {
	case err != nil:
		return "", errors.New("write PORT or ADDRESS:PORT, as in 0.0.0.0:7665 or [::1]:7665")
	case parse.Is(port, "auto") || port == "0":
		return net.JoinHostPort(host, "0"), nil
	}
	number, err := parse.Port(port)
	return net.JoinHostPort(host, strconv.Itoa(number)), err
}

func (a *app) serveCommand() *cobra.Command {
	address := "127.0.0.1:7665"
	server := web.Server{Interval: 5 * time.Second}
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Serve a live page of the hosts, and metrics",
		Long: `Serve a read-only page of what is free, who holds what and what waits, with
/api/status and Prometheus /metrics, until Ctrl-C. It prints its URL.

There is no login: whoever can connect sees all of it. Commands and work folders
are left out.`,
		Example: `pool serve
pool serve --listen 0.0.0.0:7665 --allow-host pool.lab.example`,
		Args:              expect(0, 0),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.withFollowingPool(cmd.Context(), func(ctx context.Context, pool *sshpool.Pool) error {
				server.Pool, server.Logger = pool, a.logger()
				return untilInterrupted(ctx, a.serve(ctx, server, address))
			})
		},
	}
	flags := cmd.Flags()
	flags.Func("listen", "listen on this `[ADDRESS:]PORT` (default "+address+")", parse.Into(&address, parseListenAddress))
	flags.StringArrayVar(&server.Names, "allow-host", nil, "also answer to this DNS `NAME`")
	flags.Func("interval", "ask the hosts once in each `DURATION` (default 5s)", parse.Into(&server.Interval, parse.Timeout))
	return cmd
}

func (a *app) serve(ctx context.Context, server web.Server, address string) error {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return fmt.Errorf("%w; choose another with --listen, or any free port with --listen auto", err)
	}
	defer listener.Close()
	if name, _, _ := net.SplitHostPort(address); name != "" {
		server.Names = append(server.Names, name)
	}
	bound := *listener.Addr().(*net.TCPAddr)
	if !bound.IP.IsLoopback() {
		a.console.Say("anyone who can reach %s sees the hosts and who holds what", &bound)
		if name, err := os.Hostname(); err == nil {
			server.Names = append(server.Names, name)
		}
	}
	if bound.IP.IsUnspecified() {
		bound.IP = net.IPv4(127, 0, 0, 1) // Browsers refuse to visit 0.0.0.0.
	}
	if err := a.print("http://" + bound.String() + "/\n"); err != nil {
		return err
	}
	return server.Serve(ctx, listener)
}
