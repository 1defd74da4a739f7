package cli

import (
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/pool/pool/deploy"
	"github.com/pool/pool/internal/parse"
	"github.com/pool/pool/sshpool"
)

// splitAtDash parts a command's own arguments from the CMD after "--".
func splitAtDash(cmd *cobra.Command, args []string) (own, command []string) {
	if dash := cmd.ArgsLenAtDash(); dash >= 0 {
		return args[:dash], args[dash:]
	}
	return args, nil
}

// workerOf makes the worker of a command line of the form [WORKER] [-- CMD…].
func (f *workerFlags) workerOf(cmd *cobra.Command, args []string, workers map[string]deploy.Worker) (deploy.Worker, error) {
	names, command := splitAtDash(cmd, args)
	var base deploy.Worker
	if len(names) > 1 {
		return base, usagef("a command goes after --, as in: %s -- %s", cmd.CommandPath(), strings.Join(names, " "))
	}
	if len(names) == 1 {
		var err error
		if base, err = findWorker(workers, names[0]); err != nil {
			return base, usagef("%w\nto run it as a command: %s -- %s", err, cmd.CommandPath(), names[0])
		}
	}
	return f.apply(base, command, workers)
}

// apply lays the flags and a CMD over a worker from the file.
func (f *workerFlags) apply(w deploy.Worker, command []string, workers map[string]deploy.Worker) (deploy.Worker, error) {
	if err := f.setOn(&w); err != nil {
		return w, err
	}
	if len(command) > 0 {
		if f.set.Changed("command") {
			return w, usagef("give either --command or -- CMD, not both")
		}
		w.Command, w.NoExtraArgs = command, true
	}
	if len(w.Command) == 0 && len(w.Programs) == 0 {
		return w, usagef("there is nothing to run: name a worker, or give a command after --%s", listWorkers(workers))
	}
	if f.set.Changed("exclude") && len(w.Files) == 0 {
		return w, usagef("--exclude needs a --file")
	}
	if f.set.Changed("leader") {
		leader, err := findWorker(workers, w.Leader.Name)
		if err != nil {
			return w, usagef("--leader: %w", err)
		}
		w.Leader = &leader
	}
	return w, nil
}

// detach readies a worker, and its leader, to outlive the command. A lease from the file is
// meant for a master that stays to renew it, so only the flag can set one.
func (f *workerFlags) detach(w *deploy.Worker) {
	if !f.set.Changed("lease") {
		w.Lease = deploy.NoLease
	}
	if w.Leader != nil {
		leader := *w.Leader
		leader.Lease = w.Lease
		w.Leader = &leader
	}
}

// refuseTunnel is for a command that returns while its nodes run.
func refuseTunnel(w deploy.Worker) error {
	if w.Tunnel || w.Leader != nil && w.Leader.Tunnel {
		return usagef("a tunnel lasts only as long as this command; use pool run or pool scale --keep, or turn it off with --tunnel=false")
	}
	return nil
}

func findWorker(workers map[string]deploy.Worker, name string) (deploy.Worker, error) {
	w, ok := workers[name]
	if !ok {
		return w, usagef("the config has no worker %q%s", name, listWorkers(workers))
	}
	return w, nil
}

func listWorkers(workers map[string]deploy.Worker) string {
	if len(workers) == 0 {
		return ""
	}
	return "\nworkers in the config: " + strings.Join(slices.Sorted(maps.Keys(workers)), ", ")
}

// addStartFlags adds the flags that start and run share, beyond the worker's own.
func addStartFlags(cmd *cobra.Command, options *sshpool.StartOptions) {
	flags := cmd.Flags()
	flags.FuncP("count", "n", "start `N` nodes, all or none (default 1)", parse.Into(&options.Count, parse.Positive))
	flags.Func("per-host", "put at most `N` of them on a host", parse.Into(&options.PerHost, parse.Positive))
	flags.Func("same", "put them on hosts with one value of this `LABEL`", parse.Into(&options.Same, parse.Name))
	flags.Func("wait", "wait this `DURATION` for room", parse.Into(&options.Wait, parse.Duration))
}
