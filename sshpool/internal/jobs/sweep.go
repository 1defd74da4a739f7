package jobs

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/remote"
)

// Unknown is the state of a job that no answering host holds. No host stores it.
const Unknown record.JobState = "unknown"

// Sweep is one sweep as all answering hosts together have it.
type Sweep struct {
	record.Sweep
	Account  string
	Holdings []*Holding
	// Parts cover its jobs in order, each with the copy that counts.
	Parts []Part
	// outranked are the other copies, which their hosts have yet to let go of.
	outranked []Part
}

// Holding is a host's part of a sweep.
type Holding struct {
	record.Holding
	Host *Host
}

// Part is some jobs that are alike. Its Holding is nil if no answering host has ever had them.
type Part struct {
	record.Run
	Holding *Holding
	// Hidden is set if what became of them turns on a host that does not answer.
	Hidden bool
}

// Shown is the state as a user knows it.
func (p *Part) Shown() record.JobState {
	switch {
	case p.Hidden:
		return Unknown
	case p.State == record.Leaving:
		return record.Waiting
	}
	return p.State
}

// merge goes through the holdings' outlines side by side.
func (s *Sweep) merge() {
	s.Parts, s.outranked = nil, nil
	rest := make([][]record.Run, len(s.Holdings))
	for i, holding := range s.Holdings {
		rest[i] = holding.Outline
	}
	var copies []Part
	for span := (record.Span{}); span.To < s.Size; {
		span, copies = record.Span{From: span.To, To: s.Size}, copies[:0]
		for i, holding := range s.Holdings {
			for len(rest[i]) > 0 && rest[i][0].To <= span.From {
				rest[i] = rest[i][1:]
			}
			switch {
			case len(rest[i]) == 0:
			case rest[i][0].From > span.From:
				span.To = min(span.To, rest[i][0].From)
			default:
				span.To = min(span.To, rest[i][0].To)
				copies = append(copies, Part{Run: rest[i][0], Holding: holding})
			}
		}
		s.choose(span, copies)
	}
}

func (s *Sweep) choose(span record.Span, copies []Part) {
	if len(copies) == 0 {
		s.Parts = append(s.Parts, Part{Run: record.Run{Span: span}, Hidden: true})
		return
	}
	slices.SortStableFunc(copies, func(a, b Part) int {
		return cmp.Or(cmp.Compare(b.Generation, a.Generation), distance(a.State)-distance(b.State))
	})
	for i, part := range copies {
		part.Span = span
		switch {
		case i == 0:
			part.Hidden = s.hides(&part)
			s.Parts = append(s.Parts, part)
		case part.State != record.Left:
			s.outranked = append(s.outranked, part)
		}
	}
}

// distance orders the copies of one generation, which are the two ends of a move.
func distance(state record.JobState) int {
	return slices.Index([]record.JobState{record.Leaving, record.Left}, state)
}

func (s *Sweep) hides(part *Part) bool {
	switch part.State {
	case record.Waiting, record.Done, record.Failed, record.Cancelled:
		return false
	case record.Leaving:
		return s.holding(part.Destination) == nil
	case record.Running:
		return len(part.Nodes) == 0 || slices.ContainsFunc(part.Nodes, func(n record.JobNode) bool { return s.holding(n.Holding) == nil })
	}
	return true
}

func (s *Sweep) find(is func(*Holding) bool) *Holding {
	if at := slices.IndexFunc(s.Holdings, is); at >= 0 {
		return s.Holdings[at]
	}
	return nil
}

func (s *Sweep) holding(id string) *Holding {
	return s.find(func(h *Holding) bool { return h.ID == id })
}

func (s *Sweep) on(host *Host) *Holding {
	return s.find(func(h *Holding) bool { return h.Host == host })
}

// within cuts the parts to some spans, which are in order and do not overlap.
func (s *Sweep) within(spans ...record.Span) (parts []Part) {
	for _, span := range spans {
		first, _ := slices.BinarySearchFunc(s.Parts, span.From+1, func(p Part, to int) int { return p.To - to })
		for _, part := range s.Parts[first:] {
			if part.Span = part.Within(span); part.Len() == 0 {
				break
			}
			parts = append(parts, part)
		}
	}
	return parts
}

// Count counts the jobs within some spans by their shown state.
func (s *Sweep) Count(spans ...record.Span) record.Counts {
	counts := record.Counts{}
	for _, part := range s.within(spans...) {
		counts[part.Shown()] += part.Len()
	}
	return counts
}

// partAt is the part with the job at a position, or nothing.
func (s *Sweep) partAt(position int) (Part, bool) {
	if parts := s.within(record.At(position)); len(parts) > 0 {
		return parts[0], true
	}
	return Part{}, false
}

// runs are the jobs in a state whose copy on a holding is the one that counts.
func (s *Sweep) runs(on *Holding, state record.JobState) (runs []record.Run) {
	for _, part := range s.Parts {
		if part.Holding == on && part.State == state {
			runs = append(runs, part.Run)
		}
	}
	return runs
}

// blocked reports whether the sweep still waits for its dependencies.
func (s *Sweep) blocked() bool {
	return s.find(func(h *Holding) bool { return !h.Blocked() }) == nil
}

// nextStamp is later than each stop and retry that the hosts know of, whatever the clocks say.
func (s *Sweep) nextStamp(now int64) int64 {
	for _, holding := range s.Holdings {
		now = max(now, holding.Stamp+1)
	}
	return now
}

// stopsLacking are those that other hosts have and one has not.
func (s *Sweep) stopsLacking(on *Holding) (stops []record.Stop) {
	has := map[int64]bool{}
	for _, holding := range slices.Concat([]*Holding{on}, s.Holdings) {
		for _, stop := range holding.Stops {
			if !has[stop.Stamp] && holding != on {
				stops = append(stops, stop)
			}
			has[stop.Stamp] = true
		}
	}
	return stops
}

func barred(h *Holding) string {
	return fmt.Sprintf("gets no more of this sweep, as %d attempts in a row failed there: %s", h.Misfires.Count, h.Misfires.Reason)
}

func causeOf(err error) string { return remote.Cause(err).Error() }
