package fleet

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/pool/pool/internal/shell"
	"github.com/pool/pool/sshpool/internal/agent/wire"
	"github.com/pool/pool/sshpool/internal/remote"
	"github.com/pool/pool/sshpool/internal/shipment"
)

// spareEvery is well within the least wire.SpareTerm.
const spareEvery = 30 * time.Second

// Fetch is a path that a run brings back, and where it goes on this machine.
type Fetch struct{ Path, Dest string }

// keepSpared keeps a clean from the run's nodes until the context ends.
func (r *run) keepSpared(ctx context.Context) {
	for r.fleet.pause(ctx, nil, spareEvery) == nil {
		r.spare(ctx, false)
	}
}

// endSparing does not wait for a host that is away: there the sparing runs out by itself.
func (r *run) endSparing(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cancelledWait)
	defer cancel()
	r.spare(ctx, true)
}

func (r *run) spare(ctx context.Context, done bool) {
	r.mu.Lock()
	committed := slices.Collect(maps.Values(r.committed))
	r.mu.Unlock()
	Each(byHost(committed, func(m *member) *Host { return m.Host }), func(_ int, members []*member) error {
		args := wire.SpareArgs{Done: done}
		for _, m := range members {
			// After a failed fetch the sparing is left to run out, which gives the user time for pool cp.
			if !done || !m.unfetched {
				args.Tokens = append(args.Tokens, m.Token)
			}
		}
		if done && !members[0].Host.State().Connected {
			return nil
		}
		if _, err := remote.Call(ctx, members[0].Host.Host, wire.Spare, args, 0); err != nil {
			r.fleet.Log.DebugContext(ctx, "cannot tell the host which nodes a clean must spare", "error", err)
		}
		return nil
	})
}

// fetchAll gives each of several nodes a folder of its own. Often only rank 0 writes the result,
// so a path that is not there is an error only if no node has it.
func (r *run) fetchAll(ctx context.Context, nodes []Node) error {
	var failures []error
	for _, fetch := range r.Fetch {
		var absent []error
		for _, node := range nodes {
			dest := fetch.Dest
			if len(nodes) > 1 {
				dest = strings.TrimSuffix(dest, "/") + "/" + folderName(node) + "/"
			}
			if err := r.fetch(ctx, node, fetch.Path, dest); wire.HasCode(err, wire.NoFile) {
				absent = append(absent, err)
			} else if err != nil {
				failures = append(failures, fmt.Errorf("--fetch %s: %w", fetch.Path, err))
			}
		}
		if len(absent) == len(nodes) {
			failures = append(failures, fmt.Errorf("--fetch %s: %w", fetch.Path, absent[0]))
		}
	}
	return Join(failures...)
}

func folderName(node Node) string { return strings.ReplaceAll(string(node.ID()), ":", "-") }

func (r *run) fetch(ctx context.Context, node Node, path, dest string) error {
	m := r.committed[node.Token]
	u := shipment.NewUnpacker(path, dest, m.guard)
	unless := m.guard.ShippedFrom(u.Landing)
	err := r.fleet.receive(ctx, node.Host, wire.FetchArgs{Ref: node.Ref(), Path: path, Unless: unless}, u)
	r.fleet.tellOfCopy(ctx, path, dest, u)
	if err == nil || wire.HasCode(err, wire.NoFile) || wire.HasCode(err, wire.NoNode) {
		return err
	}
	m.unfetched = true
	switch {
	case len(unless) > 0 || !outOfReach(err):
		// pool cp would overwrite the user's changes to what was shipped, or meet the same obstacle.
		dest = folderName(node) + "/"
	case u.Folder:
		// The same words would now put the folder inside the part of it that has come.
		path, dest = strings.TrimSuffix(path, "/")+"/.", u.Landing
	}
	return fmt.Errorf("%w\nit is still on the host: %s", err, copyCommand(node, path, dest))
}

// leftOnHosts is for a run that fetches nothing, as it did not come to its end.
func (r *run) leftOnHosts(ctx context.Context, nodes []Node) {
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

func copyCommand(node Node, path, dest string) string {
	if strings.HasPrefix(dest, "-") {
		dest = "./" + dest
	}
	return "pool cp " + shell.Word(string(node.ID())+":"+path) + " " + shell.Word(dest)
}
