package attach

import (
	"context"
	"fmt"
	"strings"

	"github.com/pool/pool/internal/shell"
	"github.com/pool/pool/sshpool/internal/agent/wire"
	"github.com/pool/pool/sshpool/internal/fleet"
	"github.com/pool/pool/sshpool/internal/shipment"
)

// Fetch is a path that a run brings back, and where it goes on this machine.
type Fetch struct{ Path, Dest string }

// fetchAll gives each of several nodes a folder of its own. Often only rank 0 writes the result,
// so a path that is not there is an error only if no node has it.
func (r *run) fetchAll(ctx context.Context, nodes []fleet.Node) error {
	var failures []error
	for _, fetch := range r.Fetch {
		var absent []error
		for _, node := range nodes {
			dest := fetch.Dest
			if len(nodes) > 1 {
				dest = strings.TrimSuffix(dest, "/") + "/" + folderName(node) + "/"
			}
			err := r.fetch(ctx, node, fetch.Path, dest)
			if wire.HasCode(err, wire.NoFile) {
				absent = append(absent, err)
			} else if err != nil {
				failures = append(failures, fmt.Errorf("--fetch %s: %w", fetch.Path, err))
			}
		}
		if len(absent) == len(nodes) {
			failures = append(failures, fmt.Errorf("--fetch %s: %w", fetch.Path, absent[0]))
		}
	}
	return fleet.Join(failures...)
}

func folderName(node fleet.Node) string { return strings.ReplaceAll(string(node.ID()), ":", "-") }

func (r *run) fetch(ctx context.Context, node fleet.Node, path, dest string) error {
	m := r.members[node.Token]
	u := shipment.NewUnpacker(path, dest, m.guard)
	unless := m.guard.ShippedFrom(u.Landing)
	err := receive(ctx, r.fleet, node.Host, wire.FetchArgs{Ref: node.Ref(), Path: path, Unless: unless}, u)
	tellOfCopy(ctx, r.fleet.Log, path, dest, u)
	if err == nil || wire.HasCode(err, wire.NoFile) || wire.HasCode(err, wire.NoNode) {
		return err
	}
	m.unfetched = true
	switch {
	case len(unless) > 0 || !outOfReach(err):
		// pool cp would overwrite the user's changes to what was shipped, or meet the same obstacle.
		dest = folderName(node) + "/"
	case u.Folder:
		// The same command would now put the folder inside the part of it that has come.
		path, dest = strings.TrimSuffix(path, "/")+"/.", u.Landing
	}
	return fmt.Errorf("%w\nit is still on the host: %s", err, copyCommand(node, path, dest))
}

// sayWhatIsLeft is for a run that fetches nothing, as it did not come to its end.
func (r *run) sayWhatIsLeft(ctx context.Context, nodes []fleet.Node) {
	var commands []string
	for _, fetch := range r.Fetch {
		for _, node := range nodes {
			commands = append(commands, copyCommand(node, fetch.Path, folderName(node)+"/"))
		}
	}
	if len(commands) > 0 {
		r.fleet.Log.InfoContext(ctx, "nothing was fetched; for what there is: "+strings.Join(commands, "; "))
	}
}

func copyCommand(node fleet.Node, path, dest string) string {
	if strings.HasPrefix(dest, "-") {
		dest = "./" + dest
	}
	return "pool cp " + shell.Word(string(node.ID())+":"+path) + " " + shell.Word(dest)
}
