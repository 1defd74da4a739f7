package jobs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/pool/pool/deploy"
	"github.com/pool/pool/elastic"
	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/wire"
	"github.com/pool/pool/sshpool/internal/fleet"
	"github.com/pool/pool/sshpool/internal/launch"
	"github.com/pool/pool/sshpool/internal/placement"
	"github.com/pool/pool/sshpool/internal/remote"
)

// Request is one submit. Its Worker is valid, has a name, and needs no master.
type Request struct {
	Worker deploy.Worker
	List   wire.List
	// Nodes above 1 makes each job a gang. PerHost and Same are as in placement.Demand.
	Nodes, PerHost int
	Same           string
	Retries        int
	After          []ID
	// Accepted is told the sweep's id as soon as a host has all of it on disk.
	Accepted func(id string)
}

// choiceTime is how long a submit that has found a host with room waits for a better one to answer.
const choiceTime = 250 * time.Millisecond

// Submit commits the whole sweep to one host, and then deals it.
func Submit(ctx context.Context, l *launch.Launcher, r Request) (id string, err error) {
	order, secrets, err := prepare(ctx, l, &r)
	if err != nil {
		return "", err
	}
	if err := launch.CheckGPUs(order.demand); err != nil {
		return "", err
	}
	w := NewWatch(ctx, l)
	defer w.Close()
	w.beginOffering()
	sweep := record.Sweep{
		Version:   record.SpoolVersion,
		ID:        order.id(),
		Owner:     order.Owner,
		Worker:    r.Worker.Name,
		Tags:      r.Worker.Tags,
		Submitted: time.Now(),
		Size:      len(r.List.Indexes),
		Nodes:     order.Nodes,
		Want:      order.demand.Want,
		Retries:   r.Retries,
		Secrets:   len(secrets) > 0,
		Admins:    order.Limits.Admins,
	}
	if slices.ContainsFunc(l.Candidates(r.Worker), func(h *fleet.Host) bool { return order.demand.WantOn(h.Entry()).TakesCards() }) || sweep.Want.TakesCards() {
		sweep.MaxGPUs = order.demand.MaxGPUs
	}
	w.orders[sweep.ID], w.lists[sweep.ID] = order, r.List
	if sweep.After, err = w.dependencies(ctx, r.After); err != nil {
		return "", err
	}

	// failed has the hosts that have been tried, and certainly do not have the sweep.
	failed := map[*fleet.Host]error{}
	for {
		host, fits, err := w.choose(ctx, &sweep, order, failed)
		if err != nil {
			return "", err
		}
		args := installArgs(sweep, order, r.List, host)
		args.First, args.Secrets = true, secrets
		err = w.commit(ctx, host.Host, args, order.content)
		if err == nil {
			r.Accepted(sweep.ID)
			w.dealNew(ctx, sweep.ID, fits && sweep.MaxGPUs == 0)
			return sweep.ID, nil
		}
		if ctx.Err() != nil || errors.Is(err, elastic.ErrOutcomeUnknown) || errors.As(err, new(*remote.SourceError)) {
			return "", err
		}
		failed[host.Host] = err
	}
}

func prepare(ctx context.Context, l *launch.Launcher, r *Request) (_ *known, secrets map[string][]byte, _ error) {
	inputs, err := l.ReadInputs(ctx, r.Worker)
	if err != nil {
		return nil, nil, err
	}
	// A retry reads the secrets again, perhaps from another folder.
	r.Worker.Secrets = slices.Clone(r.Worker.Secrets)
	for i, secret := range r.Worker.Secrets {
		if absolute, err := filepath.Abs(secret.File); secret.File != "" && err == nil {
			r.Worker.Secrets[i].File = absolute
		}
	}
	order := newOrder(launch.Description{Owner: l.Fleet.Owner, Worker: r.Worker, Files: inputs.Files.Manifest, Limits: l.Limits()}, r)
	stored, err := order.encode()
	return &known{Order: order, stored: stored, demand: order.demand(l), content: inputs.Files.Content}, inputs.Secrets, err
}

func (w *Watch) dependencies(ctx context.Context, ids []ID) (all []record.Dependency, _ error) {
	for _, id := range ids {
		_, found, err := w.Select(ctx, []ID{id})
		if err != nil {
			return nil, err
		}
		all = append(all, record.Dependency{Name: id.String(), Sweep: id.Sweep, Span: found[0].Spans[0]})
	}
	return all, nil
}

// choose picks the host that first keeps the sweep, and reports whether all of its jobs fit there now.
func (w *Watch) choose(ctx context.Context, sweep *record.Sweep, order *known, failed map[*fleet.Host]error) (_ *Host, fits bool, _ error) {
	demand := order.demand
	view := func(lab *Lab) []placement.Host {
		hosts := lab.placement(nil, demand, noClaim)
		for i, host := range lab.Hosts {
			if err := failed[host.Host]; err != nil {
				hosts[i].Obstacle = causeOf(err)
			}
		}
		return hosts
	}
	if needsCards(demand) {
		for _, host := range w.launcher.Candidates(order.Worker) {
			w.running.Go(func() { w.readCards(w.life, host, wire.GPUStudy) })
		}
	}
	var foundAt time.Time
	lab, err := w.awaitEvery(ctx, choiceTime/2, func(lab *Lab) bool {
		if foundAt.IsZero() && placement.Plan(view(lab), demand) != nil {
			foundAt = time.Now()
		}
		unheard := slices.ContainsFunc(lab.Hosts, func(h *Host) bool { return demand.Candidate(h.Entry()) && h.unheard }) || lab.cardsAwaited(demand)
		return !unheard || (!foundAt.IsZero() && time.Since(foundAt) > choiceTime)
	})
	if err != nil {
		return nil, false, err
	}

	hosts := view(lab)
	if !placement.Possible(hosts, demand) && !placement.PossibleOnceEnabled(hosts, demand) {
		return nil, false, launch.Never(hosts, demand, order.Worker.Request)
	}
	best := bestHost(lab, hosts, sweep, demand, failed)
	if best < 0 {
		return nil, false, errors.New("no host could take the sweep" + placement.Explain(hosts, demand))
	}
	fits = !sweep.Gang() && demand.Open(&hosts[best]) && demand.Fill(&hosts[best], hosts[best].Room, sweep.Size) == sweep.Size
	return lab.Hosts[best], fits, nil
}

// bestHost returns an index into the hosts, or -1. Best is where the sweep's dependencies are, as it can then
// follow them with no master. Next is where placement would put a node, and then, of the hosts that a sweep
// would be dealt to, one where the job is first in line and has least to wait. Last is the shortest line: a loop
// of submits, of one job each, must spread as a sweep does.
func bestHost(lab *Lab, hosts []placement.Host, sweep *record.Sweep, demand *placement.Demand, failed map[*fleet.Host]error) int {
	placed := -1
	if shares := placement.Plan(hosts, demand); shares != nil {
		placed = shares[0].Host
	}
	best, bestRank := -1, []float64(nil)
	for i, host := range lab.Hosts {
		if host.Snapshot == nil || failed[host.Host] != nil || !demand.Candidate(host.Entry()) {
			continue
		}
		s := host.seat(nil, demand, host.freeRoom(nil, demand))
		for _, other := range lab.Sweeps {
			if !other.Gang() && !other.blocked() {
				s.waiting += other.waitingOn(other.on(host))
			}
		}
		var rank []float64
		roomy, weights := s.free > s.waiting, s.weights()
		first := s.waiting == 0 && s.share == 0 && s.Wait != placement.Never
		for _, good := range []bool{
			demand.CouldHold(&hosts[i]), demand.Open(&hosts[i]), lab.hasDependencyOn(host, sweep), roomy, roomy && i == placed,
			weights[0] > 0, weights[1] > 0 || weights[0] > 0, first,
		} {
			rank = append(rank, map[bool]float64{true: 1}[good])
		}
		if first {
			rank = append(rank, -s.Wait.Seconds())
		}
		rank = append(rank, float64(cmp.Or(weights[:]...))/float64(s.waiting+s.Ahead+1))
		if best < 0 || slices.Compare(rank, bestRank) > 0 {
			best, bestRank = i, rank
		}
	}
	return best
}

// hasDependencyOn reports whether the host has a job that the sweep waits for.
func (l *Lab) hasDependencyOn(host *Host, sweep *record.Sweep) bool {
	return slices.ContainsFunc(sweep.After, func(d record.Dependency) bool {
		parent := l.Sweep(d.Sweep)
		return parent != nil && slices.ContainsFunc(parent.within(d.Span), func(p Part) bool { return !p.Hidden && p.Holding.Host == host })
	})
}

// commit never lets the submit move on from a host that may have the sweep.
func (w *Watch) commit(ctx context.Context, host *fleet.Host, args wire.InstallArgs, content launch.Content) error {
	defer host.Use()()
	if err := w.launcher.Send(ctx, host, args.Blobs, content); err != nil {
		return err
	}
	takes := installTime(args.Blobs)
	holding, err := remote.Once(ctx, host.Host, wire.Install, args, takes)
	inDoubt := remote.IsLost(err) || wire.HasCode(err, wire.InDoubt)
	if inDoubt {
		holding, err = remote.Persist(ctx, host.Host, wire.Install, args, takes, host.Destination().Timeout)
	}
	switch {
	case err == nil:
		w.noteHolding(host, holding)
	case inDoubt:
		return &doubtError{fmt.Errorf("%w\nit has all of sweep %s or none of it; pool jobs shows which once it answers", err, args.Sweep.ID)}
	}
	return err
}

// doubtError is an elastic.ErrOutcomeUnknown.
type doubtError struct{ error }

func (e *doubtError) Unwrap() []error { return []error{e.error, elastic.ErrOutcomeUnknown} }

// dealNew waits for the hosts that are slow to answer only if the new sweep has any use for them.
func (w *Watch) dealNew(ctx context.Context, id string, fits bool) {
	if !fits {
		_, _ = w.await(ctx, (*Lab).heard)
	}
	w.passFor(ctx, id)
}
