package jobs

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/wait"
	"github.com/pool/pool/sshpool/internal/agent/wire"
	"github.com/pool/pool/sshpool/internal/fleet"
	"github.com/pool/pool/sshpool/internal/launch"
	"github.com/pool/pool/sshpool/internal/remote"
)

const (
	// spoolTime allows for the first reading of very long journals.
	spoolTime = 20 * time.Second
	// Changes are left to gather for a time that grows with the size of a host's report.
	leastGather  = 25 * time.Millisecond
	gatherPerRun = 20 * time.Microsecond
	// outagePatience is how long a host that has failed counts as one that a sweep could yet go to.
	outagePatience = 30 * time.Second
	// loginPatience is how long a host that accepts no login holds up a command whose jobs are all on others.
	loginPatience = 2 * time.Second
)

// Watch keeps up with the hosts' spools for one command. It is safe for concurrent use.
type Watch struct {
	launcher *launch.Launcher
	fleet    *fleet.Fleet
	began    time.Time
	life     context.Context //nolint:containedctx // It is the life of the goroutines.
	stop     context.CancelFunc
	running  sync.WaitGroup
	// changed tells of a new report. The fleet tells of new snapshots.
	changed wait.Broadcast

	// within says which of the fleet's hosts to watch.
	within func(*fleet.Host) bool

	mu sync.Mutex
	// listed has the hosts in order, as of that inventory.
	inventory *fleet.Inventory
	listed    []*fleet.Host
	hosts     map[*fleet.Host]*watched
	orders    map[string]*known
	lists     map[string]wire.List
	// offers is set once it may give the holdings its own entries for their hosts.
	offers bool
}

// watched is what one host has said.
type watched struct {
	reply wire.SweepsReply
	err   error
	// answeredAt is zero until the first reply, and lostAt unless a call has failed since.
	answeredAt, lostAt time.Time
	// editedAt has when each holding last came in the reply to an edit.
	editedAt  map[string]time.Time
	cardsRead bool
	// hadJobs is set if some were unfinished at its last reply.
	hadJobs bool
	// followed is set while a goroutine asks the host.
	followed bool
	offering offering
}

// NewWatch begins to ask all hosts. It must be closed.
func NewWatch(ctx context.Context, l *launch.Launcher) *Watch {
	return newWatch(ctx, l, func(*fleet.Host) bool { return true })
}

func newWatch(ctx context.Context, l *launch.Launcher, within func(*fleet.Host) bool) *Watch {
	w := &Watch{
		within:   within,
		launcher: l,
		fleet:    l.Fleet,
		began:    time.Now(),
		hosts:    map[*fleet.Host]*watched{},
		orders:   map[string]*known{},
		lists:    map[string]wire.List{},
	}
	w.life, w.stop = context.WithCancel(ctx)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.catchUp()
	return w
}

// Close returns when its goroutines have ended.
func (w *Watch) Close() {
	// The lock keeps a new host's goroutine from beginning meanwhile.
	w.mu.Lock()
	w.stop()
	w.mu.Unlock()
	w.running.Wait()
}

func (w *Watch) follow(ctx context.Context, host *fleet.Host) {
	retries := wait.Backoff{First: 50 * time.Millisecond, Most: fleet.RetryEvery}
	var args wire.SweepsArgs
	for pause := time.Duration(0); w.fleet.Tasks.Pause(ctx, pause) == nil; {
		asked := time.Now()
		var err error
		if args.Known == 0 {
			_, err = host.Look(ctx, wire.LookArgs{})
		}
		var reply wire.SweepsReply
		if err == nil {
			reply, err = remote.Call(ctx, host.Host, wire.Sweeps, args, wire.Poll+spoolTime)
		}
		if ctx.Err() != nil {
			return
		}
		w.noteReply(host, reply, err, asked)
		if w.stopsFollowing(host) {
			return
		}
		args.Known, pause = reply.Digest, leastGather
		for i := range reply.Holdings {
			pause += time.Duration(10+len(reply.Holdings[i].Outline)) * gatherPerRun
		}
		if err != nil {
			pause = retries.Next()
		} else {
			retries.Reset()
		}
	}
}

// noteReply keeps what an edit has shown since the host made the reply.
func (w *Watch) noteReply(host *fleet.Host, reply wire.SweepsReply, err error, asked time.Time) {
	defer w.changed.Notify()
	w.mu.Lock()
	defer w.mu.Unlock()
	seen := w.hosts[host]
	if err != nil {
		if seen.err == nil {
			seen.lostAt = time.Now()
		}
		seen.reply, seen.err = wire.SweepsReply{}, err
		return
	}
	for _, newer := range seen.reply.Holdings {
		if !seen.editedAt[newer.ID].Before(asked) {
			reply.Holdings = withHolding(reply.Holdings, newer)
		}
	}
	if reply.Foreign == nil {
		reply.Foreign = seen.reply.Foreign
	}
	seen.reply, seen.err, seen.answeredAt = reply, nil, time.Now()
	seen.hadJobs = record.AnyUnfinished(reply.Holdings)
}

func (w *Watch) noteHolding(host *fleet.Host, holding record.Holding) {
	defer w.changed.Notify()
	w.mu.Lock()
	defer w.mu.Unlock()
	seen := w.hosts[host]
	seen.reply.Holdings, seen.editedAt[holding.ID] = withHolding(seen.reply.Holdings, holding), time.Now()
}

// withHolding returns a new list, unless the list has a later report of that holding.
func withHolding(holdings []record.Holding, report record.Holding) []record.Holding {
	at := slices.IndexFunc(holdings, func(h record.Holding) bool { return h.Sweep.ID == report.Sweep.ID })
	switch {
	case at < 0:
		return append(slices.Clip(holdings), report)
	case holdings[at].ID == report.ID && holdings[at].Revision >= report.Revision:
		return holdings
	}
	holdings = slices.Clone(holdings)
	holdings[at] = report
	return holdings
}

// Lab is the hosts as they last reported themselves.
func (w *Watch) Lab() *Lab {
	var hosts []*Host
	w.mu.Lock()
	w.catchUp()
	for _, view := range fleet.LastSeen(w.shown()) {
		seen := w.hosts[view.Host]
		host := &Host{Host: view.Host, err: seen.err, cardsRead: seen.cardsRead, hadJobs: seen.hadJobs}
		switch {
		case view.SameAs != nil:
			continue
		case seen.err != nil:
			host.awaited = time.Since(seen.lostAt) < outagePatience
		case seen.answeredAt.IsZero():
			host.unheard, host.awaited = true, true
		default:
			host.Snapshot, host.spool = view.Snapshot, seen.reply
			seen.offering.review(offerOf(host.Entry()), seen.reply.Holdings)
			if w.offers {
				host.outdated = seen.offering.outdated(seen.reply.Holdings)
			}
			if seen.reply.Trouble != "" {
				host.err = errorOn(view.Host, errors.New(seen.reply.Trouble))
			}
		}
		hosts = append(hosts, host)
	}
	w.mu.Unlock()
	return newLab(hosts)
}

// await returns the first lab that passes a test, which is repeated at each change and every second.
func (w *Watch) await(ctx context.Context, passes func(*Lab) bool) (*Lab, error) {
	return w.awaitEvery(ctx, time.Second, passes)
}

func (w *Watch) awaitEvery(ctx context.Context, interval time.Duration, passes func(*Lab) bool) (*Lab, error) {
	for {
		next := w.nextChange()
		lab := w.Lab()
		if err := w.fleet.Closed(); err != nil {
			return lab, err
		}
		if passes(lab) {
			return lab, nil
		}
		if err := next(ctx, interval); err != nil {
			return lab, err
		}
	}
}

// nextChange is called before the lab is read. Its result waits for a change, for the limit at most.
func (w *Watch) nextChange() func(ctx context.Context, limit time.Duration) error {
	reported, progressed := w.changed.Next(), w.fleet.Events.Progressed.Next()
	return func(ctx context.Context, limit time.Duration) error {
		timer := time.NewTimer(limit)
		defer timer.Stop()
		select {
		case <-reported:
		case <-progressed:
		case <-timer.C:
		case <-ctx.Done():
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		return w.fleet.Closed()
	}
}

// Heard returns the lab once every host has answered or failed.
func (w *Watch) Heard(ctx context.Context) (*Lab, error) {
	return w.settle(ctx, (*Lab).heard, func(lab *Lab) bool {
		return !slices.ContainsFunc(lab.Sweeps, func(s *Sweep) bool { return !s.whole() })
	})
}

// settle waits until enough hosts have been heard. They report at different moments, so jobs on their
// way from one to another may be on neither. If all answer, it waits a little for those to show.
func (w *Watch) settle(ctx context.Context, enough, whole func(*Lab) bool) (*Lab, error) {
	const moveTime = 500 * time.Millisecond
	var since time.Time
	return w.await(ctx, func(lab *Lab) bool {
		if !enough(lab) {
			return false
		}
		if since.IsZero() {
			since = time.Now()
		}
		return whole(lab) || !lab.complete() || time.Since(since) > moveTime
	})
}

func (s *Sweep) whole() bool {
	return !slices.ContainsFunc(s.Parts, func(p Part) bool { return p.Hidden })
}

// outOfPatience reports whether the hosts that are unheard have had their time, and accepted no login.
func (w *Watch) outOfPatience(lab *Lab) bool {
	loggedIn := func(h *Host) bool { return h.unheard && (h.State().LoggedIn || h.State().Connected) }
	return time.Since(w.began) > loginPatience && !slices.ContainsFunc(lab.Hosts, loggedIn)
}
