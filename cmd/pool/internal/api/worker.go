package api

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"path/filepath"
	"slices"
	"time"

	"github.com/pool/pool/deploy"
	"github.com/pool/pool/elastic"
)

// workerParams describe a worker as a command line does: one from the config, and keys that win over it.
type workerParams struct {
	Base   string                     `json:"base"`
	Worker map[string]json.RawMessage `json:"worker"`
	Name   string                     `json:"name"`
	// Dir is where relative paths start.
	Dir string `json:"dir"`
	// Defaults are an adapter's own choices, which must not win over its user's worker in the config.
	Defaults struct {
		Env   map[string]string `json:"env"`
		Grace duration          `json:"grace"`
		Lease duration          `json:"lease"`
	} `json:"defaults"`
}

func (p workerParams) withDefaults(w deploy.Worker) deploy.Worker {
	w.Grace = cmp.Or(w.Grace, time.Duration(p.Defaults.Grace))
	w.Lease = cmp.Or(w.Lease, time.Duration(p.Defaults.Lease))
	if p.Defaults.Env != nil {
		env := maps.Clone(p.Defaults.Env)
		maps.Copy(env, w.Env)
		w.Env = env
	}
	return w
}

func (s *Server) workerOf(p workerParams) (deploy.Worker, error) {
	config := s.Config()
	base, found := config.Workers[p.Base]
	if !found && p.Base != "" {
		return base, mistake("the config has no worker %q; it has %q", p.Base, slices.Sorted(maps.Keys(config.Workers)))
	}
	base.Name = cmp.Or(p.Name, base.Name)
	// A host's extra_args are meant for the config's commands.
	base.NoExtraArgs = p.Worker["command"] != nil
	dir, err := filepath.Abs(p.Dir)
	if err != nil {
		return base, err
	}
	object, err := json.Marshal(p.Worker)
	if err != nil {
		return base, err
	}
	return config.ParseWorker(p.withDefaults(base), object, dir)
}

func (s *Server) check(_ context.Context, p workerParams) (any, error) {
	w, err := s.workerOf(p)
	r := w.Request
	request := elastic.NodeRequest{
		CPU:       r.CPU,
		MaxCPU:    r.MaxCPU,
		Memory:    r.Memory,
		Scratch:   r.Scratch,
		GPU:       r.GPU,
		GPUMemory: r.GPUMemory,
		GPUShare:  r.GPUShare,
		Exclusive: r.Exclusive,
	}
	return map[string]any{"name": w.Name, "request": request}, err
}
