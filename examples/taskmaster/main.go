// Taskmaster runs each line of its input as a shell command, on a pool of workers that grows
// and shrinks with the backlog, and prints one line of JSON for each.
//
//	seq 100 | sed 's/^/factor /' | taskmaster -c pool.yaml
//
// A task takes one CPU, or as many as its line begins with: "CPU=4 make -j4".
//
// The hosts need nothing installed, and no route to this machine: the program ships itself,
// and its workers call back through a tunnel. A task whose worker dies is run again.
//
// It trusts whoever can reach its loopback port or a tunnel's. Where others can log in to those
// machines, have workers show a token from [deploy.Worker.Secrets].
package main

import (
	"context"
	"errors"
	"flag"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/pool/pool/elastic"
)

func main() {
	if err := run(); err != nil {
		slog.Error(err.Error())
		os.Exit(1)
	}
}

func run() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if self, err := elastic.Self(); err == nil {
		work(ctx, self)
		return nil
	} else if !errors.Is(err, elastic.ErrNotWorker) {
		return err
	}

	policy := elastic.Policy{Logger: slog.Default(), Interval: 100 * time.Millisecond}
	config := flag.String("c", "pool.yaml", "the inventory")
	flag.IntVar(&policy.MinNodes, "min", 0, "nodes to keep when idle")
	flag.IntVar(&policy.MaxNodes, "max", 8, "the most nodes to run")
	flag.IntVar(&policy.NodeSize.CPU, "cpu", 2, "CPUs of each node, which runs as many tasks at once")
	flag.DurationVar(&policy.IdleTimeout, "idle", 10*time.Second, "how long to keep an idle node")
	flag.Parse()
	return master(ctx, *config, policy)
}
