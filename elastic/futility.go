package elastic

import (
	"iter"
	"slices"
	"time"
)

// The rest after a futile clearing, in units of Policy.Backoff. It doubles from the least to the most.
const (
	leastRest = 10
	mostRest  = 300
)

// futility is what recent clearings have failed to do. It keeps the floor from stopping and starting
// for requests that are blocked by something else. All shapes share one rest, so that fifty blocked
// shapes cost no more clearings than one.
type futility struct {
	shapes map[shape]failure
	// until ends the rest, after which all is worth another try: other people's nodes end unseen.
	until time.Time
	rest  time.Duration
}

// failure is how clearings have failed one shape.
type failure struct {
	trials []trial
	// placeless is set if a clearing did not even get the shape a place under MaxNodes.
	placeless bool
}

// trial is a host on which the request did not fit beside what was left of the Scaler's nodes.
type trial struct {
	host   string
	beside holding
	at     tick
}

// holding is what some nodes hold together.
type holding struct {
	cpu, gpu        int
	memory, scratch Bytes
}

func (h *holding) add(r Resources) {
	h.cpu += r.CPU
	h.gpu += len(r.GPUs)
	h.memory += r.Memory
	h.scratch += r.Scratch
}

func (h holding) covers(other holding) bool {
	return h.cpu >= other.cpu && h.gpu >= other.gpu && h.memory >= other.memory && h.scratch >= other.scratch
}

// within yields the failures of the present rest that say something of the shape: its own, and
// those of shapes that ask for no more.
func (f *futility) within(s shape, now time.Time) iter.Seq2[shape, failure] {
	return func(yield func(shape, failure) bool) {
		if !now.Before(f.until) {
			return
		}
		for tried, failed := range f.shapes {
			telling := tried == s || (!failed.placeless && s.atLeast(tried))
			if telling && !yield(tried, failed) {
				return
			}
		}
	}
}

// rulesOut reports whether the shape cannot fit on the host, by a trial with at least as much room.
func (f *futility) rulesOut(s shape, host string, beside holding, now time.Time) bool {
	for _, failed := range f.within(s, now) {
		if slices.ContainsFunc(failed.trials, func(t trial) bool { return t.host == host && beside.covers(t.beside) }) {
			return true
		}
	}
	return false
}

// add begins a longer rest if the last one is over.
func (f *futility) add(s shape, latest failure, now time.Time, backoff time.Duration) {
	if !now.Before(f.until) {
		f.rest = min(max(2*f.rest, leastRest*backoff), mostRest*backoff)
		f.until = now.Add(f.rest)
		f.shapes = map[shape]failure{}
	}
	latest.trials = append(latest.trials, f.shapes[s].trials...)
	f.shapes[s] = latest
}

// started forgets the shape's failures, and the trials that its new node may have spoiled by taking
// their room.
func (f *futility) started(s shape, host string, launched tick) {
	delete(f.shapes, s)
	if len(f.shapes) == 0 {
		*f = futility{}
	}
	for other, failed := range f.shapes {
		failed.trials = slices.DeleteFunc(failed.trials, func(t trial) bool { return t.host == host && t.at > launched })
		f.shapes[other] = failed
	}
}
