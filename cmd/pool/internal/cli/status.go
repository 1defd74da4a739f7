package cli

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/pool/pool/cmd/pool/internal/render"
	"github.com/pool/pool/internal/parse"
	"github.com/pool/pool/sshpool"
)

func (a *app) statusCommand() *cobra.Command {
	var asJSON, watch bool
	interval := 2 * time.Second
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show the hosts, and what is free on them",
		Long: `Show each host: its state, the CPUs, memory and GPUs that nodes have claimed,
and its real load, memory and disk. Below it are its marks, who holds its GPUs,
and what waits there. A host that is down is no error.`,
		Example: `pool status
pool status --watch
pool -H 'gpu[01-04]' status --json`,
		Args:              expect(0, 0),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			config, err := a.loadConfig()
			if err != nil {
				return err
			}
			return a.withPoolOf(cmd.Context(), config, func(ctx context.Context, pool *sshpool.Pool) error {
				var following *follower
				if watch {
					following = a.followConfig(ctx, pool, config, nil)
					defer following.stop()
				}
				status, err := pool.Status(ctx)
				switch {
				case err != nil:
					return err
				case watch:
					return untilInterrupted(ctx, a.watchStatus(ctx, following, status, interval, asJSON))
				case asJSON:
					return render.JSON(a.Stdout, status, true)
				}
				return a.print(render.Status(status, a.style()))
			})
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON; with --watch, one line each time")
	cmd.Flags().BoolVarP(&watch, "watch", "w", false, "redraw until Ctrl-C")
	cmd.Flags().Func("interval", "with --watch, ask again after this `DURATION` (default 2s)", parse.Into(&interval, parse.Timeout))
	return cmd
}

// watchStatus begins with a status in hand, so that any prompt came before the screen is taken.
func (a *app) watchStatus(ctx context.Context, following *follower, status sshpool.Status, interval time.Duration, asJSON bool) error {
	asked := time.Now()
	show := func() error { return a.print(render.Status(status, a.style()) + "\n") }
	resized := make(chan os.Signal, 1)
	switch {
	case asJSON:
		show = func() error { return render.JSON(a.Stdout, status, false) }
	case a.style().Terminal:
		signal.Notify(resized, syscall.SIGWINCH)
		defer signal.Stop(resized)
		fmt.Fprint(a.Stdout, render.EnterScreen)
		defer fmt.Fprint(a.Stdout, render.LeaveScreen)
		show = func() error {
			caption := fmt.Sprintf("%s, every %s; Ctrl-C ends", asked.Format(time.TimeOnly), interval)
			if following.ignoring.Load() {
				// Each frame wipes out the notice.
				caption = "the config is bad, so this is by the last good one; " + caption
			}
			return a.print(render.StatusFrame(status, caption, a.style()))
		}
	}

	next := time.NewTimer(interval)
	defer next.Stop()
	for {
		err := show()
		if err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-resized:
		case <-next.C:
			if status, err = following.pool.Status(ctx); err != nil {
				return err
			}
			asked = time.Now()
			next.Reset(interval)
		}
	}
}
