package sshpool

import (
	"cmp"
	"context"
	"fmt"
	"maps"

	"github.com/pool/pool/deploy"
	"github.com/pool/pool/elastic"
)

// workerFor is the worker of one node. Its error tells a fault of the request, which concerns one
// task, from a fault of the worker, which concerns them all.
func (f *Factory) workerFor(ctx context.Context, req elastic.Request) (deploy.Worker, error) {
	w := f.worker
	w.Request = withDefaults(req, w.Request)
	if err := validate(w); err != nil {
		if validate(f.worker) != nil {
			return w, alsoError{err, elastic.ErrUnusable}
		}
		return w, alsoError{err, elastic.ErrUnsatisfiable}
	}
	var err error
	w.Request.Hosts, err = f.inInventory(ctx, w.Request.Hosts)
	if err != nil {
		return w, alsoError{err, elastic.ErrUnsatisfiable}
	}
	if w.Leader != nil {
		w.Leader = new(*w.Leader)
		w.Leader.Request.Hosts, err = f.inInventory(ctx, w.Leader.Request.Hosts)
	}
	if err != nil {
		return w, alsoError{err, elastic.ErrUnusable}
	}
	return w, nil
}

// inInventory leaves out the hosts that have left the inventory, as a queue's requests outlive a
// config. It fails if that leaves none, which would otherwise mean any host.
func (f *Factory) inInventory(ctx context.Context, names []string) ([]string, error) {
	var present, missing []string
	for _, name := range names {
		if f.pool.fleet.Host(name) != nil {
			present = append(present, name)
		} else {
			missing = append(missing, name)
		}
	}
	if present == nil {
		_, err := f.pool.hosts(missing)
		return nil, err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, name := range missing {
		if !f.warned[name] {
			f.warned[name] = true
			f.pool.fleet.Log.WarnContext(ctx, fmt.Sprintf("there is no host %q in the inventory; using the request's other hosts", name))
		}
	}
	return present, nil
}

func withDefaults(req, base elastic.Request) elastic.Request {
	if req.CPU == 0 && req.MaxCPU == 0 {
		req.CPU, req.MaxCPU = base.CPU, base.MaxCPU
	}
	req.Memory = cmp.Or(req.Memory, base.Memory)
	req.Scratch = cmp.Or(req.Scratch, base.Scratch)
	req.GPU = cmp.Or(req.GPU, base.GPU)
	req.GPUMemory = cmp.Or(req.GPUMemory, base.GPUMemory)
	req.GPUShare = cmp.Or(req.GPUShare, base.GPUShare)
	req.Exclusive = req.Exclusive || base.Exclusive
	if len(req.Hosts) == 0 {
		req.Hosts = base.Hosts
	}
	labels := map[string]string{}
	maps.Copy(labels, base.Labels)
	maps.Copy(labels, req.Labels)
	req.Labels = labels
	return req
}
