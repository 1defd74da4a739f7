//go:build linux

// The agent is pool's program on a host. The master uploads it and speaks to it over
// stdin and stdout; it starts copies of itself for the jobs that outlast a connection.
package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/pool/pool/sshpool/internal/agent/probe"
	"github.com/pool/pool/sshpool/internal/agent/server"
	"github.com/pool/pool/sshpool/internal/agent/supervisor"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(args []string) error {
	switch {
	case len(args) == 0:
		return server.Run()
	case len(args) == 2 && args[0] == supervisor.SuperviseCommand:
		return supervisor.Run(args[1])
	case args[0] == supervisor.ReportCommand:
		return supervisor.Report(args[1:])
	case args[0] == supervisor.ReenterCommand:
		return supervisor.Reenter(args[1:])
	case args[0] == supervisor.TryLoginCommand:
		return supervisor.TryLogin()
	case len(args) == 3 && args[0] == probe.ReadGPUsCommand:
		return probe.ReadGPUs(args[1], args[2])
	}
	return errors.New("this is pool's agent, which the pool command runs for you")
}
