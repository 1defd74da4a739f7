// A program that embeds the pool: it starts a node from ./pool.yaml, and stops it.
package main

import (
	"context"
	"fmt"
	"io/fs"
	"log"
	"log/slog"

	"github.com/pool/pool/deploy"
	"github.com/pool/pool/elastic"
	"github.com/pool/pool/sshpool"
)

// agents stays nil unless agents.go is built too.
var agents fs.FS

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	config, err := sshpool.LoadConfig("pool.yaml")
	if err != nil {
		return err
	}
	config.Agents, config.Logger = agents, slog.Default()
	pool, err := sshpool.New(config)
	if err != nil {
		return fmt.Errorf("New: %w", err)
	}
	defer pool.Close()
	factory := pool.Factory(deploy.Worker{Name: "w", Command: []string{"sleep", "600"}})
	node, err := factory.Create(ctx, elastic.Request{})
	if err != nil {
		return err
	}
	fmt.Println(node.State, node.WorkerPID)
	return factory.Shutdown(ctx, node.ID)
}
