package api

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/pool/pool/elastic"
	"github.com/pool/pool/sshpool"
)

// leasedNodes are those that the client has started and that are to end with it.
type leasedNodes struct {
	mu sync.Mutex
	// batches has each node's batch, by host. Ids recur, so an id alone may by now be a stranger's.
	batches map[string]map[elastic.NodeID]string
}

func (l *leasedNodes) add(nodes []elastic.Node) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, node := range nodes {
		if node.Expiry == 0 {
			continue
		}
		if l.batches == nil {
			l.batches = map[string]map[elastic.NodeID]string{}
		}
		if l.batches[node.Host] == nil {
			l.batches[node.Host] = map[elastic.NodeID]string{}
		}
		l.batches[node.Host][node.ID] = node.Batch
	}
}

// stop ends and forgets them. It goes host by host, so that a silent one delays no other.
func (l *leasedNodes) stop(ctx context.Context, pool *sshpool.Pool) error {
	l.mu.Lock()
	batches := l.batches
	l.batches = nil
	l.mu.Unlock()
	hosts := slices.Sorted(maps.Keys(batches))
	errs := make([]error, len(hosts))
	var stopping sync.WaitGroup
	for i, host := range hosts {
		stopping.Go(func() { errs[i] = stopOn(ctx, pool, host, batches[host]) })
	}
	stopping.Wait()
	return errors.Join(errs...)
}

func stopOn(ctx context.Context, pool *sshpool.Pool, host string, batches map[elastic.NodeID]string) error {
	live, err := pool.Nodes(ctx, sshpool.Filter{Mine: true, Hosts: []string{host}})
	if errors.As(err, new(*sshpool.ConfigError)) {
		// A host leaves the inventory only once its nodes have ended.
		return nil
	}
	if err != nil {
		return errors.Join(errors.New("any nodes on "+host+" run on until their lease ends"), err)
	}
	var ids []elastic.NodeID
	for _, node := range live {
		if batch, started := batches[node.ID]; started && batch == node.Batch {
			ids = append(ids, node.ID)
		}
	}
	return pool.Stop(ctx, sshpool.StopOptions{}, ids...)
}
