//go:build linux

package server

import (
	"context"
	"math"
	"time"

	"github.com/pool/pool/sshpool/internal/agent/proc"
	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/wait"
	"github.com/pool/pool/sshpool/internal/agent/wire"
)

// CPU use is a difference of two samples, at least leastSpan and at most mostSpan apart.
const (
	leastSpan = 200 * time.Millisecond
	mostSpan  = time.Minute
)

type meter struct {
	mu   wait.Mutex
	last sample
}

type sample struct {
	at    time.Time
	nodes map[string]tally
}

type tally struct {
	cpu    time.Duration
	memory int64
}

func (s *server) measure(ctx context.Context, _ wire.None) (map[string]wire.Usage, error) {
	s.meter.mu.Lock()
	defer s.meter.mu.Unlock()
	claims := s.ledger.Read().Claims
	before := s.meter.last
	stale := time.Since(before.at) > mostSpan
	for _, node := range claims {
		_, seen := before.nodes[node.Token]
		stale = stale || !seen
	}
	if stale {
		before = s.takeSample(claims)
	}
	wait.Pause(ctx, leastSpan-time.Since(before.at))
	now := s.takeSample(claims)
	s.meter.last = now
	usage := map[string]wire.Usage{}
	for token, t := range now.nodes {
		busy := float64(max(t.cpu-before.nodes[token].cpu, 0)) / float64(now.at.Sub(before.at))
		usage[token] = wire.Usage{CPU: math.Round(busy*10) / 10, Memory: t.memory}
	}
	return usage, nil
}

// takeSample leaves out the nodes whose processes cannot be seen.
func (s *server) takeSample(claims []record.Node) sample {
	taken := sample{at: time.Now(), nodes: map[string]tally{}}
	table, err := s.sys.Table.Scan()
	if err != nil {
		return taken
	}
	for _, node := range claims {
		if !node.Committed() {
			continue
		}
		for _, p := range table.Members(proc.TreeOf(node)) {
			t := taken.nodes[node.Token]
			t.cpu += p.CPU
			if p.Process != node.Process {
				t.memory += p.Resident
			}
			taken.nodes[node.Token] = t
		}
	}
	return taken
}
