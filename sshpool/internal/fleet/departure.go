package fleet

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/pool/pool/sshpool/internal/agent/wire"
	"github.com/pool/pool/sshpool/internal/placement"
	"github.com/pool/pool/sshpool/internal/remote"
)

// departure is the time from a host's leaving the config until it is gone from the inventory. It is
// disabled meanwhile, and stays for as long as the account has work there.
//
// A host that the config has moved departs too, as one name cannot stand for two ledgers. Its successor
// takes over once it is gone, and at once if both prove to be the same.
type departure struct {
	host *Host
	// successor is nil for a host that was removed. The fleet's lock guards it.
	successor *HostOptions
	callOff   context.CancelFunc
	// judged is closed once the host has first been found to have work, or the departure is over.
	judged chan struct{}
}

// depart returns the departure that is under way, if that is to the same place. It needs the lock.
func (f *Fleet) depart(host *Host, successor *HostOptions) *departure {
	if d := host.departure; d != nil {
		if d.successor == successor || (d.successor != nil && successor != nil && d.successor.place() == successor.place()) {
			d.successor = successor
			return d
		}
		d.callOff()
	}
	options := *host.Options()
	options.Entry.Disabled, options.Entry.Departure = true, placement.Removed
	if successor != nil {
		options.Entry.Departure = placement.Moved
	}
	host.options.Store(&options)

	wanted, callOff := context.WithCancel(context.Background())
	d := &departure{host: host, successor: successor, callOff: callOff, judged: make(chan struct{})}
	host.departure = d
	f.Tasks.Go(func(life context.Context) {
		defer callOff()
		defer context.AfterFunc(life, callOff)()
		f.seeOff(wanted, d, successor)
	})
	return d
}

// seeOff also polls, as neither a host's return nor the end of a job that never ran changes its ledger.
func (f *Fleet) seeOff(ctx context.Context, d *departure, successor *HostOptions) {
	host := d.host
	judge := sync.OnceFunc(func() { close(d.judged) })
	defer judge()
	if successor != nil && host.State().Snapshot == nil {
		// Nothing was ever seen at the old place, which may well have been a typing error.
		f.letGo(d)
		return
	}
	watch := workWatch{fleet: f, host: host, heardAt: time.Now()}
	for told := false; ; told = true {
		changed := host.NextChange()
		if successor != nil {
			same, err := f.leadsToSame(ctx, host, *successor)
			if same {
				f.keepAsSuccessor(d)
				return
			}
			if err == nil {
				successor = nil
			} else if !told && ctx.Err() == nil {
				f.Log.WarnContext(ctx, "cannot log in with its new entry in the config", "host", host.Name(), "error", remote.Cause(err))
			}
		}
		if !watch.mayHaveWork(ctx) {
			f.letGo(d)
			return
		}
		if !told && ctx.Err() == nil {
			f.Log.InfoContext(ctx, "it is disabled "+host.Entry().WhyDisabled(), "host", host.Name())
		}
		judge()
		if f.Tasks.WaitFor(ctx, changed, RetryEvery) != nil {
			return
		}
	}
}

// leadsToSame reports whether other settings log in to the account and the ledger that the host last showed.
func (f *Fleet) leadsToSame(ctx context.Context, host *Host, other HostOptions) (bool, error) {
	trial := newHost(f.shared, other)
	trial.SetOnDemand(true)
	shot, err := trial.Look(ctx, wire.LookArgs{})
	return err == nil && sameAccount(shot, host.State().Snapshot), err
}

func sameAccount(a, b *wire.Snapshot) bool {
	return a != nil && b != nil && a.Ledger == b.Ledger && a.UID == b.UID
}

func (f *Fleet) keepAsSuccessor(d *departure) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if d.host.departure == d {
		d.host.stay(*d.successor)
		f.publish(f.Hosts(), f.Inventory().former)
	}
}

func (f *Fleet) letGo(d *departure) {
	f.mu.Lock()
	defer f.mu.Unlock()
	host := d.host
	if host.departure != d {
		return
	}
	host.departure = nil
	host.setGone(true)
	var hosts []*Host
	for _, each := range f.Hosts() {
		switch {
		case each != host:
			hosts = append(hosts, each)
		case d.successor != nil:
			hosts = append(hosts, f.admit(*d.successor))
		}
	}
	f.publish(hosts, slices.Concat([]*Host{host}, Where(f.Inventory().former, (*Host).Gone)))
}
