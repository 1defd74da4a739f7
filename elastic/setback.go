package elastic

import (
	"errors"
	"time"
)

// setback is the recent failure of one shape of request. Each shape has its own, so that
// broken GPU hosts delay no CPU work.
type setback struct {
	// request is one of that shape, and err its latest failure.
	request Request
	err     error
	// at is when the latest failure became known, and until is the end of the wait that it set.
	at    tick
	until time.Time
	wait  time.Duration
	// probing allows one Create at a time, until one succeeds.
	probing bool
	// full is set when only capacity was lacking, and faulty when a start was tried and went
	// wrong. With neither, no host could hold the request.
	full, faulty bool
	// judge is the refusal, if that can tell which nodes are in the way.
	judge roomJudge
}

// longestBackoff is in units of Policy.Backoff.
const longestBackoff = 60

// forgetAfter drops a setback whose request has not been tried again.
const forgetAfter = 5 * time.Minute

// after is the setback once a start that began at launched has failed. Starts that were under
// way together count as one failure, unless a later one is graver.
func (s setback) after(req Request, err error, launched, at tick, now time.Time, backoff time.Duration) setback {
	full, graver := errors.Is(err, ErrNoCapacity), s.full && !errors.Is(err, ErrNoCapacity)
	if launched < s.at && !graver {
		return s
	}
	wait := min(max(2*s.wait, backoff), longestBackoff*backoff)
	switch {
	case errors.Is(err, ErrUnsatisfiable):
		wait = longestBackoff * backoff
	case full:
		wait = min(wait, 10*backoff)
	}
	return setback{
		request: req,
		err:     err,
		at:      at,
		until:   now.Add(wait),
		wait:    wait,
		probing: true,
		full:    full,
		faulty:  !full && !errors.Is(err, ErrUnsatisfiable),
		judge:   judgeOf(err),
	}
}

// began is when the failure became known.
func (s setback) began() time.Time { return s.until.Add(-s.wait) }

func (s setback) reason() WaitReason {
	switch {
	case s.full:
		return WaitNoCapacity
	case s.faulty:
		return WaitFailed
	}
	return WaitUnsatisfiable
}

// judgeOf returns nil unless the refusal can tell, for every host, which nodes are in the way.
func judgeOf(refusal error) roomJudge {
	if joint, ok := errors.AsType[*jointRefusalError](refusal); ok && !joint.allJudge {
		return nil
	}
	var judge roomJudge
	if errors.As(refusal, &judge) {
		return judge
	}
	return nil
}
