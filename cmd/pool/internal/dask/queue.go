// Package dask is an [elastic.Queue] over the HTTP API of a Dask scheduler.
//
// Dask knows a worker by its name, so the worker must be started with --name "$POOL_NODE_ID".
// Workers of other names are left alone, and count toward what the scheduler wants.
package dask

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/pool/pool/elastic"
)

// Demand turns the number of workers that the scheduler wants into a number of nodes.
func (s *Scheduler) Demand(ctx context.Context) (elastic.Demand, error) {
	var target struct {
		Workers *int `json:"workers"`
	}
	if err := s.call(ctx, "api/v1/adaptive_target", nil, &target); err != nil {
		return elastic.Demand{}, err
	}
	if target.Workers == nil {
		return elastic.Demand{}, errors.New("the answer to adaptive_target has no number of workers")
	}
	workers, err := s.workers(ctx)
	if err != nil {
		return elastic.Demand{}, err
	}
	joined, wanted, own := map[elastic.NodeID]elastic.Load{}, *target.Workers, 0
	for _, w := range workers {
		if id, ok := w.node(); ok {
			joined[id], own = elastic.Load{Busy: joined[id].Busy || w.busy}, own+1
		} else {
			wanted--
		}
	}
	if wanted = max(wanted, 0); own > 0 {
		wanted = (wanted*len(joined) + own - 1) / own
	}
	return elastic.Demand{MinNodes: wanted, Joined: joined}, nil
}

// Retire has the scheduler move the node's results to other workers, and drop its workers.
// Dask declines if no other worker can take them. It runs again elsewhere a task that reaches
// the node between the two calls.
func (s *Scheduler) Retire(ctx context.Context, id elastic.NodeID) error {
	workers, err := s.workers(ctx)
	if err != nil {
		return err
	}
	var addresses []string
	for _, w := range workers {
		if node, _ := w.node(); node != id {
			continue
		}
		if w.busy {
			return elastic.ErrBusy
		}
		addresses = append(addresses, w.Address)
	}
	if addresses == nil {
		return nil
	}
	var retired map[string]json.RawMessage
	if err := s.call(ctx, "api/v1/retire_workers", map[string][]string{"workers": addresses}, &retired); err != nil {
		return err
	}
	if len(retired) < len(addresses) {
		return elastic.ErrBusy
	}
	return nil
}
