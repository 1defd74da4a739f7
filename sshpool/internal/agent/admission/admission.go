//go:build linux

// Package admission turns what fits into a grant: it adds the particular port and CPUs
// that only the host can choose. Its caller holds the ledger's lock.
package admission

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
	"strconv"

	"github.com/pool/pool/sshpool/internal/agent/probe"
	"github.com/pool/pool/sshpool/internal/agent/wire"
)

// Automatic ports lie below Linux's ephemeral range, where no outgoing connection takes
// one between the grant and the worker's bind.
const (
	firstPort = 20000
	portCount = 12000
)

// Desk grants from one room.
type Desk struct {
	room   wire.Room
	pinned []int
}

// NewDesk takes the room that is left by the claims.
func NewDesk(room wire.Room, claims []wire.Node) *Desk {
	desk := &Desk{room: room}
	for i := range claims {
		desk.pinned = append(desk.pinned, claims[i].Grant.Pinned...)
	}
	return desk
}

// Grant takes the request's share from the room, or says why it cannot. Among is as for wire.Room.Offer.
func (d *Desk) Grant(want wire.Want, tenant wire.Tenant, among int) (wire.Grant, string) {
	grant, refusal := d.room.Offer(want, tenant, among)
	if refusal == "" && want.Port != 0 {
		grant.Port, refusal = d.port(want.Port)
	}
	if refusal == "" && want.Pin {
		grant.Pinned = pick(probe.Cores(), d.pinned, grant.CPU)
		if grant.CPU = len(grant.Pinned); grant.CPU < max(want.CPU, 1) {
			refusal = fmt.Sprintf("%d real CPUs are left to pin", grant.CPU)
		}
	}
	if refusal != "" {
		return wire.Grant{}, refusal
	}
	d.room.Take(grant, tenant)
	d.pinned = append(d.pinned, grant.Pinned...)
	return grant, ""
}

func (d *Desk) port(wanted int) (int, string) {
	if wanted != wire.AnyPort {
		if err := tryBind(wanted); err != nil {
			return 0, fmt.Sprintf("port %d cannot be had: %v", wanted, err)
		}
		return wanted, ""
	}
	for range 200 {
		if port := firstPort + rand.IntN(portCount); !d.room.HasPort(port) && tryBind(port) == nil {
			return port, ""
		}
	}
	return 0, "no port is free"
}

func tryBind(port int) error {
	listener, err := net.Listen("tcp", ":"+strconv.Itoa(port))
	if err != nil {
		return err
	}
	return listener.Close()
}

// pick chooses up to n CPUs that are not taken. Whole cores come first; an odd remainder
// goes to a core that is already split, so that other whole cores stay whole.
func pick(cores [][]int, taken []int, n int) []int {
	var picked []int
	var rest [][]int
	for _, core := range cores {
		free := slices.DeleteFunc(slices.Clone(core), func(cpu int) bool { return slices.Contains(taken, cpu) })
		if len(free) == len(core) && len(picked)+len(free) <= n {
			picked = append(picked, free...)
		} else {
			rest = append(rest, free)
		}
	}
	slices.SortStableFunc(rest, func(a, b []int) int { return cmp.Compare(len(a), len(b)) })
	picked = append(picked, slices.Concat(rest...)...)
	picked = picked[:min(n, len(picked))]
	slices.Sort(picked)
	return picked
}
