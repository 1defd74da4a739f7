package jobs

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/pool/pool/sshpool/internal/agent/record"
)

// ErrNotFound is a sweep or a job that no answering host knows.
var ErrNotFound = errors.New("no such sweep or job")

// AllJobs as an ID's Index stands for the whole sweep.
const AllJobs = -1

// ID names a sweep or one of its jobs.
type ID struct {
	Sweep string
	Index int
}

// ParseID reads "sweep" or "sweep/index".
func ParseID(text string) (ID, bool) {
	sweep, digits, isJob := strings.Cut(text, "/")
	if !isJob {
		return ID{sweep, AllJobs}, record.ValidSweepID(sweep)
	}
	index, err := strconv.ParseUint(digits, 10, 31)
	return ID{sweep, int(index)}, err == nil && record.ValidSweepID(sweep)
}

func (id ID) String() string {
	if id.Index == AllJobs {
		return id.Sweep
	}
	return record.Attempt{Sweep: id.Sweep, Index: id.Index}.JobID()
}

// Selection is some jobs of a sweep, as a lab had them.
type Selection struct {
	*Sweep
	// Spans are in order, and do not overlap.
	Spans []record.Span
}

func (s Selection) counts() record.Counts { return s.Count(s.Spans...) }

// in is the selection as a later lab has it. If that lacks the sweep, all of its jobs are unknown.
func (s Selection) in(lab *Lab) Selection {
	later := lab.Sweep(s.ID)
	if later == nil {
		later = &Sweep{Sweep: s.Sweep.Sweep, Account: s.Account}
		later.merge()
	}
	return Selection{later, s.Spans}
}

// Select finds sweeps and jobs, and returns one selection for each sweep, in the order of the ids.
func (w *Watch) Select(ctx context.Context, ids []ID) (*Lab, []Selection, error) {
	whole := func(lab *Lab) bool {
		return !slices.ContainsFunc(ids, func(id ID) bool { return lab.Sweep(id.Sweep) == nil || !lab.Sweep(id.Sweep).whole() })
	}
	lab, err := w.settle(ctx, func(lab *Lab) bool { return lab.heard() || (whole(lab) && w.outOfPatience(lab)) }, whole)
	if err != nil {
		return nil, nil, err
	}
	var selections []Selection
	for _, id := range ids {
		sweep := lab.Sweep(id.Sweep)
		if sweep == nil {
			return nil, nil, notFound(lab, id)
		}
		span, err := w.spanOf(ctx, sweep, id)
		if err != nil {
			return nil, nil, err
		}
		at := slices.IndexFunc(selections, func(s Selection) bool { return s.Sweep == sweep })
		if at < 0 {
			at, selections = len(selections), append(selections, Selection{Sweep: sweep})
		}
		selections[at].Spans = append(selections[at].Spans, span)
	}
	for i := range selections {
		selections[i].Spans = joined(selections[i].Spans)
	}
	return lab, selections, nil
}

// notFoundError is an ErrNotFound with a text of its own.
type notFoundError struct{ text string }

func (e *notFoundError) Error() string { return e.text }

func (e *notFoundError) Unwrap() error { return ErrNotFound }

func notFound(lab *Lab, id ID) error {
	for _, other := range lab.Foreign() {
		if other.ID == id.Sweep {
			return &foreignError{id, other.Account}
		}
	}
	if partial := lab.Partial(); partial != nil {
		return fmt.Errorf("no host that answers has sweep %s; %w", id.Sweep, partial)
	}
	return &notFoundError{"no host has sweep " + id.Sweep}
}

func (w *Watch) spanOf(ctx context.Context, sweep *Sweep, id ID) (record.Span, error) {
	if id.Index == AllJobs {
		return sweep.All(), nil
	}
	list, err := w.list(ctx, sweep)
	position, found := slices.BinarySearch(list.Indexes, id.Index)
	if err == nil && !found {
		err = &notFoundError{fmt.Sprintf("sweep %s has no job %d", id.Sweep, id.Index)}
	}
	return record.At(position), err
}

func joined(spans []record.Span) (all []record.Span) {
	slices.SortFunc(spans, func(a, b record.Span) int { return a.From - b.From })
	for _, span := range spans {
		if last := len(all) - 1; last >= 0 && span.From <= all[last].To {
			all[last].To = max(all[last].To, span.To)
		} else {
			all = append(all, span)
		}
	}
	return all
}

func among(selections []Selection) func(*Sweep) bool {
	return func(sweep *Sweep) bool {
		return slices.ContainsFunc(selections, func(s Selection) bool { return s.ID == sweep.ID })
	}
}

// countIn adds up the selected jobs as a later lab has them.
func countIn(lab *Lab, selections []Selection) record.Counts {
	counts := record.Counts{}
	for _, selection := range selections {
		for state, n := range selection.in(lab).counts() {
			counts[state] += n
		}
	}
	return counts
}

// Wait balances until the jobs have ended, through any outage, and returns them as they then are, or
// as they were when it was cut short. It shows progress each lab. It also returns when only jobs are
// left that no host has, although all answer.
func (w *Watch) Wait(ctx context.Context, selections []Selection, progress func(*Lab, []Selection)) (*Lab, []Selection, error) {
	w.beginOffering()
	var idle patience
	selections = slices.Clone(selections)
	lab, err := w.balance(ctx, allSweeps, func(lab *Lab) bool {
		counts := record.Counts{}
		for i, s := range selections {
			// One that was seen to end may be cleaned while the others go on.
			if was := s.counts(); !lab.cleaned[s.ID] || was.Unfinished()+was[Unknown] > 0 {
				selections[i] = s.in(lab)
			}
			for state, n := range selections[i].counts() {
				counts[state] += n
			}
		}
		progress(lab, selections)
		return idle.over(lab, counts)
	})
	if err == nil {
		// The source of the last move may still have its copies, and with them the secrets.
		w.pass(ctx, among(selections))
	}
	return lab, selections, err
}
