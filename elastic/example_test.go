package elastic_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/pool/pool/elastic"
	"github.com/pool/pool/elastic/elastictest"
)

// backlog is a Queue whose tasks wait for good.
type backlog []elastic.Request

func (b backlog) Demand(context.Context) (elastic.Demand, error) {
	return elastic.Demand{Waiting: b}, nil
}

func (backlog) Retire(context.Context, elastic.NodeID) error { return nil }

func ExampleScaler() {
	factory := elastictest.NewLab(elastictest.Host{Name: "big", CPU: 64}).Factory()
	queue := backlog{{CPU: 1}, {CPU: 2}, {CPU: 1}}
	policy := elastic.Policy{MaxNodes: 20, IdleTimeout: time.Minute, NodeSize: elastic.Request{CPU: 4}}

	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error)
	go func() { ended <- elastic.NewScaler(factory, queue, policy).Run(ctx) }()

	_ = factory.Watch(ctx, func(event elastic.Event) {
		if event.Kind == elastic.NodeReady {
			fmt.Println(event.Node.ID, "has", event.Node.Resources.CPU, "CPUs")
			cancel()
		}
	})
	fmt.Println(<-ended)
	// The nodes outlive Run, for a master that restarts.
	fmt.Println(elastic.ShutdownAll(context.Background(), factory))
	// Output:
	// big:1 has 4 CPUs
	// context canceled
	// <nil>
}

func ExampleCompose() {
	lab := elastictest.NewLab(elastictest.Host{Name: "lab", CPU: 4}).Factory()
	cloud := elastictest.NewLab(elastictest.Host{Name: "cloud", CPU: 4}).Factory()
	factory := elastic.Compose(lab, cloud)
	for range 3 {
		node, err := factory.Create(context.Background(), elastic.Request{CPU: 4})
		if errors.Is(err, elastic.ErrNoCapacity) {
			fmt.Println("not now")
			continue
		}
		fmt.Println(node.Host)
	}
	// Output:
	// lab
	// cloud
	// not now
}

func ExampleSelf() {
	switch self, err := elastic.Self(); {
	case errors.Is(err, elastic.ErrNotWorker):
		fmt.Println("this is the master")
	case err != nil:
		fmt.Println(err)
	default:
		fmt.Println(self.ID, "has", self.Resources.CPU, "CPUs, and calls", self.Master)
	}
}
