// Redisqueue runs the shell commands of a Redis list on a pool of workers that grows and shrinks
// with it, and pushes a line of JSON for each onto another.
//
//	redisqueue -c pool.yaml -redis 127.0.0.1:6379 &
//	redis-cli rpush todo 'factor 1001'
//	redis-cli blpop done 0
//
// The workers pull their tasks, and all state is in Redis, so the master can be restarted. It ships
// itself as the worker, and tunnels the workers' calls, so Redis need listen on loopback only. A task
// whose worker or host dies is run again. Each task has one result, however often it was begun.
//
// Whoever can reach Redis, or a tunnel's loopback port on a host, can run commands as you. Where
// others can log in to those machines, give Redis a password, and this program $REDISCLI_AUTH.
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

type options struct {
	config, redis string
	silence       time.Duration
	policy        elastic.Policy
}

func main() {
	if err := run(); err != nil {
		slog.Error(err.Error())
		os.Exit(1)
	}
}

func run() error {
	o := options{policy: elastic.Policy{Logger: slog.Default(), Interval: 200 * time.Millisecond}}
	flag.StringVar(&o.config, "c", "pool.yaml", "the inventory")
	flag.StringVar(&o.redis, "redis", "127.0.0.1:6379", "the address of Redis")
	flag.DurationVar(&o.silence, "silence", 30*time.Second, "how long a worker may be silent before its task is run again")
	flag.IntVar(&o.policy.MaxNodes, "max", 8, "the most nodes to run, each with one task at a time")
	flag.DurationVar(&o.policy.IdleTimeout, "idle", 10*time.Second, "how long to keep an idle node")
	flag.Parse()
	if o.silence < time.Second {
		return errors.New("-silence must be a second or more")
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	self, err := elastic.Self()
	if errors.Is(err, elastic.ErrNotWorker) {
		return master(ctx, o)
	} else if err != nil {
		return err
	}
	return work(ctx, self, o.silence)
}
