//go:build linux

package server

import (
	"context"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/pool/pool/sshpool/internal/agent/cgroup"
	"github.com/pool/pool/sshpool/internal/agent/probe"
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
	cards := s.readCards(claims)
	wait.Pause(ctx, leastSpan-time.Since(before.at))
	now := s.takeSample(claims)
	s.meter.last = now
	usage := map[string]wire.Usage{}
	for _, node := range claims {
		t, seen := now.nodes[node.Token]
		if !seen {
			continue
		}
		busy := float64(max(t.cpu-before.nodes[node.Token].cpu, 0)) / float64(now.at.Sub(before.at))
		use := wire.Usage{CPU: math.Round(busy*10) / 10, Memory: t.memory, GPU: record.Unread}
		if utilization, known := probe.UtilizationOf(cards, node.Grant.LastingIDs()); known {
			use.GPU = utilization.Mean
		}
		usage[node.Token] = use
	}
	return usage, nil
}

// readCards asks nvidia-smi only if a node holds a card.
func (s *server) readCards(claims []record.Node) []record.Card {
	if !slices.ContainsFunc(claims, func(n record.Node) bool { return len(n.Grant.GPUs) > 0 }) {
		return nil
	}
	s.machine().Refresh(wire.LookArgs{GPUWait: wire.GPUGlance})
	return s.machine().Capacity(claims).Cards
}

// takeSample adds up the processes of a node that has no cgroup, and leaves it out if they cannot be seen.
func (s *server) takeSample(claims []record.Node) sample {
	taken := sample{at: time.Now(), nodes: map[string]tally{}}
	scan := sync.OnceValues(s.sys.Table.Scan)
	for _, node := range claims {
		if !node.Committed() {
			continue
		}
		if cpu, memory, known := cgroup.OfNode(s.sys.Disk, node.UID, node.Claim).Use(); known {
			taken.nodes[node.Token] = tally{cpu, memory}
			continue
		}
		table, err := scan()
		if err != nil {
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
