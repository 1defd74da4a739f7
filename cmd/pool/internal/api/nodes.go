package api

import (
	"cmp"
	"context"
	"time"

	"github.com/pool/pool/cmd/pool/internal/render"
	"github.com/pool/pool/deploy"
	"github.com/pool/pool/elastic"
	"github.com/pool/pool/sshpool"
)

// gangParams shape the nodes of one start or job.
type gangParams struct {
	Count   int    `json:"count"`
	PerHost int    `json:"per_host"`
	Same    string `json:"same"`
}

type startParams struct {
	workerParams
	gangParams
	Wait  duration `json:"wait"`
	Queue bool     `json:"queue"`
}

func (s *Server) start(ctx context.Context, p startParams) (any, error) {
	w, err := s.workerOf(p.workerParams)
	if err != nil {
		return nil, err
	}
	if w.Lease == deploy.NoLease && w.Leader != nil {
		// A leader that ended with this process would leave its followers without one.
		w.Leader = new(*w.Leader)
		w.Leader.Lease = deploy.NoLease
	}
	if w.Lease != deploy.NoLease || p.Wait > 0 {
		var cancel context.CancelFunc
		ctx, cancel = s.whileAttended(ctx)
		defer cancel()
	}
	options := sshpool.StartOptions{Count: p.Count, PerHost: p.PerHost, Same: p.Same, Wait: time.Duration(p.Wait), Queue: p.Queue}
	nodes, err := s.Pool.Start(ctx, w, options)
	s.leased.add(nodes)
	return map[string]any{"nodes": nodes}, err
}

type nodesParams struct {
	Mine   bool              `json:"mine"`
	Owner  string            `json:"owner"`
	Worker string            `json:"worker"`
	Tags   map[string]string `json:"tags"`
	Hosts  []string          `json:"hosts"`
	Ended  bool              `json:"ended"`
	Since  time.Time         `json:"since"`
	Failed bool              `json:"failed"`
	Usage  bool              `json:"usage"`
}

func (s *Server) nodes(ctx context.Context, p nodesParams) (any, error) {
	nodes, err := s.Pool.Nodes(ctx, sshpool.Filter(p))
	return map[string]any{"nodes": render.OrEmpty(nodes), "unreachable": render.OrEmpty(silentHosts(err))}, unlessPartial(err)
}

type watchParams struct {
	Name string `json:"name"`
}

// eventParams are those of the notification "event".
type eventParams struct {
	callParams
	Kind elastic.EventKind `json:"kind"`
	Node elastic.Node      `json:"node"`
}

func (s *Server) watch(ctx context.Context, p watchParams) (any, error) {
	if p.Name == "" {
		return nil, mistake("watch needs the name of a worker")
	}
	ctx, cancel := s.whileAttended(ctx)
	defer cancel()
	factory := s.Pool.Factory(deploy.Worker{Name: p.Name})
	defer factory.Close()
	return nil, factory.Watch(ctx, func(e elastic.Event) {
		// A failure ends the context as well.
		_ = s.conn.Notify(ctx, "event", eventParams{callParams{callOf(ctx)}, e.Kind, e.Node})
	})
}

type stopParams struct {
	IDs   idList    `json:"ids"`
	Grace *duration `json:"grace"`
}

func (s *Server) stop(ctx context.Context, p stopParams) (any, error) {
	var options sshpool.StopOptions
	if p.Grace != nil {
		options.Grace = cmp.Or(time.Duration(*p.Grace), deploy.NoGrace)
	}
	nodes, jobs := p.IDs.split()
	return nil, s.Pool.StopWithJobs(ctx, options, nodes, jobs)
}
