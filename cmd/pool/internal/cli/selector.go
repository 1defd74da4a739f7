package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/pool/pool/cmd/pool/internal/render"
	"github.com/pool/pool/elastic"
	"github.com/pool/pool/internal/parse"
	"github.com/pool/pool/sshpool"
)

// addFilterFlags adds the flags that pick nodes by what they are.
func (a *app) addFilterFlags(cmd *cobra.Command, filter *sshpool.Filter) {
	flags := cmd.Flags()
	flags.Func("worker", "the nodes of the worker `NAME`", parse.Into(&filter.Worker, parse.Name))
	flags.Func("tag", "the nodes with the tag `K=V`", parse.AddPair(&filter.Tags))
	flags.Func("host", "the nodes on these `HOSTS`", parse.AddHostNames(&filter.Hosts))
	completeFlag(cmd, "worker", a.completeWorkers)
	completeFlag(cmd, "host", a.completeHosts)
}

// selector picks the user's own nodes, for a command that also takes ids.
type selector struct {
	filter sshpool.Filter
	all    bool
}

func (a *app) addSelector(cmd *cobra.Command) *selector {
	s := &selector{filter: sshpool.Filter{Mine: true}}
	cmd.Flags().BoolVar(&s.all, "all", false, "all of your nodes")
	a.addFilterFlags(cmd, &s.filter)
	cmd.ValidArgsFunction = cobra.NoFileCompletions
	cmd.Args = func(_ *cobra.Command, ids []string) error {
		switch selects := s.all || s.narrows() || !s.filter.Since.IsZero(); {
		case selects && len(ids) > 0:
			return usagef("give either ids or selectors, not both")
		case !selects && len(ids) == 0:
			return usagef("say which nodes: ids, --all, --worker, --tag or --host")
		}
		return nil
	}
	return s
}

func (s *selector) narrows() bool {
	return s.filter.Worker != "" || len(s.filter.Tags) > 0 || len(s.filter.Hosts) > 0
}

// sweeps finds the user's own that the selectors stand for. A sweep is on no one host, so --host picks none.
func (s *selector) sweeps(ctx context.Context, pool *sshpool.Pool) (picked []sshpool.Sweep) {
	if len(s.filter.Hosts) > 0 {
		return nil
	}
	// The look for nodes meets the same hosts, and names those that are silent.
	all, _ := pool.Sweeps(ctx)
	for _, sweep := range all {
		matches := sweep.Mine && sweep.Owner == pool.Owner() && (s.filter.Worker == "" || sweep.Worker == s.filter.Worker)
		for key, value := range s.filter.Tags {
			has, tagged := sweep.Tags[key]
			matches = matches && tagged && has == value
		}
		if matches {
			picked = append(picked, sweep)
		}
	}
	return picked
}

// splitIDs parts the ids of sweeps and jobs from the others, which had better be nodes'.
func splitIDs(args []string) (nodes []elastic.NodeID, jobs []sshpool.JobID) {
	for _, arg := range args {
		if meantAsJob(arg) {
			jobs = append(jobs, sshpool.JobID(arg))
		} else {
			nodes = append(nodes, elastic.NodeID(arg))
		}
	}
	return nodes, jobs
}

// meantAsJob is also true of an id with a slip in it, which then gets the right advice.
func meantAsJob(id string) bool {
	return !strings.Contains(id, ":") && (strings.Contains(id, "/") || (len(id) > 1 && id[0] == 's' && id[1] <= '9'))
}

func jobIDs(args []string) []sshpool.JobID {
	ids := make([]sshpool.JobID, len(args))
	for i, arg := range args {
		ids[i] = sshpool.JobID(arg)
	}
	return ids
}

// printIDs writes one id a line, for scripts to pass on.
func (a *app) printIDs(nodes []elastic.Node) error {
	var text strings.Builder
	for _, node := range nodes {
		text.WriteString(render.Text(string(node.ID)) + "\n")
	}
	return a.print(text.String())
}
