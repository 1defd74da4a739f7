package cli

import (
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/pool/pool/cmd/pool/internal/render"
)

func (a *app) completionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "completion bash|zsh|fish",
		Short: "Print a shell's completion script",
		Long:  "Print a script that completes commands, flags, and the config's workers and\nhosts. Completing never connects to a host.",
		Example: `source <(pool completion bash)
pool completion zsh > "${fpath[1]}/_pool"
pool completion fish > ~/.config/fish/completions/pool.fish`,
		Args:      expect(1, 1),
		ValidArgs: []string{"bash", "zsh", "fish"},
		RunE: func(cmd *cobra.Command, args []string) error {
			switch args[0] {
			case "bash":
				return cmd.Root().GenBashCompletionV2(a.Stdout, true)
			case "zsh":
				return cmd.Root().GenZshCompletion(a.Stdout)
			case "fish":
				return cmd.Root().GenFishCompletion(a.Stdout, true)
			}
			return usagef("%q is none of bash, zsh and fish", args[0])
		},
	}
}

func completeFlag(cmd *cobra.Command, name string, complete cobra.CompletionFunc) {
	if err := cmd.RegisterFlagCompletionFunc(name, complete); err != nil {
		panic(err) // The flag is missing, which any test would show.
	}
}

// completeHosts completes the last name of a list.
func (a *app) completeHosts(_ *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
	config, _ := a.readConfigFile() // Without a config there is nothing to offer.
	names := namesOf(config.Hosts)
	for i, name := range names {
		names[i] = typed[:strings.LastIndexByte(typed, ',')+1] + name
	}
	return offer(names, typed)
}

func (a *app) completeWorkers(_ *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
	config, _ := a.readConfigFile()
	return offer(slices.Sorted(maps.Keys(config.Workers)), typed)
}

// completeWorkerArgument leaves whatever follows the first argument to the shell.
func (a *app) completeWorkerArgument(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveDefault
	}
	return a.completeWorkers(cmd, args, typed)
}

func offer(names []string, typed string) ([]string, cobra.ShellCompDirective) {
	return slices.DeleteFunc(names, func(name string) bool {
		return !strings.HasPrefix(name, typed) || render.Text(name) != name
	}), cobra.ShellCompDirectiveNoFileComp
}
