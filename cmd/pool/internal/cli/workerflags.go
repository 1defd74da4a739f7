package cli

import (
	"cmp"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/pool/pool/deploy"
	"github.com/pool/pool/internal/workerkey"
)

// workerFlags are the flags of [workerkey.Table]. Each that is given is checked at once, and
// kept to be set again when the worker from the file is known.
type workerFlags struct {
	set   *pflag.FlagSet
	given []givenFlag
}

// givenFlag is one use of the flag in a row of the table.
type givenFlag struct {
	row  int
	text string
}

func (a *app) addWorkerFlags(cmd *cobra.Command) *workerFlags {
	f := &workerFlags{set: cmd.Flags()}
	for row, key := range workerkey.Table(new(deploy.Worker)) {
		set := func(text string) error {
			f.given = append(f.given, givenFlag{row, text})
			return key.Set(text)
		}
		flag := f.set.VarPF(funcFlag{cmp.Or(key.Operand, "bool"), set}, key.FlagName(), "", key.Usage())
		flag.Annotations = map[string][]string{sectionKey: {key.Section}}
		if key.Operand == "" {
			flag.NoOptDefVal = "true"
		}
		if key.Words != nil {
			completeFlag(cmd, flag.Name, cobra.FixedCompletions(key.Words, cobra.ShellCompDirectiveNoFileComp))
		}
	}
	cmd.ValidArgsFunction = a.completeWorkerArgument
	completeFlag(cmd, "host", a.completeHosts)
	completeFlag(cmd, "leader", a.completeWorkers)
	return f
}

// setOn makes the flags' changes to a worker, in the order given.
func (f *workerFlags) setOn(w *deploy.Worker) error {
	keys := workerkey.Table(w)
	for _, given := range f.given {
		if err := keys[given.row].Set(given.text); err != nil {
			return usageError{err}
		}
	}
	return nil
}

// funcFlag is a [pflag.Value] whose type is the name of its operand, which the help then shows.
type funcFlag struct {
	operand string
	set     func(string) error
}

func (f funcFlag) Set(text string) error { return f.set(text) }
func (f funcFlag) Type() string          { return f.operand }
func (funcFlag) String() string          { return "" }
