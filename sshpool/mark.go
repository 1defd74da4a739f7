package sshpool

import (
	"context"
	"fmt"
	"time"

	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/wire"
	"github.com/pool/pool/sshpool/internal/fleet"
)

const maxReason = 1024

// Disable keeps new nodes off the hosts. The mark is kept on each host, and binds every
// master that logs in to the same account; root's binds all accounts.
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

// Enable takes back this account's Disable or Drain. It fails for a host that stays
// disabled all the same, by the config or by root.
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
	case args.Mark != nil && len(args.Mark.Reason) > maxReason:
		return mistake("a reason is %d bytes at most", maxReason)
	}
	return fleet.Join(fleet.Each(hosts, func(_ int, host *fleet.Host) error {
		binding, err := host.SetMark(ctx, args)
		switch {
		case err != nil || args.Mark != nil:
			return err
		case binding != nil:
			return fmt.Errorf("%s is still %v; only root can enable it", host.Name(), binding)
		case host.Entry.Disabled:
			return fmt.Errorf("%s is still disabled in the config; set enabled: true there", host.Name())
		}
		return nil
	})...)
}
