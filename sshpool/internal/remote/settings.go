package remote

import (
	"context"
	"reflect"

	"github.com/pool/pool/sshpool/internal/agent/wire"
	"github.com/pool/pool/sshpool/internal/transport"
)

// settings are what the inventory says of a host. They are replaced whole, and never changed.
type settings struct {
	destination transport.Destination
	site        wire.Site
	// version rises with each change of the site.
	version uint64
}

// Name is the host's in the inventory.
func (h *Host) Name() string { return h.settings.Load().site.Name }

// Destination is where the next connection goes.
func (h *Host) Destination() transport.Destination { return h.settings.Load().destination }

// Configure keeps the connection, whose agent hears of the site before any later call. The name
// and the state folder must stay the same. Calls of it must not overlap.
func (h *Host) Configure(dest transport.Destination, site wire.Site) {
	before := h.settings.Load()
	next := &settings{destination: dest, site: site, version: before.version}
	if !reflect.DeepEqual(site, before.site) {
		next.version++
	}
	h.settings.Store(next)
	if h.State().Down() && dest != before.destination {
		// Those who pass over a host that has just failed should not hold that against its new address.
		h.Dial(wire.LookArgs{})
	}
	h.mu.Lock()
	c := h.conn
	h.mu.Unlock()
	h.declareSoon(c)
}

func (h *Host) outdated(c *conn) bool { return c.declared.Load() < h.settings.Load().version }

// declareSoon is for those who wait for the host to change, and so make no call.
func (h *Host) declareSoon(c *conn) {
	if c != nil && h.outdated(c) {
		h.shared.Tasks.Go(func(ctx context.Context) { _ = h.declare(ctx, c) })
	}
}

// declare brings the agent of a connection up to date. Calls that race each send the site, and the
// agent keeps the latest.
func (h *Host) declare(ctx context.Context, c *conn) error {
	if !h.outdated(c) {
		return nil
	}
	now := h.settings.Load()
	stream, reply, err := exchange(c, wire.Declare, wire.DeclareArgs{Version: now.version, Site: now.site}, 0)
	if err != nil {
		return err
	}
	c.reuse(stream)
	if reply.Trouble != "" {
		h.shared.Log.WarnContext(ctx, "its folders stay as they were until the connection ends", "host", h.Name(), "error", reply.Trouble)
	}
	h.note(c, reply.Snapshot)
	// If a later version is overwritten here, the next call sends it again.
	c.declared.Store(now.version)
	h.changed.Notify()
	h.shared.Events.Announce()
	return nil
}

// SetOnDemand says whether a connection is dropped once nothing uses it. A call then makes a new one.
func (h *Host) SetOnDemand(onDemand bool) { h.onDemand.Store(onDemand) }
