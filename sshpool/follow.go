package sshpool

import (
	"cmp"
	"context"
	"time"

	"github.com/pool/pool/sshpool/internal/agent/wire"
	"github.com/pool/pool/sshpool/internal/fleet"
	"github.com/pool/pool/sshpool/internal/jobs"
)

// roundPatience is how long a report waits for a host that has been answering. It allows for a glance at the GPUs.
const roundPatience = wire.GPUGlance + 500*time.Millisecond

// Follow asks the hosts once per interval, and reports how they and every account's sweeps stand, until
// the context ends or the Pool is closed. Reports never overlap.
//
// Unlike [Pool.Status] and [Pool.Sweeps], it waits for no silent host. A slow host is reported as it last
// answered, until it has been silent for its timeout. It is then [HostUnreachable], with LastSeen.
// The first report comes at most two seconds after the first answer.
//
// Of a sweep it tells what every account can read: Barred is empty, and Reason names only what it runs after,
// or else the mark or the cap that keeps some of its jobs out of a line.
func (p *Pool) Follow(ctx context.Context, interval time.Duration, report func(Status, []Sweep)) error {
	if interval <= 0 {
		return mistake("the interval must be positive")
	}
	looks := fleet.NewPoll(func(ctx context.Context, host *fleet.Host) (*wire.Snapshot, error) {
		return host.Look(ctx, statusLook())
	})
	defer looks.Wait()
	spools := fleet.NewPoll(jobs.ReadSpool)
	defer spools.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	// The first round has no earlier answers to fall back on, so a short interval does not cut it short.
	for patience := roundPatience; ; patience = min(roundPatience, interval) {
		due := time.Now().Add(interval)
		hosts := p.fleet.Inventory().WithSweeps()
		looks.Ask(ctx, hosts)
		spools.Ask(ctx, hosts)
		looks.AwaitAny(ctx)
		round, endRound := context.WithTimeout(ctx, patience)
		looks.AwaitRound(round)
		spools.AwaitRound(round)
		endRound()
		if err := cmp.Or(ctx.Err(), p.fleet.Closed()); err != nil {
			return err
		}
		report(summarizeAnswers(looks.Answers(), spools.Answers()))
		if err := p.fleet.Tasks.Pause(ctx, time.Until(due)); err != nil {
			return err
		}
	}
}

func summarizeAnswers(looks []fleet.Answer[*wire.Snapshot], spools []fleet.Answer[wire.SweepsReply]) (Status, []Sweep) {
	// A host that is gone tells only of the jobs that ended there.
	listed := fleet.Where(looks, func(look fleet.Answer[*wire.Snapshot]) bool { return !look.Host.Gone() })
	status := statusOf(fleet.SurveyOf(listed))
	for i, look := range listed {
		if look.Err != nil && !look.At.IsZero() {
			status.Hosts[i].LastSeen = new(look.At)
		}
	}
	var sweeps []Sweep
	for _, summary := range jobs.Public(fleet.SurveyOf(looks), spools) {
		sweeps = append(sweeps, publicSweep(summary))
	}
	return status, sweeps
}
