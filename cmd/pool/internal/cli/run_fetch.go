package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/pool/pool/elastic"
	"github.com/pool/pool/sshpool"
)

// fetch is a path in a work folder, and where it goes on this machine.
type fetch struct{ path, dest string }

func parseFetch(text string) (fetch, error) {
	path, dest, _ := strings.Cut(text, ":")
	if path == "" {
		return fetch{}, errors.New("it needs a path")
	}
	return fetch{path, cmp.Or(expandHome(dest), ".")}, nil
}

func fetchAll(ctx context.Context, pool *sshpool.Pool, nodes []elastic.Node, fetches []fetch) error {
	var problems []error
	for _, f := range fetches {
		var err error
		if len(nodes) == 1 {
			err = pool.Copy(ctx, nodes[0].ID, f.path, f.dest)
		} else {
			err = f.fromEach(ctx, pool, nodes)
		}
		if err != nil {
			problems = append(problems, fmt.Errorf("--fetch %s: %w", f.path, err))
		}
	}
	return errors.Join(problems...)
}

// fromEach gives every node a folder of its own in dest. Often only rank 0 writes the
// result, so a missing path is an error only if it is missing everywhere.
func (f fetch) fromEach(ctx context.Context, pool *sshpool.Pool, nodes []elastic.Node) error {
	var missing, problems []error
	for _, node := range nodes {
		dir := filepath.Join(f.dest, strings.ReplaceAll(string(node.ID), ":", "-"))
		if err := os.MkdirAll(dir, 0o777); err != nil {
			return err
		}
		err := pool.Copy(ctx, node.ID, f.path, dir)
		if err == nil {
			continue
		}
		_ = os.Remove(dir) // Only if it is empty.
		if errors.Is(err, fs.ErrNotExist) {
			missing = append(missing, err)
		} else {
			problems = append(problems, err)
		}
	}
	if len(missing) > 0 && len(missing) == len(nodes) {
		return missing[0]
	}
	return errors.Join(problems...)
}
