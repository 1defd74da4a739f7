package api

import (
	"context"
	"fmt"
	"time"

	"github.com/pool/pool/cmd/pool/internal/rpc"
	"github.com/pool/pool/elastic"
)

// clientQueue is the client's task queue, which it reaches by calling the client.
type clientQueue struct {
	conn *rpc.Conn
	call callParams
	// hopeless is told if no host could hold the worker itself.
	hopeless func(cause error)
}

// demand is the client's answer to "demand".
type demand struct {
	Waiting   []request               `json:"waiting"`
	MinNodes  int                     `json:"min_nodes"`
	Joined    map[elastic.NodeID]load `json:"joined"`
	Anonymous bool                    `json:"anonymous"`
}

type load struct {
	Busy     bool              `json:"busy"`
	Free     elastic.Resources `json:"free"`
	LastBusy time.Time         `json:"last_busy"`
}

// request is written as the Scaler's status writes one.
type request struct {
	CPU       int               `json:"cpu"`
	MaxCPU    int               `json:"max_cpu"`
	Memory    elastic.Bytes     `json:"memory"`
	Scratch   elastic.Bytes     `json:"scratch"`
	GPU       int               `json:"gpu"`
	GPUMemory elastic.Bytes     `json:"gpu_memory"`
	GPUShare  int               `json:"gpu_share"`
	Exclusive bool              `json:"exclusive"`
	Labels    map[string]string `json:"labels"`
	Hosts     []string          `json:"hosts"`
}

// nodeParams are those of "retire" and "cordon".
type nodeParams struct {
	callParams
	Node elastic.NodeID `json:"node"`
}

// ask takes no null for an answer, as a handler that forgot to return one would call every node idle.
func (q clientQueue) ask(ctx context.Context, method string, params, into any) error {
	answer, err := q.conn.Ask(ctx, method, params)
	if err != nil {
		return err
	}
	if string(answer) == "null" {
		return fmt.Errorf("the answer to %s is null", method)
	}
	if err := decodeStrictly(answer, into); err != nil {
		return fmt.Errorf("the answer to %s: %w", method, err)
	}
	return nil
}

func (q clientQueue) Demand(ctx context.Context) (elastic.Demand, error) {
	var answer demand
	if err := q.ask(ctx, "demand", q.call, &answer); err != nil {
		return elastic.Demand{}, err
	}
	d := elastic.Demand{MinNodes: answer.MinNodes, Joined: map[elastic.NodeID]elastic.Load{}, Anonymous: answer.Anonymous}
	for _, waiting := range answer.Waiting {
		d.Waiting = append(d.Waiting, elastic.Request(waiting))
	}
	for id, each := range answer.Joined {
		d.Joined[id] = elastic.Load(each)
	}
	return d, nil
}

func (q clientQueue) Retire(ctx context.Context, id elastic.NodeID) error {
	var answer struct {
		Retired bool `json:"retired"`
	}
	err := q.ask(ctx, "retire", nodeParams{q.call, id}, &answer)
	if err == nil && !answer.Retired {
		return elastic.ErrBusy
	}
	return err
}

// Reject need not tell the client, which hears of the request as of any failure.
func (q clientQueue) Reject(_ context.Context, req elastic.Request, cause error) {
	if req.Equal(elastic.Request{}) {
		q.hopeless(cause)
	}
}

// cordoningQueue is a client's queue that answers "cordon" too.
type cordoningQueue struct{ clientQueue }

func (q cordoningQueue) Cordon(ctx context.Context, id elastic.NodeID) error {
	_, err := q.conn.Ask(ctx, "cordon", nodeParams{q.call, id})
	return err
}
