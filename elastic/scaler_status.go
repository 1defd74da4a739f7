package elastic

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"
)

// Status says what runs, what waits and why, and what is backing off. It never blocks and asks
// nobody, so any goroutine may call it at any time. Before Run it is empty. After Run it has only
// the nodes that were left running.
func (s *Scaler) Status() Status {
	if latest := s.status.Load(); latest != nil {
		return latest.clone()
	}
	return Status{}.clone()
}

// publish stores the status first, so that Policy.OnFailure finds its failure's effects there.
func (s *Scaler) publish(status Status, failures []Failure) {
	s.status.Store(&status)
	if s.policy.OnFailure == nil {
		return
	}
	for _, failure := range failures {
		s.policy.OnFailure(failure)
	}
}

func (r *run) status() Status {
	status := Status{Running: true, At: time.Now(), Waiting: r.waits, Backoffs: r.backoffs()}
	for _, kind := range []FailureKind{FailedDemand, FailedList, FailedWatch} {
		if failure, failing := r.complaints[kind]; failing {
			status.Failing = append(status.Failing, failure)
		}
	}
	for _, e := range r.counted() {
		status.Nodes = append(status.Nodes, e.status())
		if e.failing != nil {
			status.Failing = append(status.Failing, *e.failing)
		}
	}
	for _, m := range r.unlisted {
		status.Nodes = append(status.Nodes, m.status())
	}
	for _, c := range r.creates {
		status.Nodes = append(status.Nodes, c.status())
	}
	return status
}

// finalStatus leaves out the starts, which have been cancelled.
func (r *run) finalStatus() Status {
	nodes := slices.DeleteFunc(r.status().Nodes, func(n NodeStatus) bool { return n.Node.ID == "" })
	return Status{At: time.Now(), Nodes: nodes}
}

// backoffs leaves out the setbacks that hold nothing up: their wait is over, and no try followed.
func (r *run) backoffs() (backoffs []Backoff) {
	setbacks := slices.SortedFunc(maps.Values(r.setbacks), func(a, b setback) int {
		return cmp.Or(a.until.Compare(b.until), cmp.Compare(a.at, b.at))
	})
	for _, s := range setbacks {
		key := shapeOf(s.request)
		beingTried := slices.ContainsFunc(r.creates, func(c *entry) bool { return c.State == Starting && shapeOf(c.order.reason) == key })
		if time.Now().Before(s.until) || (s.probing && beingTried) {
			backoffs = append(backoffs, Backoff{Request: s.request, Until: s.until, Err: s.err})
		}
	}
	return backoffs
}

func (m *member) status() NodeStatus {
	status := NodeStatus{Node: m.Node, Phase: m.phase()}
	if status.Phase == PhaseCordoned || status.Phase == PhaseStopping {
		status.Reason = m.whyLeaving
	}
	return status
}

func (m *member) phase() Phase {
	switch {
	case m.State == Unknown:
		return PhaseUnknown
	case m.going():
		return PhaseStopping
	case m.State != Running:
		return PhaseStarting
	case m.cordoned:
		return PhaseCordoned
	case !m.joined:
		return PhaseJoining
	case m.load.Busy:
		return PhaseBusy
	}
	return PhaseIdle
}

// complain notes the outcome of a call, and returns its failure or nil. Policy.OnFailure hears of
// each. The log gets an error once, and not again until it changes or has passed.
func (r *run) complain(ctx context.Context, kind FailureKind, id NodeID, err error) *Failure {
	if err == nil {
		delete(r.complaints, kind)
		return nil
	}
	if ctx.Err() != nil {
		return nil
	}
	if last, failing := r.complaints[kind]; !failing || last.Err.Error() != err.Error() {
		attrs := []any{"error", err}
		if id != "" {
			attrs = append(attrs, "node", id)
		}
		r.policy.Logger.WarnContext(ctx, kind.callWarning(), attrs...)
	}
	failure := r.noteFailure(Failure{Kind: kind, Node: id, Err: err})
	r.complaints[kind] = failure
	return &failure
}
