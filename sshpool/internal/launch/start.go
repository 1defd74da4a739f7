package launch

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/pool/pool/deploy"
	"github.com/pool/pool/sshpool/internal/agent/wire"
	"github.com/pool/pool/sshpool/internal/fleet"
	"github.com/pool/pool/sshpool/internal/placement"
	"github.com/pool/pool/sshpool/internal/quota"
	"github.com/pool/pool/sshpool/internal/shipment"
)

// start is the state of one Request as it is tried on one set of hosts after another.
type start struct {
	*Launcher
	Request
	inputs Inputs
	demand *placement.Demand
	// inventory and limits are as the start last read them. reloaded is set if that was not the first time.
	inventory *fleet.Inventory
	limits    Limits
	reloaded  bool
	// hosts are those that the inventory leaves in the running.
	hosts []*fleet.Host
	batch string
	began time.Time
	// dialedAt is when hosts were last dialled.
	dialedAt time.Time
	woken    map[*fleet.Host]bool
	// saidWaiting is set once the log has been told that the start waits for room.
	saidWaiting bool
	line        inLine
	// allowed is what each host will be allowed of max_gpus, if the start is queued under that.
	allowed map[*fleet.Host]int
	// strandedPlans counts those that put queued nodes on a host which then got no allowance.
	strandedPlans int
	// refusedCards is how many the cap has last refused, which for whole hosts is known only then.
	refusedCards int

	history history
}

// Inputs are what a worker takes from the master's disk.
type Inputs struct {
	Files   *shipment.Shipment
	Secrets map[string][]byte
}

// Start starts all of the request's nodes or none, and returns when they are ready or queued.
func (l *Launcher) Start(ctx context.Context, request Request) ([]fleet.Node, error) {
	if err := request.Holder.Err(); err != nil {
		return nil, err
	}
	s := l.newStart(request)
	if err := s.checkLimits(); err != nil {
		return nil, err
	}
	if err := s.readInputsWhileDialing(ctx); err != nil {
		return nil, err
	}
	// This comes last, when most hosts have answered.
	defer l.Fleet.EndAbandonedGangs(ctx)
	defer s.leaveLine(ctx)
	for round := 0; ; round++ {
		a, err := s.place(ctx)
		if err != nil {
			return nil, s.history.explain(err)
		}
		nodes, err := a.run(ctx)
		if over, ok := err.(*quota.OverError); ok { //nolint:errorlint // One that is joined with another failure ends the start.
			s.refusedCards = over.More
			if err := s.awaitCap(ctx, over); err != nil {
				return nil, s.history.explain(err)
			}
			continue
		}
		retry, ok := errors.AsType[*retryError](err)
		if !ok {
			if err == nil && s.Foreground == nil {
				l.Fleet.WarnOfLogout(ctx, hostsOf(nodes))
			}
			return nodes, a.addWhatRan(ctx, err)
		}
		if err := a.allowRetry(ctx, retry); err != nil {
			return nil, err
		}
		if s.Ordinals != nil || s.capped() {
			if err := l.StandBack(ctx, round); err != nil {
				return nil, err
			}
		}
	}
}

func hostsOf(nodes []fleet.Node) (hosts []*fleet.Host) {
	for _, node := range nodes {
		hosts = append(hosts, node.Host)
	}
	return hosts
}

// StandBack pauses for a random time that grows with the round, so that two rivals that have both
// let go do not come back at once.
func (l *Launcher) StandBack(ctx context.Context, round int) error {
	return l.Fleet.Tasks.Pause(ctx, rand.N(20*time.Millisecond<<min(round, 6)))
}

func (l *Launcher) newStart(request Request) *start {
	inventory := l.Fleet.Inventory()
	demand := l.DemandOf(request.Worker)
	demand.PerHost, demand.Same = request.PerHost, request.Same
	request.Shape.ask(demand)
	if request.Wait > 0 {
		demand.Place = fleet.NewToken()
	}
	if request.leads() {
		needPort(demand)
	}
	return &start{
		Launcher:  l,
		Request:   request,
		demand:    demand,
		inventory: inventory,
		limits:    l.Limits(),
		hosts:     candidates(inventory, demand),
		batch:     fleet.NewToken(),
		began:     time.Now(),
		woken:     map[*fleet.Host]bool{},
		history:   history{hosts: map[*fleet.Host]hostHistory{}},
	}
}

// readInputsWhileDialing dials only if the files take long to read. A mistake in them shows
// sooner than that, and so costs no login.
func (s *start) readInputsWhileDialing(ctx context.Context) error {
	dialed := make(chan struct{})
	slow := time.AfterFunc(10*time.Millisecond, func() {
		defer close(dialed)
		if len(s.connected()) == 0 {
			s.newSearch().dialFirst()
		}
	})
	inputs, err := s.ReadInputs(ctx, s.Worker)
	if !slow.Stop() {
		<-dialed
	}
	if err == nil {
		s.inputs, s.demand.Platforms = inputs, inputs.Files.Platforms
	}
	return err
}

// ReadInputs fails with an *InputError, unless the context has ended.
func (l *Launcher) ReadInputs(ctx context.Context, w deploy.Worker) (Inputs, error) {
	files, err := l.hasher.Pack(ctx, w, func(warnings []string) { l.warnOfFiles(ctx, w, warnings) })
	if err != nil {
		return Inputs{}, cmp.Or(ctx.Err(), error(&InputError{err}))
	}
	secrets, err := shipment.Secrets(w.Secrets)
	if err != nil {
		return Inputs{}, &InputError{err}
	}
	return Inputs{files, secrets}, nil
}

func (s *start) connected() []*fleet.Host {
	return fleet.Where(s.hosts, func(h *fleet.Host) bool { return h.State().Connected })
}

// look says how long this start waits for nvidia-smi.
func (s *start) look() wire.LookArgs {
	if s.demand.Want.GPU > 0 || s.demand.Want.Exclusive || s.demand.GPU > 0 {
		return wire.LookArgs{GPUWait: wire.GPUStudy}
	}
	return wire.LookArgs{GPUWait: wire.GPUGlance, AnyReading: true}
}
