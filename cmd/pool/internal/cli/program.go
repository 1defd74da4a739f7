// Package cli is the pool command: it turns arguments into calls of package sshpool, and
// hands the results to package render. Each command has a file of its name.
package cli

import (
	"context"
	"io"
	"io/fs"
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/pool/pool/cmd/pool/internal/render"
)

// Program is what a build and its process give to the command.
type Program struct {
	// Version is the release. When it is empty, the Go build information is used.
	Version string
	// Agents becomes [sshpool.Config.Agents].
	Agents fs.FS

	Stdin          io.Reader
	Stdout, Stderr io.Writer
}

// app is the state of one command line.
type app struct {
	Program
	console *render.Console
	// log, unless nil, takes what the console otherwise would.
	log *slog.Logger

	configFile, owner string
	hostLists         []string
	verbose           bool

	// accepted is set once cobra has taken the command line; any error before that is the user's.
	accepted bool
}

// Main runs a command line, without the program's name, and returns the exit code.
func (p Program) Main(ctx context.Context, args []string) int {
	a := &app{Program: p, console: render.NewConsole(p.Stderr)}
	root := a.rootCommand()
	root.SetArgs(append([]string{}, args...)) // With nil, cobra would read os.Args.
	cmd, err := root.ExecuteContextC(ctx)
	a.console.EndProgress()
	return a.report(cmd, err)
}

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "pool",
		Short: "Run workers on any machines that ssh can reach",
		Long: `pool makes an elastic node pool of the machines that ssh can reach.
A host is a machine, a worker is what to run, and a node is one running worker
with its share of a host.`,
		Example: `pool demo                        # try it here, with no hosts
pool init 'gpu[01-04],big'       # write pool.yaml
pool status
pool run --gpu 1 --file . --gitignore -- python train.py
pool submit --array 0-199 --gpu 1 --file . --gitignore -- python trial.py`,
		Version:           a.version(),
		SilenceErrors:     true,
		SilenceUsage:      true,
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
		PersistentPreRun:  func(*cobra.Command, []string) { a.accepted = true },
	}
	root.SetIn(a.Stdin)
	root.SetOut(a.Stdout)
	root.SetErr(a.Stderr)
	root.SetFlagErrorFunc(explainFlagError)
	root.SetHelpFunc(printHelp)

	flags := root.PersistentFlags()
	flags.StringVarP(&a.configFile, "config", "c", "", "read this config `FILE`")
	flags.StringArrayVarP(&a.hostLists, "hosts", "H", nil, "use only these `HOSTS`, in the config or not: 'gpu[01-04],ann@big'")
	flags.StringVar(&a.owner, "owner", "", "act for this owner `NAME` (default: $POOL_OWNER, the config, your user name)")
	flags.BoolVarP(&a.verbose, "verbose", "v", false, "show what is being tried")
	widenSwitches(flags)
	completeFlag(root, "hosts", a.completeHosts)

	addGroup(root, "Look", a.statusCommand(), a.psCommand(), a.logsCommand(), a.usageCommand(), a.serveCommand())
	addGroup(root, "Work", a.runCommand(), a.execCommand(), a.startCommand(), a.scaleCommand(), a.autoscaleCommand(), a.stopCommand(), a.waitCommand(), a.cpCommand(), a.forwardCommand())
	addGroup(root, "Work for later", a.submitCommand(), a.jobsCommand(), a.retryCommand(), a.balanceCommand())
	addGroup(root, "Set up", a.initCommand(), a.trustCommand(), a.doctorCommand())
	addGroup(root, "Maintain", a.enableCommand(), a.disableCommand(), a.drainCommand(), a.reserveCommand(), a.cleanCommand())
	addGroup(root, "Other", a.demoCommand(), a.apiCommand(), a.versionCommand(), a.completionCommand())
	root.SetHelpCommand(helpCommand("Other"))
	return root
}

func addGroup(root *cobra.Command, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title})
	for _, cmd := range commands {
		cmd.GroupID = title
		widenSwitches(cmd.Flags())
		root.AddCommand(cmd)
	}
}

func (a *app) style() render.Style { return render.StyleOf(a.Stdout) }

// print writes text that render made. A full disk must not pass for success.
func (a *app) print(text string) error {
	_, err := io.WriteString(a.Stdout, text)
	return err
}
