package elastic

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// ErrMaxStarts ends a Run that has used up [Policy.MaxStarts], has no node left, and needs one.
var ErrMaxStarts = errors.New("as many nodes have been started as the policy allows")

const (
	// settle lets a burst of wakes and events share one call of Demand.
	settle = 10 * time.Millisecond
	// queueTimeout keeps a queue that hangs from hiding all else.
	queueTimeout = time.Minute
	// relistEvery is in intervals. A Watcher is still listed now and then, as no event tells of Draining.
	relistEvery = 10
	// unseenWait is the default AdoptTimeout where nothing suggests an earlier master.
	unseenWait = 30 * time.Second
	// repairTime is how long a Factory that has worked may be unusable, as while its program is rebuilt.
	repairTime = 5 * time.Minute
)

// Scaler keeps a Factory's nodes in step with a Queue. It packs the waiting requests, largest
// first, onto what is free or still starting, and creates nodes for what is left over. Idle nodes
// that are in the way of a request are stopped at once, and busy ones are emptied after
// [Policy.CordonAfter]. It stops only nodes that the queue has retired, and it takes all of
// the Factory's nodes for its own.
type Scaler struct {
	factory Factory
	queue   Queue
	policy  Policy
	wake    chan struct{}
	running atomic.Bool
	status  atomic.Pointer[Status]
}

// NewScaler returns a Scaler, which does nothing until it is run.
func NewScaler(f Factory, queue Queue, policy Policy) *Scaler {
	return &Scaler{factory: f, queue: queue, policy: policy, wake: make(chan struct{}, 1)}
}

// Wake has the Scaler ask the queue now, without waiting for [Policy.Interval]. It never
// blocks, so a queue can call it for each new task, even under its own lock.
func (s *Scaler) Wake() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

// Run adopts the nodes of an earlier master, if the Factory is an [Adopter], and follows the
// queue until ctx ends. It returns ctx's error, [ErrSuperseded], [ErrMaxStarts], [ErrUnusable],
// a fault in the policy, or the failure to list any node at the outset. All else it logs and tries
// again. Once a node has run, an ErrUnusable from Create ends Run only if it lasts for five minutes.
//
// When Run returns, the starts under way have been cancelled, and the other nodes run on, so
// that a master that restarts loses no work. They end with their lease, or by [ShutdownAll].
func (s *Scaler) Run(ctx context.Context) error {
	if err := s.policy.Validate(); err != nil {
		return err
	}
	if s.running.Swap(true) {
		return errors.New("the Scaler is running already")
	}
	defer s.running.Store(false)

	policy := s.policy.withDefaults()
	r := &run{factory: s.factory, queue: s.queue, roster: newRoster(policy), news: make(chan func()), complaints: map[FailureKind]Failure{}}
	s.publish(r.status(), nil)
	defer func() { s.publish(r.finalStatus(), r.takeFailures()) }()
	ctx, cancel := context.WithCancel(ctx)
	defer r.calls.Wait()
	defer cancel()
	if err := r.adopt(ctx); err != nil {
		return err
	}
	s.publish(r.status(), r.takeFailures())
	r.watch(ctx)
	for {
		if err := r.step(ctx); err != nil {
			return err
		}
		s.publish(r.status(), r.takeFailures())
		if err := r.await(ctx, s.wake); err != nil {
			return err
		}
	}
}

// run is the state of one Run. Its calls go out in goroutines, so that a slow host holds up no
// decision, and their results come back as news for Run's own goroutine to apply.
type run struct {
	*roster
	factory Factory
	queue   Queue
	calls   sync.WaitGroup
	news    chan func()

	watching, listing bool
	listedAt          time.Time
	// unheard hosts have been silent from the outset. They forbid starts until thawAt.
	unheard []string
	thawAt  time.Time
	// complaints holds the failure of each kind of call whose latest attempt failed.
	complaints map[FailureKind]Failure
	// waits are those of the latest plan.
	waits []Wait
	// unusableSince and unusableAt are the first and the latest of a row of such starts, or zero.
	unusableSince, unusableAt time.Time
	// fatal, once set, ends Run.
	fatal error
}

func (r *run) adopt(ctx context.Context) error {
	nodes, failure := adoptOrList(ctx, r.factory)
	silent, err := silentHosts(failure)
	if err != nil {
		return err
	}
	r.listed(nodes, silent, r.tick())
	if r.listedAt = time.Now(); len(nodes) > 0 {
		r.policy.Logger.InfoContext(ctx, "adopted nodes", "count", len(nodes))
	}
	if wait := cmp.Or(r.policy.AdoptTimeout, r.expiry, unseenWait); len(silent) > 0 && wait > 0 {
		r.unheard, r.thawAt = slices.Clone(silent), time.Now().Add(wait)
		r.policy.Logger.WarnContext(ctx, "an earlier master may have left nodes on silent hosts", "hosts", silent, "wait", wait, "error", failure)
	}
	return nil
}

func (r *run) frozen() bool { return len(r.unheard) > 0 && time.Now().Before(r.thawAt) }

func (r *run) step(ctx context.Context) error {
	r.relist(ctx)
	s := r.situation(r.demand(ctx))
	s.frozen = r.frozen()
	_, s.canCordon = r.queue.(Cordoner)
	p := decide(s)
	if err := ctx.Err(); err != nil {
		return err
	}
	if p.exhausted {
		return ErrMaxStarts
	}
	for _, id := range p.needed {
		r.nodes[id].idleSince = s.now
	}
	for _, id := range p.spare {
		if e := r.nodes[id]; e != nil {
			e.spareAt = s.now
		}
	}
	r.planned(p)
	r.waits = p.waits
	for _, req := range p.reject {
		r.rejectMalformed(ctx, req)
	}
	for _, d := range p.cordon {
		r.cordon(ctx, r.nodes[d.id], d)
	}
	for _, d := range p.stop {
		r.stop(ctx, r.nodes[d.id], d)
	}
	for _, o := range p.start {
		r.start(ctx, o)
	}
	return nil
}

func (r *run) demand(ctx context.Context) *Demand {
	bounded, cancel := context.WithTimeout(ctx, queueTimeout)
	defer cancel()
	demand, err := r.queue.Demand(bounded)
	r.complain(ctx, FailedDemand, "", err)
	if err != nil {
		return nil
	}
	return &demand
}

// await applies news until it is time for the next step.
func (r *run) await(ctx context.Context, wake <-chan struct{}) error {
	next := time.NewTimer(r.policy.Interval)
	defer next.Stop()
	for roused := false; ; {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-next.C:
			return nil
		case <-wake:
		case apply := <-r.news:
			apply()
			if r.fatal != nil {
				return r.fatal
			}
		}
		if !roused {
			roused = true
			next.Reset(settle)
		}
	}
}
