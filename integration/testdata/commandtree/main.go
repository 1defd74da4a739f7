// Command commandtree prints pool's commands and flags as the JSON of a surface.Command, hidden ones too.
// make compat overlays it on cmd/pool of each release and of today's source, so it must build in all of them.
package main

import (
	"encoding/json"
	"fmt"
	"os"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/pool/pool/cmd/pool/internal/cli"
)

type object = map[string]any

func main() {
	if err := json.NewEncoder(os.Stdout).Encode(describe(cli.Commands())); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func describe(cmd *cobra.Command) object {
	// Cobra adds these only when it runs a command.
	cmd.InitDefaultHelpCmd()
	cmd.InitDefaultHelpFlag()
	cmd.InitDefaultVersionFlag()

	var flags []object
	addFlag := func(flag *pflag.Flag) {
		flags = append(flags, object{"Name": flag.Name, "Shorthand": flag.Shorthand, "TakesValue": flag.NoOptDefVal == ""})
	}
	cmd.LocalFlags().VisitAll(addFlag)
	cmd.InheritedFlags().VisitAll(addFlag)

	var commands []object
	for _, sub := range cmd.Commands() {
		commands = append(commands, describe(sub))
	}
	return object{
		"Names":    append([]string{cmd.Name()}, cmd.Aliases...),
		"Words":    cmd.ValidArgs,
		"Flags":    flags,
		"Commands": commands,
	}
}
