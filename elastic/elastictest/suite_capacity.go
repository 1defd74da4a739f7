package elastictest

import (
	"errors"
	"slices"
	"sync"

	"github.com/pool/pool/elastic"
)

func checkResources(t *trial) {
	if got := t.create(elastic.Request{}).Resources; got.CPU < 1 || len(got.GPUs) != 0 {
		t.Errorf("the zero request got %+v; want a CPU and no GPU", got)
	}
	req := elastic.Request{CPU: 2, Memory: elastic.GiB, Scratch: elastic.MiB, GPU: 1, Labels: t.host.Labels, Hosts: []string{t.host.Name}}
	first := t.create(req).Resources
	if first.CPU < req.CPU || first.Memory < req.Memory || first.Scratch < req.Scratch || len(first.GPUs) != 1 {
		t.Fatalf("a request for %v got %+v", req, first)
	}
	if second := t.create(elastic.Request{CPU: 1, GPU: 1}).Resources; len(second.GPUs) != 1 || slices.Equal(second.GPUs, first.GPUs) {
		t.Errorf("two nodes got the GPUs %v and %v; want one each", first.GPUs, second.GPUs)
	}
}

func checkRanges(t *trial) {
	if got := t.create(elastic.Request{CPU: 1, MaxCPU: 2}).Resources.CPU; got != 2 {
		t.Fatalf("1-2 CPUs on an empty host got %d", got)
	}
	t.refuses(elastic.Request{CPU: 3, MaxCPU: 8}, elastic.ErrNoCapacity)
	if got := t.create(elastic.Request{CPU: 1, MaxCPU: 8}).Resources.CPU; got != 2 {
		t.Errorf("1-8 CPUs with 2 free got %d", got)
	}
}

func checkExclusive(t *trial) {
	small := t.create(elastic.Request{})
	t.refuses(elastic.Request{Exclusive: true}, elastic.ErrNoCapacity)
	t.shutdown(small.ID)
	if got := t.create(elastic.Request{Exclusive: true}).Resources.CPU; got != t.host.CPU {
		t.Errorf("an exclusive node got %d of %d CPUs", got, t.host.CPU)
	}
	t.refuses(elastic.Request{}, elastic.ErrNoCapacity)
}

func checkRefusals(t *trial) {
	holder := t.create(elastic.Request{CPU: 2, Memory: t.host.Memory, Scratch: t.host.Scratch, GPU: t.host.GPU})
	for _, req := range []elastic.Request{{CPU: 3}, {Memory: elastic.MiB}, {Scratch: elastic.MiB}, {GPU: 1}} {
		t.refuses(req, elastic.ErrNoCapacity)
	}
	for _, req := range []elastic.Request{
		{CPU: t.host.CPU + 1}, {Memory: 2 * t.host.Memory}, {Scratch: 2 * t.host.Scratch}, {GPU: t.host.GPU + 1},
		{Labels: map[string]string{"rack": "b"}},
	} {
		t.refuses(req, elastic.ErrUnsatisfiable)
	}
	if _, err := t.Factory.Create(t.ctx(), elastic.Request{CPU: -1}); err == nil || errors.Is(err, elastic.ErrNoCapacity) {
		t.Errorf("an invalid request returned %v; want an error that waiting does not cure", err)
	}
	t.same(t.nodes(t.Factory), holder)
}

func checkRace(t *trial) {
	nodes, errs := make([]elastic.Node, 3*t.host.CPU), make([]error, 3*t.host.CPU)
	ctx := t.ctx()
	var racers sync.WaitGroup
	for i := range nodes {
		racers.Go(func() { nodes[i], errs[i] = t.Factory.Create(ctx, elastic.Request{CPU: 1}) })
	}
	racers.Wait()
	var winners []elastic.Node
	for i, err := range errs {
		if err == nil {
			winners = append(winners, nodes[i])
		} else if !errors.Is(err, elastic.ErrNoCapacity) {
			t.Errorf("a loser got %v; want ErrNoCapacity", err)
		}
	}
	if distinct := slices.Compact(idsOf(winners)); len(winners) != t.host.CPU || len(distinct) != len(winners) {
		t.Fatalf("%d CPUs went to %v", t.host.CPU, idsOf(winners))
	}
	t.same(t.nodes(t.Factory), winners...)
}

func checkCapacityReturns(t *trial) {
	for range 3 {
		node := t.create(t.everything())
		t.refuses(elastic.Request{}, elastic.ErrNoCapacity)
		t.shutdown(node.ID)
	}
}

func (t *trial) everything() elastic.Request {
	return elastic.Request{CPU: t.host.CPU, Memory: t.host.Memory, Scratch: t.host.Scratch, GPU: t.host.GPU}
}
