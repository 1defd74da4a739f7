package sshpooltest

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/pool/pool/deploy"
	"github.com/pool/pool/elastic"
	"github.com/pool/pool/sshpool"
)

// stopTimeout leaves time to build the agent, if the nodes were started by another program.
const stopTimeout = 5 * time.Minute

func (l *Lab) dismantle() error {
	l.mu.Lock()
	l.closing = true
	l.mu.Unlock()
	err := l.stopNodes()
	for _, s := range l.servers {
		s.close()
	}
	if err != nil {
		return fmt.Errorf("sshpooltest: stopping the nodes recorded under %s: %w", l.dir, err)
	}
	if err := removeTree(l.dir); err != nil {
		return fmt.Errorf("sshpooltest: %w", err)
	}
	return nil
}

// stopNodes goes through a Pool, because nodes are detached, and only the agent can prove
// which processes are theirs.
func (l *Lab) stopNodes() error {
	config := l.Config()
	config.Hosts = slices.DeleteFunc(config.Hosts, func(host sshpool.Host) bool {
		entries, _ := os.ReadDir(host.StateDir)
		return len(entries) == 0
	})
	if len(config.Hosts) == 0 {
		return nil
	}
	for i, host := range config.Hosts {
		config.Hosts[i].Transport = sshpool.Builtin
		if err := l.Up(host.Name); err != nil {
			return err
		}
	}
	pool, err := sshpool.New(config)
	if err != nil {
		return err
	}
	defer pool.Close()

	ctx, cancel := context.WithTimeout(context.Background(), stopTimeout)
	defer cancel()
	if err := stopJobs(ctx, pool); err != nil {
		return err
	}
	nodes, err := pool.Nodes(ctx, sshpool.Filter{})
	if len(nodes) == 0 {
		return err
	}
	ids := make([]elastic.NodeID, len(nodes))
	for i, node := range nodes {
		ids[i] = node.ID
	}
	return errors.Join(err, pool.Stop(ctx, sshpool.StopOptions{Grace: deploy.NoGrace}, ids...))
}

// stopJobs comes first, or each node that is stopped would make room for another.
func stopJobs(ctx context.Context, pool *sshpool.Pool) error {
	sweeps, err := pool.Sweeps(ctx)
	var ids []sshpool.JobID
	for _, sweep := range sweeps {
		if sweep.Mine && sweep.Counts[sshpool.JobWaiting]+sweep.Counts[sshpool.JobRunning] > 0 {
			ids = append(ids, sweep.ID)
		}
	}
	if len(ids) == 0 {
		return err
	}
	return pool.StopJobs(ctx, sshpool.StopOptions{Grace: deploy.NoGrace}, ids...)
}

// removeTree also removes folders that a worker left read-only.
func removeTree(dir string) error {
	if os.RemoveAll(dir) == nil {
		return nil
	}
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = os.Chmod(path, 0o700) //nolint:gosec // Nothing runs in the lab any more to swap a link in.
		}
		return nil
	})
	return os.RemoveAll(dir)
}
