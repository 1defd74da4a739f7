package main

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/pool/pool/elastic"
	"github.com/pool/pool/elastic/elastictest"
	"github.com/pool/pool/internal/bubble"
)

// connection plays the worker at the other end of one.
type connection struct {
	queue  *queue
	worker *worker
}

func (c connection) Take() (int, error) {
	select {
	case t := <-c.worker.assigned:
		return t.Line, nil
	default:
		return 0, nil
	}
}

func (c connection) Finish(line int) error {
	c.queue.finish(c.worker, line)
	return nil
}

func (c connection) Die() { c.queue.leave(c.worker) }

func TestTheQueueConforms(t *testing.T) {
	elastictest.RunQueue(t, func(*testing.T) elastictest.QueueSubject {
		q := newQueue(nil)
		return elastictest.QueueSubject{
			Queue: q,
			Sized: true,
			Submit: func(line int, req elastic.Request) error {
				q.add(task{Line: line, request: req})
				return nil
			},
			Join: func(node elastic.Node) (elastictest.QueueWorker, error) {
				return connection{q, q.join(hello{Node: node.ID, CPU: node.Resources.CPU})}, nil
			},
			Forget: func(id elastic.NodeID) error {
				q.reopen(id)
				return nil
			},
		}
	})
}

func TestATaskThatNoHostCouldHoldFailsAndTheOthersWaitOn(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		results := make(chan result)
		q := newQueue(results)
		for line, command := range []string{"true", "CPU=9 true", "CPU=2 true", "CPU=9 false"} {
			q.add(task{Line: line, request: requestOf(command)})
		}
		factory := elastictest.NewLab(elastictest.Host{Name: "a", CPU: 4}).Factory()
		go func() { _ = elastic.NewScaler(factory, q, elastic.Policy{}).Run(t.Context()) }()
		for _, line := range []int{1, 3} {
			assert.Equal(t, result{Line: line, Error: "9 CPUs: no host could ever hold the request"}, <-results)
		}
		demand, err := q.Demand(t.Context())
		assert.NoError(t, err)
		assert.Equal(t, []elastic.Request{{CPU: 1}, {CPU: 2}}, demand.Waiting)
	})
}
