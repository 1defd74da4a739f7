package placement

import (
	"github.com/pool/pool/sshpool/internal/agent/admit"
	"github.com/pool/pool/sshpool/internal/agent/record"
)

// Open reports whether the host may get nodes of the demand now, room aside.
func (d *Demand) Open(h *Host) bool { return d.Candidate(h.Entry) && d.obstacle(h) == "" }

// CouldHold reports whether a host that has answered could hold a node of the demand if it were open and empty.
func (d *Demand) CouldHold(h *Host) bool {
	one := *d
	one.Count = 1
	return h.Snapshot != nil && Possible([]Host{*h}, &one)
}

// Fill takes nodes of the demand from a room of the host, one by one as a dispatcher would, and counts them.
func (d *Demand) Fill(h *Host, room *admit.Room, most int) (n int) {
	want, tenant := d.WantOn(h.Entry), record.Tenant{UID: h.Snapshot.UID, Owner: d.Owner}
	for ; n < most; n++ {
		grant, refusal := room.Offer(want, tenant, 1)
		if refusal != "" {
			break
		}
		room.Take(grant, tenant)
	}
	return n
}
