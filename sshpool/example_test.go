//go:build linux

package sshpool_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/pool/pool/deploy"
	"github.com/pool/pool/elastic"
	"github.com/pool/pool/sshpool"
	"github.com/pool/pool/sshpool/sshpooltest"
)

// must stands for a program's own handling of errors.
func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// Start a worker on a host that has room for it, and stop it. The examples use hosts on loopback;
// for real ones, see LoadConfig.
func Example() {
	lab := must(sshpooltest.New(sshpool.Host{Name: "small", CPU: 2}, sshpool.Host{Name: "big", CPU: 16}))
	defer lab.Close()
	pool := must(sshpool.New(lab.Config()))
	defer pool.Close()
	ctx := context.Background()

	worker := deploy.Worker{Command: []string{"sleep", "600"}, Request: elastic.Request{CPU: 8}}
	node := must(pool.Start(ctx, worker, sshpool.StartOptions{}))[0]
	fmt.Println(node.State, "on", node.Host, "with", node.Resources.CPU, "CPUs")

	check(pool.Stop(ctx, sshpool.StopOptions{}, node.ID))
	fmt.Println(len(must(pool.Nodes(ctx, sshpool.Filter{}))), "nodes are left")
	// Output:
	// running on big with 8 CPUs
	// 0 nodes are left
}

// Use the inventory and the workers that the pool command would.
func ExampleLoadConfig() {
	config := must(sshpool.LoadConfig(must(sshpool.FindConfig())))
	pool := must(sshpool.New(config))
	defer pool.Close()

	for _, node := range must(pool.Start(context.Background(), config.Workers["train"], sshpool.StartOptions{Count: 2})) {
		fmt.Println(node.ID)
	}
}

// Run a command to its end, with its output here.
func ExamplePool_Run() {
	lab := must(sshpooltest.New(sshpool.Host{Name: "gpu01", CPU: 4}))
	defer lab.Close()
	pool := must(sshpool.New(lab.Config()))
	defer pool.Close()

	worker := deploy.Worker{Command: deploy.Shell(`echo "$POOL_CPU CPUs on $POOL_HOST"; exit 3`), Request: elastic.Request{CPU: 2}}
	nodes := must(pool.Run(context.Background(), worker, sshpool.RunOptions{
		Output: func(elastic.Node) (stdout, stderr io.Writer) { return os.Stdout, os.Stderr },
	}))
	fmt.Println("exit code", *nodes[0].ExitCode)
	// Output:
	// 2 CPUs on gpu01
	// exit code 3
}

// Leave a sweep with the hosts, which run its jobs as room allows.
func ExamplePool_Submit() {
	lab := must(sshpooltest.New(sshpool.Host{Name: "gpu01", CPU: 2}))
	defer lab.Close()
	pool := must(sshpool.New(lab.Config()))
	defer pool.Close()
	ctx := context.Background()

	worker := deploy.Worker{Name: "even", Command: deploy.Shell(`test $(($1 % 2)) = 0`)}
	id := must(pool.Submit(ctx, worker, sshpool.SubmitOptions{Each: [][]string{{"2"}, {"3"}, {"4"}}}))
	for _, job := range must(pool.WaitJobs(ctx, nil, id)).Jobs {
		fmt.Println(job.Index, job.State)
	}
	// Output:
	// 0 done
	// 1 failed
	// 2 done
}

// A Factory is what an elastic.Scaler drives. Its errors tell "not now" from "never".
func ExamplePool_Factory() {
	lab := must(sshpooltest.New(sshpool.Host{Name: "gpu01", CPU: 4}))
	defer lab.Close()
	pool := must(sshpool.New(lab.Config()))
	defer pool.Close()
	ctx := context.Background()

	factory := pool.Factory(deploy.Worker{Name: "w", Command: []string{"sleep", "600"}})
	defer factory.Close()
	for _, req := range []elastic.Request{{CPU: 3}, {CPU: 2}, {CPU: 5}} {
		switch node, err := factory.Create(ctx, req); {
		case errors.Is(err, elastic.ErrNoCapacity):
			fmt.Println(req, "not now")
		case errors.Is(err, elastic.ErrUnsatisfiable):
			fmt.Println(req, "never")
		default:
			check(err)
			fmt.Println(req, "on", node.Host)
		}
	}
	check(elastic.ShutdownAll(ctx, factory))
	// Output:
	// 3 CPUs on gpu01
	// 2 CPUs not now
	// 5 CPUs never
}
