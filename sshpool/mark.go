package sshpool

import (
	"context"
	"fmt"
	"time"

	"github.com/pool/pool/internal/parse"
	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/wire"
	"github.com/pool/pool/sshpool/internal/fleet"
	"github.com/pool/pool/sshpool/internal/placement"
	"github.com/pool/pool/sshpool/internal/remote"
)

// MarkKind is the call that set a mark.
type MarkKind string

// The kinds of mark.
const (
	MarkDisable MarkKind = "disable"
	MarkDrain   MarkKind = "drain"
	MarkReserve MarkKind = "reserve"
)

// Mark keeps new nodes off a host.
type Mark struct {
	Kind MarkKind `json:"kind"`
	// By is the account that set it.
	By     string `json:"by"`
	Reason string `json:"reason"`
	// For is the account that a reservation lets in.
	For string `json:"for"`
	// Until is when a drain stops the nodes that are left, or a reservation lapses. It is nil if that is never.
	Until *time.Time `json:"until"`
	// BindsAll is set if By is an admin by this Pool's [Policy]. Any other mark binds only By.
	BindsAll bool `json:"binds_all"`
}

func marksOf(view fleet.View) []Mark {
	marks := []Mark{}
	if view.Snapshot == nil {
		return marks
	}
	for _, stored := range view.Snapshot.Marks {
		mark := Mark{
			Kind:     MarkDisable,
			By:       stored.By,
			Reason:   stored.Reason,
			For:      stored.For,
			BindsAll: record.IsAdmin(stored.UID, view.Snapshot.Admins),
		}
		until := stored.StopAt
		switch {
		case stored.Reserves():
			mark.Kind, until = MarkReserve, stored.Until
		case stored.Drain:
			mark.Kind = MarkDrain
		}
		if !until.IsZero() {
			mark.Until = &until
		}
		marks = append(marks, mark)
	}
	return marks
}

// Disable keeps new nodes off the hosts. The mark is kept on each host, and binds every master that
// logs in to the same account. That of root, or of an admin of their [Policy], binds other accounts too.
// The Logger is told whom it binds, and what other accounts have waiting there.
func (p *Pool) Disable(ctx context.Context, reason string, hosts ...string) error {
	return p.mark(ctx, wire.MarkArgs{Mark: &record.Mark{Reason: reason}}, hosts)
}

// DrainOptions shape a drain.
type DrainOptions struct {
	Reason string
	// After, unless zero, is when the nodes that are left stop themselves, with no master present.
	After time.Duration
}

// Drain disables the hosts, and asks Scalers to move their nodes.
func (p *Pool) Drain(ctx context.Context, options DrainOptions, hosts ...string) error {
	if options.After < 0 {
		return mistake("the time until a drain stops nodes cannot be negative")
	}
	return p.mark(ctx, wire.MarkArgs{Mark: &record.Mark{Drain: true, Reason: options.Reason}, After: options.After}, hosts)
}

// ReserveOptions shape a reservation.
type ReserveOptions struct {
	// For is the account on the hosts that they are kept for.
	For    string
	Reason string
	// Duration, unless zero, is how long the reservation lasts.
	Duration time.Duration
}

// Reserve disables the hosts for all accounts but one. Nodes that run there are left alone.
func (p *Pool) Reserve(ctx context.Context, options ReserveOptions, hosts ...string) error {
	if options.For == "" {
		return mistake("a reservation needs an account that it is for")
	}
	if err := parse.CheckUser(options.For); err != nil {
		return mistake("%v", err)
	}
	if options.Duration < 0 {
		return mistake("the time that a reservation lasts cannot be negative")
	}
	return p.mark(ctx, wire.MarkArgs{Mark: &record.Mark{For: options.For, Reason: options.Reason}, After: options.Duration}, hosts)
}

// Enable takes back this account's Disable, Drain and Reserve. It fails for a host that stays
// disabled all the same, by the config or by an admin. The Logger is told of other marks that stay.
func (p *Pool) Enable(ctx context.Context, hosts ...string) error {
	return p.mark(ctx, wire.MarkArgs{}, hosts)
}

func (p *Pool) mark(ctx context.Context, args wire.MarkArgs, names []string) error {
	hosts, err := p.hosts(names)
	switch {
	case err != nil:
		return err
	case len(names) == 0:
		return mistake("no host is named")
	case args.Mark != nil && len(args.Mark.Reason) > record.MaxReason:
		return mistake("a reason is %d bytes at most", record.MaxReason)
	}
	outcomes := make([]marking, len(hosts))
	errs := fleet.Each(hosts, func(i int, host *fleet.Host) (err error) {
		if args.Mark == nil {
			outcomes[i], err = clearMarks(ctx, host)
		} else {
			outcomes[i], err = setMark(ctx, host, args)
		}
		return err
	})
	if args.Mark == nil {
		p.tellOfEnable(ctx, outcomes)
	} else {
		p.tellOfMark(ctx, outcomes)
	}
	return fleet.Join(errs...)
}

func clearMarks(ctx context.Context, host *fleet.Host) (marking, error) {
	before, err := host.Look(ctx, wire.LookArgs{})
	if err != nil {
		return marking{}, err
	}
	after, err := host.SetMark(ctx, wire.MarkArgs{})
	if err == nil {
		err = stillClosed(host, after.Mark)
	}
	if err != nil {
		return marking{}, err
	}
	own := ownMark(before, func(record.Mark) bool { return true })
	return marking{host: host.Name(), shot: &after, own: own}, nil
}

func setMark(ctx context.Context, host *fleet.Host, args wire.MarkArgs) (marking, error) {
	shot, err := host.SetMark(ctx, args)
	if err != nil {
		return marking{}, err
	}
	own := ownMark(&shot, func(mark record.Mark) bool { return mark.Reserves() == args.Mark.Reserves() })
	// The mark stands, whether or not the sweeps can be read.
	spool, _ := remote.Call(ctx, host.Host, wire.Sweeps, wire.SweepsArgs{}, wire.Poll)
	return marking{host: host.Name(), shot: &shot, own: own, foreign: spool.Foreign}, nil
}

func stillClosed(host *fleet.Host, binding *record.Mark) error {
	switch {
	case binding != nil:
		return fmt.Errorf("%s is still %v; only %s can enable it", host.Name(), binding, binding.By)
	case host.Entry().Departure != placement.Stays:
		return fmt.Errorf("%s is still disabled %s", host.Name(), host.Entry().WhyDisabled())
	case host.Entry().Disabled:
		return fmt.Errorf("%s is still disabled in the config; set enabled: true there", host.Name())
	}
	return nil
}
