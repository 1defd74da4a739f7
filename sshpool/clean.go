package sshpool

import (
	"context"
	"slices"
	"time"

	"github.com/pool/pool/elastic"
	"github.com/pool/pool/sshpool/internal/agent/wire"
	"github.com/pool/pool/sshpool/internal/fleet"
	"github.com/pool/pool/sshpool/internal/remote"
)

// cleanLimit allows for work folders with millions of files.
const cleanLimit = 30 * time.Minute

// CleanOptions say what Clean removes.
type CleanOptions struct {
	// All removes all that the account has on a host, whoever the owner: the agent and the
	// ledger too. A host where the account has live nodes refuses.
	All bool
	// DryRun only lists.
	DryRun bool
	// Hosts, unless empty, are the only hosts to clean.
	Hosts []string
}

// Leftover is a folder that Clean removed, or would.
type Leftover struct {
	Host string        `json:"host"`
	Path string        `json:"path"`
	Size elastic.Bytes `json:"size"`
}

// Clean removes the work folders, logs and records of this owner's ended nodes and, where
// the account has no live node, the cache of shipped files. The error has every host that failed.
func (p *Pool) Clean(ctx context.Context, options CleanOptions) ([]Leftover, error) {
	hosts, err := p.hosts(options.Hosts)
	if err != nil {
		return nil, err
	}
	args := wire.CleanArgs{Owner: p.Owner(), All: options.All, DryRun: options.DryRun}
	found := make([][]Leftover, len(hosts))
	errs := fleet.Each(p.fleet.Survey(ctx, hosts, wire.LookArgs{}), func(i int, view fleet.View) error {
		if view.Err != nil || view.SameAs != nil {
			return view.Err
		}
		leftovers, err := remote.Once(ctx, view.Host.Host, wire.Clean, args, cleanLimit)
		for _, leftover := range leftovers {
			found[i] = append(found[i], Leftover{Host: view.Host.Name(), Path: leftover.Path, Size: elastic.Bytes(leftover.Size)})
		}
		return err
	})
	return slices.Concat(found...), fleet.Join(errs...)
}
