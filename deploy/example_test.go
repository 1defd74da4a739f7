package deploy_test

import (
	"errors"
	"fmt"
	"log/slog"
	"os/exec"
	"time"

	"github.com/pool/pool/deploy"
	"github.com/pool/pool/elastic"
)

// A worker that brings its own code, prepares each host once, and counts as started when it listens.
func ExampleWorker() {
	worker := deploy.Worker{
		Name:    "serve",
		Command: deploy.Shell(`exec python serve.py --port "$POOL_PORT" --token-file "$POOL_SECRETS_DIR/token"`),
		Request: elastic.Request{GPU: 1, Memory: 16 * elastic.GiB},
		Files:   []deploy.File{{Path: ".", Exclude: []string{"data"}}},
		Secrets: []deploy.Secret{{Name: "token", Env: "API_TOKEN"}},
		Setup:   []deploy.Step{{Command: []string{"pip", "install", "--user", "-r", "requirements.txt"}, Once: true}},
		Port:    deploy.AutoPort,
		Ready:   deploy.Ready{Port: true},
		Restart: deploy.RestartOnFailure,
		Time:    8 * time.Hour,
	}
	fmt.Println(worker.Request)
	fmt.Println(worker.Validate())
	// Output:
	// 1 GPU and 16 GiB
	// <nil>
}

func ExampleWorker_Validate() {
	worker := deploy.Worker{Command: []string{"./worker"}, Tunnel: true}
	fmt.Println(worker.Validate())
	// Output:
	// tunnel: it needs master as host:port, not ""
}

// Words that are appended to the command, as a job's or a host's are, arrive as "$@" with no quoting.
func ExampleShell() {
	command := append(deploy.Shell(`printf '[%s]' "$@"`), "--name", "it's $HOME")
	output, err := exec.Command(command[0], command[1:]...).Output()
	fmt.Println(string(output), err)
	// Output: [--name][it's $HOME] <nil>
}

// One program is both the master and its worker.
func ExampleSelf() {
	node, err := elastic.Self()
	if err == nil {
		slog.Info("working", "node", node.ID, "master", node.Master)
		return
	}
	if !errors.Is(err, elastic.ErrNotWorker) {
		slog.Error("cannot read the node's variables", "error", err)
		return
	}
	worker, err := deploy.Self("-verbose")
	if err != nil {
		slog.Error("cannot ship this program", "error", err)
		return
	}
	// The hosts need no route to this machine. Give the worker to sshpool's Pool.Factory.
	worker.Master, worker.Tunnel = "127.0.0.1:7000", true
	slog.Info("ready to ship", "worker", worker.Name)
}
