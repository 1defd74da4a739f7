package jobs

import (
	"slices"
	"time"

	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/fleet"
)

// A Watch follows the inventory. Of a host that is gone it keeps the last report, or the jobs that ended
// there would turn unknown, and it goes on asking only while some there are unfinished.

// catchUp takes up a new inventory, and follows the hosts that need it. It needs the lock.
func (w *Watch) catchUp() {
	if inventory := w.fleet.Inventory(); inventory != w.inventory {
		w.inventory = inventory
		w.relist(fleet.Where(inventory.WithSweeps(), w.within))
		for id, order := range w.orders {
			renewed := *order
			renewed.demand = order.Order.demand(w.launcher)
			w.orders[id] = &renewed
		}
	}
	for _, host := range w.listed {
		if seen := w.hosts[host]; !seen.followed && w.life.Err() == nil && seen.needsFollowing(host) {
			seen.followed = true
			w.running.Go(func() { w.follow(w.life, host) })
		}
	}
}

func (w *Watch) relist(hosts []*fleet.Host) {
	listed := make(map[*fleet.Host]bool, len(hosts))
	for _, host := range hosts {
		listed[host] = true
		if w.hosts[host] == nil {
			w.hosts[host] = &watched{editedAt: map[string]time.Time{}}
		}
	}
	kept := fleet.Where(w.listed, func(host *fleet.Host) bool {
		return !listed[host] && (w.hosts[host].followed || w.hosts[host].hasSweeps())
	})
	w.listed = slices.Concat(hosts, kept)
}

func (s *watched) hasSweeps() bool { return s.hadJobs || len(s.reply.Holdings) > 0 }

func (s *watched) needsFollowing(host *fleet.Host) bool {
	unheard := s.answeredAt.IsZero() && s.err == nil
	return !host.Gone() || unheard || s.hadJobs || record.AnyUnfinished(s.reply.Holdings)
}

// stopsFollowing reports whether the host's goroutine is to end, and notes that it does.
func (w *Watch) stopsFollowing(host *fleet.Host) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	seen := w.hosts[host]
	seen.followed = seen.needsFollowing(host)
	return !seen.followed
}

// shown leaves out the hosts that are gone and have nothing to tell. It needs the lock.
func (w *Watch) shown() []*fleet.Host {
	return fleet.Where(w.listed, func(host *fleet.Host) bool {
		seen := w.hosts[host]
		return seen.needsFollowing(host) || seen.hasSweeps()
	})
}
