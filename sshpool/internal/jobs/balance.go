package jobs

import (
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/wait"
	"github.com/pool/pool/sshpool/internal/fleet"
	"github.com/pool/pool/sshpool/internal/remote"
)

// mostRounds bounds a pass over a sweep of short gangs, which would otherwise last as long as they do.
const mostRounds = 100

// quietError is a step's failure that is no news to the user, such as losing a race with another master.
type quietError struct{ error }

func quietIf(quiet bool, err error) error {
	if quiet {
		return quietError{err}
	}
	return err
}

func allSweeps(*Sweep) bool { return true }

// pass balances until there is nothing to do that it has not done once. What fails is left to the next master.
func (w *Watch) pass(ctx context.Context, within func(*Sweep) bool) {
	done, told := map[string]bool{}, &notices{watch: w}
	// Allowances follow the jobs, so they may change in every round, until that has failed too often.
	const mostRivals = 12
	rivals := 0
	for range mostRounds {
		var steps []step
		p := planner{lab: w.Lab(), order: w.knownOrder, maxGPUs: w.launcher.Limits().MaxGPUs}
		for _, s := range p.plan(within) {
			if key, _ := s.key(); !done[key] {
				done[key], steps = true, append(steps, s)
			}
		}
		if len(steps) == 0 || ctx.Err() != nil {
			return
		}
		for i, err := range fleet.Each(steps, func(_ int, s step) error { return s.do(ctx, w) }) {
			told.failure(ctx, err)
			if allowing, ok := steps[i].(allow); ok {
				if err != nil {
					rivals++
					_ = w.launcher.StandBack(ctx, rivals)
				}
				key, _ := allowing.key()
				done[key] = rivals >= mostRivals
			}
		}
	}
}

// passFor makes a pass for some sweeps, and says which of them need more than that. It takes in the oldest
// others too, but not all, or a loop of submits would take ever longer.
func (w *Watch) passFor(ctx context.Context, ids ...string) {
	const mostOthers = 8
	unfinished := fleet.Where(w.Lab().Sweeps, func(s *Sweep) bool { return s.Count(s.All()).Unfinished() > 0 })
	oldest := unfinished[:min(len(unfinished), mostOthers)]
	w.pass(ctx, func(s *Sweep) bool {
		return slices.Contains(ids, s.ID) || slices.ContainsFunc(oldest, func(old *Sweep) bool { return old.ID == s.ID })
	})
	lab := w.Lab()
	var holders []*fleet.Host
	for _, id := range ids {
		if sweep := lab.Sweep(id); sweep != nil && ctx.Err() == nil {
			w.sayIfStranded(ctx, lab, Selection{sweep, []record.Span{sweep.All()}})
			for _, holding := range sweep.Holdings {
				holders = append(holders, holding.Host.Host)
			}
		}
	}
	w.fleet.WarnOfLogoutAnew(ctx, holders)
}

// balancer runs each step as soon as it is planned, so that a slow host holds up no other.
type balancer struct {
	watch   *Watch
	told    *notices
	running sync.WaitGroup

	mu    sync.Mutex
	steps map[string]*stepState
	// places has when it last wanted each of its places in line.
	places map[place]time.Time
}

type stepState struct {
	busy bool
	// due is when the step may run again.
	due     time.Time
	retries wait.Backoff
}

type place struct {
	host  *fleet.Host
	sweep string
}

// balance goes on until the lab passes a test, and returns that lab.
func (w *Watch) balance(ctx context.Context, within func(*Sweep) bool, over func(*Lab) bool) (*Lab, error) {
	b := &balancer{watch: w, told: &notices{watch: w}, steps: map[string]*stepState{}, places: map[place]time.Time{}}
	// The start of a gang is not cut short because the caller's own jobs have ended.
	slow, giveUp := context.WithCancel(ctx)
	defer func() {
		giveUp()
		b.running.Wait()
		limited, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		defer cancel()
		fleet.Each(slices.Collect(maps.Keys(b.places)), func(_ int, taken place) error { return leave(taken).do(limited, w) })
	}()
	for {
		next, began := w.nextChange(), time.Now()
		lab := w.Lab()
		if err := w.fleet.Closed(); err != nil {
			return lab, err
		}
		b.told.hosts(ctx, lab, within)
		if over(lab) {
			return lab, nil
		}
		p := planner{lab: lab, order: w.knownOrder, maxGPUs: w.launcher.Limits().MaxGPUs, stays: true}
		steps, limit := p.plan(within), time.Second
		for _, s := range append(steps, b.unwantedPlaces(steps)...) {
			life := slow
			if _, lasting := s.(startGang); lasting {
				life = ctx
			}
			if due := b.run(life, s); due > 0 {
				limit = min(limit, due)
			}
		}
		b.forgetOld()
		// However many sweeps there are, planning takes only a part of a core.
		wait.Pause(ctx, min(4*time.Since(began), limit))
		if err := next(ctx, limit); err != nil {
			return lab, err
		}
	}
}

// run starts a step unless it is under way, or else returns how long it still rests.
func (b *balancer) run(ctx context.Context, s step) time.Duration {
	key, rest := s.key()
	b.mu.Lock()
	defer b.mu.Unlock()
	state := b.steps[key]
	if state == nil {
		state = &stepState{retries: wait.Backoff{First: 100 * time.Millisecond, Most: 10 * time.Second}}
		b.steps[key] = state
	}
	if state.busy || time.Now().Before(state.due) {
		return time.Until(state.due)
	}
	state.busy = true
	b.running.Go(func() {
		err := s.do(ctx, b.watch)
		b.told.failure(ctx, err)
		b.mu.Lock()
		if err != nil {
			// The time is random so that two masters that were in each other's way do not come back at once.
			delay := state.retries.Next()
			rest = delay/2 + rand.N(delay)
		}
		state.busy, state.due = false, time.Now().Add(rest)
		b.mu.Unlock()
		b.watch.changed.Notify()
	})
	return 0
}

func (b *balancer) forgetOld() {
	b.mu.Lock()
	defer b.mu.Unlock()
	maps.DeleteFunc(b.steps, func(_ string, s *stepState) bool { return !s.busy && time.Since(s.due) > time.Minute })
}

// unwantedPlaces gives up those that it has taken, and that the steps do not renew. It goes on for
// a moment, as the call that takes one may still be on its way.
func (b *balancer) unwantedPlaces(steps []step) (leaving []step) {
	const moment = 2 * time.Second
	now := time.Now()
	wanted := map[place]bool{}
	for _, s := range steps {
		if standing, ok := s.(stand); ok {
			taken := place{standing.host.Host, standing.sweep.ID}
			wanted[taken], b.places[taken] = true, now
		}
	}
	for taken, wantedAt := range b.places {
		shot := taken.host.State().Snapshot
		if !wanted[taken] && shot.HasPlace(taken.sweep) {
			leaving = append(leaving, leave(taken))
		}
		if now.Sub(wantedAt) > moment {
			delete(b.places, taken)
		}
	}
	return leaving
}

// notices tells the user of each trouble once.
type notices struct {
	watch *Watch
	said  sync.Map
}

func (n *notices) warn(ctx context.Context, key, text string) {
	if _, before := n.said.Swap(key, true); !before {
		n.watch.fleet.Log.WarnContext(ctx, text)
	}
}

// failure says nothing of a host that is out of reach, as hosts does that.
func (n *notices) failure(ctx context.Context, err error) {
	if err != nil && ctx.Err() == nil && !errors.As(err, new(quietError)) && !remote.IsLost(err) {
		n.warn(ctx, err.Error(), "balancing: "+err.Error())
	}
}

func (n *notices) hosts(ctx context.Context, lab *Lab, within func(*Sweep) bool) {
	for _, host := range lab.Hosts {
		if host.err == nil {
			n.said.Delete(host.Name())
		} else if host.Snapshot != nil || host.State().Down() {
			n.warn(ctx, host.Name(), host.err.Error()+"; trying again")
		}
	}
	for _, sweep := range fleet.Where(lab.Sweeps, within) {
		for _, holding := range sweep.Holdings {
			if holding.Misfires.Bar() && sweep.Count(sweep.All()).Unfinished() > 0 {
				n.warn(ctx, holding.ID, sweep.ID+": "+holding.Host.Name()+" "+barred(holding))
			}
		}
	}
}

// Balance goes on until none of the account's jobs waits or runs, and no silent host may have one that does,
// nor a queued node may need more of max_gpus.
// It shows progress each lab.
func (w *Watch) Balance(ctx context.Context, progress func(*Lab)) error {
	w.beginOffering()
	var idle patience
	lab, err := w.balance(ctx, allSweeps, func(lab *Lab) bool {
		progress(lab)
		counts := record.Counts{}
		for _, sweep := range lab.Sweeps {
			for state, n := range sweep.Count(sweep.All()) {
				counts[state] += n
			}
		}
		// A sweep that was all on a host which has just fallen silent is in no count.
		lost := slices.ContainsFunc(lab.Hosts, func(h *Host) bool { return h.err != nil && h.hadJobs && !h.Gone() })
		return lab.heard() && !lost && !lab.queuedUnderCap() && idle.over(lab, counts)
	})
	if err != nil {
		return err
	}
	w.pass(ctx, allSweeps)
	if !slices.ContainsFunc(lab.Hosts, func(h *Host) bool { return h.Snapshot != nil }) {
		return lab.Partial()
	}
	return nil
}

// patience decides when there is no more to wait for.
type patience struct{ since time.Time }

// over is true when no job waits or runs. Unknown jobs are awaited while a host is silent, and
// else only for as long as a move might hide them.
func (p *patience) over(lab *Lab, counts record.Counts) bool {
	const moveTime = 2 * time.Second
	if counts.Unfinished() > 0 || (counts[Unknown] > 0 && !lab.complete()) {
		p.since = time.Time{}
		return false
	}
	if p.since.IsZero() {
		p.since = time.Now()
	}
	return counts[Unknown] == 0 || time.Since(p.since) > moveTime
}
