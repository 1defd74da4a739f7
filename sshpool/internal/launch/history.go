package launch

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/pool/pool/elastic"
	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/wire"
	"github.com/pool/pool/sshpool/internal/fleet"
	"github.com/pool/pool/sshpool/internal/remote"
)

// A host is passed over after this many refusals, or this many broken connections.
const (
	mostRefusals = 50
	mostCuts     = 2
)

// history is what a start has learnt from its failed attempts. The parts of an attempt add to it
// side by side.
type history struct {
	mu    sync.Mutex
	hosts map[*fleet.Host]hostHistory
	// workerFailures has one for each host on which the worker did not become ready.
	workerFailures []error
	// undoneRuns says, for each attempt that was undone after workers had run, which and why.
	undoneRuns []error
	// warned is how many of those the log has been told of.
	warned int
}

type hostHistory struct {
	// obstacle says why the host is passed over, unless it is noObstacle. Why says it in words.
	obstacle       obstacle
	why            string
	refusals, cuts int
}

type obstacle int

const (
	noObstacle obstacle = iota
	// refused and hostFailed last for one round of waiting, and workerFailed for the whole start.
	refused
	hostFailed
	workerFailed
)

func (h hostHistory) broken() bool { return h.obstacle == hostFailed || h.obstacle == workerFailed }

func (h *history) of(host *fleet.Host) hostHistory {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.hosts[host]
}

func (h *history) update(host *fleet.Host, change func(*hostHistory)) {
	h.mu.Lock()
	defer h.mu.Unlock()
	entry := h.hosts[host]
	change(&entry)
	h.hosts[host] = entry
}

// newRound gives the hosts another chance, except those on which the worker has failed.
func (h *history) newRound() {
	h.mu.Lock()
	defer h.mu.Unlock()
	for host, entry := range h.hosts {
		if entry.obstacle != workerFailed {
			entry.obstacle, entry.why = noObstacle, ""
			h.hosts[host] = entry
		}
	}
}

// cutShort is the error of a start that its caller or its pool has given up, or nil.
func (s *start) cutShort(ctx context.Context) error { return cmp.Or(ctx.Err(), s.Fleet.Closed()) }

// hostFailed turns the failure of a call, unless that is nil, into the end of the attempt.
func (s *start) hostFailed(ctx context.Context, host *fleet.Host, err error) error {
	source, unreadable := errors.AsType[*remote.SourceError](err)
	switch {
	case err == nil:
		return nil
	case s.cutShort(ctx) != nil:
		return s.cutShort(ctx)
	case wire.HasCode(err, wire.Superseded):
		s.Holder.Supersede()
		return elastic.ErrSuperseded
	case unreadable:
		return source
	}
	s.Fleet.Log.DebugContext(ctx, "a host failed a start", "error", err)
	s.history.update(host, func(h *hostHistory) {
		if remote.IsLost(err) && h.cuts < mostCuts {
			// The reservation died with the connection, but the files that arrived whole are kept.
			h.cuts++
		} else {
			h.obstacle, h.why = hostFailed, "failed: "+remote.Cause(err).Error()
		}
	})
	return &retryError{err.Error()}
}

// hostRefused ends the attempt. Most refusals are races, which a new claim in the host's snapshot
// explains. One that nothing explains, such as a port that an outsider holds, would come back
// forever, so the host is passed over at the third: a rival's reservation may have come and gone
// unseen once or twice.
func (s *start) hostRefused(ctx context.Context, p *part, refusal string) error {
	if err := s.cutShort(ctx); err != nil {
		return err
	}
	explained := p.hasNewClaims()
	s.history.update(p.host, func(h *hostHistory) {
		h.refusals++
		if h.refusals > mostRefusals || (h.refusals > 2 && !explained) {
			h.obstacle, h.why, h.refusals = refused, refusal, 0
		}
	})
	return &retryError{p.host.Name() + ": " + refusal}
}

// hasNewClaims reports whether the host shows a claim that the plan did not know of.
func (p *part) hasNewClaims() bool {
	known := map[string]bool{}
	for i := range p.shot.Claims {
		known[p.shot.Claims[i].Token] = true
	}
	return slices.ContainsFunc(p.host.Claims(), func(n record.Node) bool { return !known[n.Token] })
}

// workerFailed ends the attempt, and keeps the start from that host for good.
func (s *start) workerFailed(host *fleet.Host, failure error) error {
	s.history.workerFailures = append(s.history.workerFailures, failure)
	s.history.update(host, func(h *hostHistory) { h.obstacle, h.why = workerFailed, "the worker failed there" })
	return &retryError{"the worker did not become ready on " + host.Name()}
}
