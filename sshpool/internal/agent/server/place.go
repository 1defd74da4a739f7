//go:build linux

package server

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/pool/pool/sshpool/internal/agent/control"
	"github.com/pool/pool/sshpool/internal/agent/ledger"
	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/wire"
)

func (s *server) stand(ctx context.Context, args wire.StandArgs) (wire.Snapshot, error) {
	if err := s.takePlaces(args); err != nil {
		return wire.Snapshot{}, err
	}
	if args.Preempts {
		s.makeRoomFor(args.Claim.Batch)
	}
	return s.snapshot(ctx), nil
}

// takePlaces names the places for their sweep or start, so that masters which balance at once share them.
func (s *server) takePlaces(args wire.StandArgs) error {
	place := args.Claim
	tokenOf := func(n int) string { return place.Batch + "p" + strconv.Itoa(n) }
	if !record.ValidToken(place.Batch) || !record.ValidToken(tokenOf(args.Count)) {
		return fmt.Errorf("%q is not a sweep or a start", place.Batch)
	}
	for n := args.Count; s.ledger.HasClaim(tokenOf(n)); n++ {
		if err := s.ledger.Release(tokenOf(n)); err != nil {
			return err
		}
	}
	if args.Count == 0 {
		return nil
	}
	s.declare(&place)
	return s.ledger.Locked(ledger.LockWait, func() error {
		now := s.sys.Clock.Uptime()
		place.Worker, place.Phase, place.Process, place.Deadline = "", record.Queued, s.sys.Self, now+args.Within
		for n := range args.Count {
			place.Token, place.Since = tokenOf(n), now+time.Duration(n)
			if standing, err := s.ledger.Claim(place.Token); err == nil && !args.Anew && s.ledger.Counts(&standing) {
				place.Since = standing.Since
			}
			if err := s.ledger.PutClaim(place); err != nil {
				return err
			}
		}
		return nil
	})
}

// makeRoomFor asks the preemptible nodes to yield that are in the way of a sweep's place in line.
func (s *server) makeRoomFor(sweep string) {
	host := s.machine().Host(s.ledger.ReadFront())
	at := slices.IndexFunc(host.Claims, func(n record.Node) bool { return n.Mine && n.IsPlace() && n.Batch == sweep })
	if at >= 0 {
		control.AskToYield(s.sys, s.ledger, host.MustYield(host.Claims[at]), "sweep "+sweep)
	}
}

// declare adds the terms that only the host knows to a new claim.
func (s *server) declare(claim *record.Claim) {
	total := s.machine().Capacity(nil)
	claim.Sharing.Version, claim.Sharing.Admins = record.SharingVersion, s.site().AdminUIDs
	claim.Sharing.Size = record.HostSize{CPU: total.CPU, Memory: total.Memory, GPUs: len(total.Cards)}
}
