package cli

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"slices"
	"sync/atomic"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/pool/pool/cmd/pool/internal/api"
	"github.com/pool/pool/sshpool"
)

func (a *app) apiCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "api",
		Short: "Serve the library to a program in another language",
		Long: `Serve the library as JSON-RPC 2.0 on stdin and stdout, a message a line. Calls
run side by side. At the end of stdin it stops the nodes that it has started,
unless their lease is none, and exits. docs/api.md lists the methods.`,
		Example:           `echo '{"jsonrpc": "2.0", "id": 1, "method": "status"}' | pool api`,
		Args:              expect(0, 0),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              func(cmd *cobra.Command, _ []string) error { return a.serveAPI(cmd.Context()) },
	}
}

func (a *app) serveAPI(ctx context.Context) error {
	defer surviveBrokenPipe()()
	ctx, stop := a.untilSignalled(ctx)
	defer stop()
	server := api.New(a.Stdout, a.logLevel())
	a.log = server.Logger()
	config, err := a.loadConfig()
	if err != nil {
		return errors.Join(err, server.Refuse(ctx, asConfigError(err)))
	}
	pool, err := a.newPool(config)
	if err != nil {
		return errors.Join(err, server.Refuse(ctx, err))
	}
	defer pool.Close()
	var current atomic.Pointer[sshpool.Config]
	current.Store(&config)
	defer a.followConfig(ctx, pool, config, func(edited sshpool.Config) { current.Store(&edited) }).stop()
	return server.Serve(ctx, a.Stdin, api.Options{
		Pool:    pool,
		Config:  func() sshpool.Config { return *current.Load() },
		Version: a.version(),
		PinJobs: len(a.hostLists) > 0,
	})
}

// untilSignalled leaves Ctrl-C to the client, if that is a program: both get the signal, and it may only want one call cancelled.
func (a *app) untilSignalled(ctx context.Context) (context.Context, context.CancelFunc) {
	if _, typed := terminalOf(a.Stdin); typed {
		return signal.NotifyContext(ctx, endingSignals()...)
	}
	ignored := make(chan os.Signal, 1)
	signal.Notify(ignored, syscall.SIGINT)
	others := slices.DeleteFunc(endingSignals(), func(sig os.Signal) bool { return sig == syscall.SIGINT })
	ctx, stop := signal.NotifyContext(ctx, others...)
	return ctx, func() {
		stop()
		signal.Stop(ignored)
	}
}

// asConfigError gives a missing file and a wrong flag the kind that a wrong file has.
func asConfigError(err error) error {
	if errors.As(err, new(*sshpool.ConfigError)) {
		return err
	}
	return &sshpool.ConfigError{Problems: []string{err.Error()}}
}
