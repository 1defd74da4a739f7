package api

import (
	"context"

	"github.com/pool/pool/cmd/pool/internal/render"
	"github.com/pool/pool/deploy"
	"github.com/pool/pool/sshpool"
)

type submitParams struct {
	workerParams
	gangParams
	Indexes []int           `json:"indexes"`
	Each    [][]string      `json:"each"`
	Retries int             `json:"retries"`
	After   []sshpool.JobID `json:"after"`
}

func (s *Server) submit(ctx context.Context, p submitParams) (any, error) {
	// To the library an empty list is none at all, which makes one job.
	if (p.Indexes != nil || p.Each != nil) && len(p.Indexes)+len(p.Each) == 0 {
		return nil, mistake("the list of jobs is empty")
	}
	w, err := s.workerOf(p.workerParams)
	if err != nil {
		return nil, err
	}
	if p.Worker["lease"] == nil {
		// The config's lease is for a master that stays.
		w.Lease = deploy.NoLease
	}
	if s.PinJobs && len(w.Request.Hosts) == 0 {
		for _, host := range s.Config().Hosts {
			w.Request.Hosts = append(w.Request.Hosts, host.Name)
		}
	}
	id, err := s.Pool.Submit(ctx, w, sshpool.SubmitOptions{
		Indexes: p.Indexes,
		Each:    p.Each,
		Retries: p.Retries,
		After:   p.After,
		Count:   p.Count,
		PerHost: p.PerHost,
		Same:    p.Same,
	})
	return map[string]any{"id": id}, err
}

type jobsParams struct {
	IDs []sshpool.JobID `json:"ids"`
}

func (s *Server) jobs(ctx context.Context, p jobsParams) (any, error) {
	if len(p.IDs) > 0 {
		return s.Pool.Jobs(ctx, p.IDs...)
	}
	sweeps, err := s.Pool.Sweeps(ctx)
	return sshpool.JobList{Sweeps: render.OrEmpty(sweeps), Jobs: []sshpool.Job{}, Unreachable: render.OrEmpty(silentHosts(err))}, unlessPartial(err)
}

type retryParams struct {
	jobsParams
	Force bool `json:"force"`
}

func (s *Server) retry(ctx context.Context, p retryParams) (any, error) {
	retried, err := s.Pool.Retry(ctx, sshpool.RetryOptions{Force: p.Force}, p.IDs...)
	return map[string]int{"retried": retried}, err
}

func (s *Server) balance(ctx context.Context, _ noParams) (any, error) {
	ctx, cancel := s.whileAttended(ctx)
	defer cancel()
	return nil, s.Pool.Balance(ctx, nil)
}
