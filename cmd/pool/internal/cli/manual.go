package cli

import "github.com/spf13/cobra"

// Commands returns the tree of commands for describing, as the man pages do, and not for running.
func Commands() *cobra.Command { return (&app{}).rootCommand() }
