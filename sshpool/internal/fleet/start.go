package fleet

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/pool/pool/elastic"
	"github.com/pool/pool/sshpool/internal/placement"
)

// mostFailures is the number of hosts on which a worker may fail before its start does.
const mostFailures = 3

// start is the state of one Job as it is tried on one set of hosts after another.
type start struct {
	fleet  *Fleet
	job    *Job
	cargo  cargo
	demand *placement.Demand
	// hosts are those that the inventory leaves in the running.
	hosts []*Host
	batch string
	// wavedAt is when hosts were last dialled.
	began, wavedAt time.Time

	// passedOver holds the hosts that have refused or failed in this round, and why.
	passedOver     map[*Host]setback
	refusals, cuts map[*Host]int
	failures       []error
	// announced is set once it has been said that the start waits.
	announced bool
	woken     map[*Host]bool
}

// setback is why a host is passed over.
type setback struct {
	why string
	// broken is a failure, where the others are refusals.
	broken bool
	// lasting setbacks outlive a round of waiting.
	lasting bool
}

// errAgain ends an attempt that has been undone whole.
var errAgain = errors.New("the start is to be planned again")

// Start starts all of the job's nodes or none, and returns when they are ready.
// A leader that it had to start comes first.
func (f *Fleet) Start(ctx context.Context, job Job) ([]Node, error) {
	if job.Worker.Leader == nil {
		return f.start(ctx, &job)
	}
	return f.startFollowing(ctx, &job)
}

func (f *Fleet) start(ctx context.Context, job *Job) ([]Node, error) {
	if err := job.Holder.Err(); err != nil {
		return nil, err
	}
	s := &start{
		fleet: f, job: job, demand: f.demand(job), batch: newToken(), began: time.Now(),
		passedOver: map[*Host]setback{}, refusals: map[*Host]int{}, cuts: map[*Host]int{}, woken: map[*Host]bool{},
	}
	for _, host := range f.Hosts {
		if s.demand.Candidate(host.Entry) {
			s.hosts = append(s.hosts, host)
		}
	}
	if err := s.load(ctx); err != nil {
		return nil, err
	}
	for round := 0; ; round++ {
		a, err := s.place(ctx)
		if err != nil {
			return nil, s.withFailures(err)
		}
		nodes, err := a.run(ctx)
		switch {
		case !errors.Is(err, errAgain):
			return nodes, err
		case len(s.failures) >= mostFailures:
			return nil, Join(s.failures...)
		case job.numbered():
			// Rivals that both let go must not both come back at once.
			if err := f.pause(ctx, nil, jitter(round)); err != nil {
				return nil, err
			}
		}
	}
}

// load logs in meanwhile if the files take long to read. A mistake in them shows sooner, and costs no login.
func (s *start) load(ctx context.Context) (err error) {
	dialed := make(chan struct{})
	slow := time.AfterFunc(10*time.Millisecond, func() {
		defer close(dialed)
		if len(s.connected()) == 0 {
			early := &scout{start: s, dialed: map[*Host]bool{}}
			early.dial(early.untried(), firstWave)
		}
	})
	s.cargo, err = s.fleet.load(ctx, s.job.Worker)
	if !slow.Stop() {
		<-dialed
	}
	if err == nil {
		s.demand.Platforms = s.cargo.files.Platforms
	}
	return err
}

func jitter(round int) time.Duration {
	return rand.N(20 * time.Millisecond << min(round, 6))
}

// withFailures puts the worker's own failure before a lack of further hosts to try it on.
func (s *start) withFailures(err error) error {
	var none *noHostError
	if len(s.failures) > 0 && (errors.Is(err, elastic.ErrNoCapacity) || errors.Is(err, elastic.ErrUnsatisfiable) || errors.As(err, &none)) {
		return Join(s.failures...)
	}
	return err
}

// noHostError is a start that no host refused: each failed in some other way.
type noHostError struct{ hosts string }

func (e *noHostError) Error() string { return fmt.Sprintf("no host could be used%s", e.hosts) }
