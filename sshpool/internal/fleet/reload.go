package fleet

import (
	"context"
	"slices"
	"time"
)

// reloadPatience is how long a reload waits to learn whether the hosts that leave have any work.
const reloadPatience = time.Second

// Reload makes these the hosts of the config. A host keeps its identity, and so its connection, for as long
// as its name leads to the same place. One that is left out, or has moved, departs: see [departure].
// awaitEmpty gives those of them that have no work the time to leave.
func (f *Fleet) Reload(hosts []HostOptions) (awaitEmpty func()) {
	begun := f.configure(hosts)
	return func() {
		ctx, cancel := context.WithTimeout(context.Background(), reloadPatience)
		defer cancel()
		for _, d := range begun {
			_ = f.Tasks.WaitFor(ctx, d.judged, reloadPatience)
		}
	}
}

func (f *Fleet) configure(wanted []HostOptions) (begun []*departure) {
	f.mu.Lock()
	defer f.mu.Unlock()
	before := f.Inventory()
	var hosts []*Host
	named := map[*Host]bool{}
	for _, options := range wanted {
		host := before.byName[options.Entry.Site.Name]
		switch {
		case host == nil:
			host = f.admit(options)
		case host.Options().place() == options.place():
			host.stay(options)
		default:
			begun = append(begun, f.depart(host, &options))
		}
		hosts, named[host] = append(hosts, host), true
	}
	for _, host := range before.Hosts {
		if !named[host] {
			hosts, begun = append(hosts, host), append(begun, f.depart(host, nil))
		}
	}
	f.publish(hosts, Where(before.former, func(h *Host) bool { return !named[h] }))
	return begun
}

// admit takes a former host back if it is the same, as calls may still be at work on it. It needs the lock.
func (f *Fleet) admit(options HostOptions) *Host {
	former := f.Inventory().former
	at := slices.IndexFunc(former, func(h *Host) bool {
		return h.Name() == options.Entry.Site.Name && h.Options().place() == options.place()
	})
	if at < 0 {
		return newHost(f.shared, options)
	}
	former[at].stay(options)
	return former[at]
}

// stay calls off any departure. It needs the fleet's lock.
func (h *Host) stay(options HostOptions) {
	if h.departure != nil {
		h.departure.callOff()
		h.departure = nil
	}
	h.setGone(false)
	h.options.Store(&options)
	h.Configure(options.Destination, options.Entry.Site)
}

// place is what decides which ledger of which account a host's name leads to.
type place struct {
	hostname, user, sshConfig, stateDir string
	port                                int
}

func (o *HostOptions) place() place {
	return place{
		hostname:  o.Destination.Hostname,
		port:      o.Destination.Port,
		user:      o.Destination.User,
		sshConfig: o.Destination.Config,
		stateDir:  o.Entry.Site.StateDir,
	}
}
