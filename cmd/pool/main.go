// Command pool makes an elastic node pool of machines that can be reached by SSH.
// docs/commands.md is its reference.
package main

import (
	"context"
	"os"

	"github.com/pool/pool/cmd/pool/internal/cli"
)

// version is set for a release, with -ldflags "-X main.version=v1.2.3".
var version string

func main() {
	program := cli.Program{Version: version, Agents: agents(), Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr}
	os.Exit(program.Main(context.Background(), os.Args[1:]))
}
