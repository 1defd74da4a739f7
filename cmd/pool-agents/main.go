// Pool-agents builds pool's agents into a folder, for a program that must run where there
// is no Go. Embed the folder, and pass it as sshpool.Config.Agents:
//
//	//go:generate go run github.com/pool/pool/cmd/pool-agents agents
//	//go:embed agents
//	var agents embed.FS
package main

import (
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/pool/pool/sshpool"
)

func main() {
	if len(os.Args) != 2 || strings.HasPrefix(os.Args[1], "-") {
		fmt.Fprintln(os.Stderr, "usage: pool-agents DIR")
		os.Exit(2)
	}
	if err := sshpool.BuildAgents(context.Background(), os.Args[1]); err != nil {
		fmt.Fprintln(os.Stderr, "pool-agents:", err)
		os.Exit(1)
	}
}
