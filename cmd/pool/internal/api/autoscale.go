package api

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/pool/pool/cmd/pool/internal/rpc"
	"github.com/pool/pool/deploy"
	"github.com/pool/pool/elastic"
	"github.com/pool/pool/sshpool"
)

type autoscaleParams struct {
	workerParams
	MinNodes    int      `json:"min_nodes"`
	MaxNodes    int      `json:"max_nodes"`
	MaxStarting int      `json:"max_starting"`
	MaxStarts   int      `json:"max_starts"`
	NodeSize    request  `json:"node_size"`
	IdleTimeout duration `json:"idle_timeout"`
	JoinTimeout duration `json:"join_timeout"`
	Interval    duration `json:"interval"`
	// Fresh says that no earlier master has used the worker's name.
	Fresh bool `json:"fresh"`
	// Cordon says that the client answers "cordon".
	Cordon bool `json:"cordon"`
}

// failureParams are those of the notification "failure".
type failureParams struct {
	callParams
	Failure elastic.Failure `json:"failure"`
}

func (p autoscaleParams) policy() elastic.Policy {
	return elastic.Policy{
		MinNodes:    p.MinNodes,
		MaxNodes:    p.MaxNodes,
		MaxStarting: p.MaxStarting,
		MaxStarts:   p.MaxStarts,
		NodeSize:    elastic.Request(p.NodeSize),
		IdleTimeout: time.Duration(p.IdleTimeout),
		JoinTimeout: time.Duration(p.JoinTimeout),
		Interval:    time.Duration(p.Interval),
	}
}

func (s *Server) autoscale(ctx context.Context, p autoscaleParams) (any, error) {
	call := callParams{callOf(ctx)}
	if call.Call == "" {
		return nil, mistake("autoscale needs an id")
	}
	w, err := s.workerOf(p.workerParams)
	if err != nil {
		return nil, err
	}
	policy := p.policy()
	if err := policy.Validate(); err != nil {
		return nil, mistake("%v", err)
	}
	ctx, cancel := s.whileAttended(ctx)
	defer cancel()
	running, end := context.WithCancelCause(ctx)
	defer end(nil)
	policy.Logger = s.Logger()
	policy.OnFailure = func(f elastic.Failure) { _ = s.conn.Notify(running, "failure", failureParams{call, f}) }
	factory := &callFactory{Factory: s.Pool.Factory(w), fresh: p.Fresh}
	defer factory.Close()
	client := clientQueue{conn: s.conn, call: call, hopeless: func(cause error) {
		// Otherwise an edit of the config has taken the hosts away, and the next may bring them back.
		if !factory.hasCreated.Load() {
			end(cause)
		}
	}}
	var queue elastic.Queue = client
	if p.Cordon {
		queue = cordoningQueue{client}
	}
	scaler := elastic.NewScaler(factory, queue, policy)
	defer s.scalers.add(call.Call, scaler)()

	end(scaler.Run(running))
	cause := context.Cause(running)
	if w.Lease != deploy.NoLease && !errors.Is(cause, elastic.ErrSuperseded) {
		s.stopGroup(context.WithoutCancel(ctx), w, factory, scaler.Status())
	}
	return nil, cause
}

func (s *Server) stopGroup(ctx context.Context, w deploy.Worker, factory *callFactory, last elastic.Status) {
	err := factory.shutdownKnown(ctx, last)
	if err == nil && w.Leader != nil {
		// Only an empty group's leader is stopped.
		_, err = s.Pool.Scale(ctx, w, sshpool.Target{})
	}
	if err != nil {
		s.Logger().WarnContext(ctx, "some nodes run on until their lease ends", "error", err)
	}
}

// scalers are those of the autoscale calls that are running.
type scalers struct{ byCall sync.Map }

func (s *scalers) add(call rpc.ID, scaler *elastic.Scaler) (remove func()) {
	s.byCall.Store(call, scaler)
	return func() { s.byCall.Delete(call) }
}

func (s *scalers) find(call rpc.ID) (*elastic.Scaler, error) {
	scaler, found := s.byCall.Load(call)
	if !found {
		return nil, mistake("no autoscale is running under the id %s", call)
	}
	return scaler.(*elastic.Scaler), nil
}

func (s *Server) wake(_ context.Context, p callParams) (any, error) {
	scaler, err := s.scalers.find(p.Call)
	if err == nil {
		scaler.Wake()
	}
	return nil, err
}

func (s *Server) scaler(_ context.Context, p callParams) (any, error) {
	scaler, err := s.scalers.find(p.Call)
	if err != nil {
		return nil, err
	}
	return scaler.Status(), nil
}
