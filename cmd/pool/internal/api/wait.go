package api

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/pool/pool/cmd/pool/internal/render"
	"github.com/pool/pool/elastic"
	"github.com/pool/pool/sshpool"
)

type waitParams struct {
	IDs idList `json:"ids"`
}

type waitResult struct {
	Nodes  []elastic.Node  `json:"nodes"`
	Sweeps []sshpool.Sweep `json:"sweeps"`
	Jobs   []sshpool.Job   `json:"jobs"`
	// Failed is set where pool wait would exit with 1.
	Failed bool `json:"failed"`
}

func (s *Server) wait(ctx context.Context, p waitParams) (any, error) {
	ctx, cancel := s.whileAttended(ctx)
	defer cancel()
	nodeIDs, jobIDs := p.IDs.split()
	var nodes []elastic.Node
	var list sshpool.JobList
	both, ctx := errgroup.WithContext(ctx)
	both.Go(func() (err error) {
		nodes, err = s.Pool.Wait(ctx, nodeIDs...)
		return err
	})
	if len(jobIDs) > 0 {
		both.Go(func() (err error) {
			list, err = s.Pool.WaitJobs(ctx, nil, jobIDs...)
			return err
		})
	}
	if err := both.Wait(); err != nil {
		return nil, err
	}
	failed := slices.ContainsFunc(nodes, elastic.Node.Failed) || slices.ContainsFunc(list.Sweeps, func(sweep sshpool.Sweep) bool { return !render.AllDone(sweep) })
	return waitResult{Nodes: render.OrEmpty(nodes), Sweeps: render.OrEmpty(list.Sweeps), Jobs: render.OrEmpty(list.Jobs), Failed: failed}, nil
}
