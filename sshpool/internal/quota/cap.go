package quota

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/pool/pool/elastic"
	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/wire"
	"github.com/pool/pool/sshpool/internal/fleet"
	"github.com/pool/pool/sshpool/internal/remote"
)

const (
	// rivalLimit is how long a start waits for the reservations of others to go or to stay.
	rivalLimit = 5 * time.Second
	// recently is how long a host whose dial has failed counts as silent without another being waited for.
	recently = 30 * time.Second
)

// ErrRival is for one who has lost a race, and may try again.
var ErrRival = errors.New("another start came first for the GPUs that policy.max_gpus leaves")

// Cap is max_gpus on a fleet.
type Cap struct {
	Fleet *fleet.Fleet
	GPUs  int
}

// Look asks all hosts, and returns those that answer, each machine once. It warns of the others.
func (c Cap) Look(ctx context.Context, how wire.LookArgs) fleet.Survey {
	var asked []*fleet.Host
	hosts := c.Fleet.Hosts()
	for _, host := range hosts {
		if state := host.State(); !state.Down() || time.Since(state.FailedAt) > recently {
			asked = append(asked, host)
		}
	}
	survey := fleet.Look(ctx, asked, how)
	// A reading that was cut short says nothing of the hosts.
	if ctx.Err() == nil && c.Fleet.Closed() == nil {
		c.warnOfSilent(ctx, hosts, survey)
	}
	return fleet.Where(survey, func(view fleet.View) bool { return view.Err == nil && view.SameAs == nil })
}

// warnOfSilent names each host that may have cards once in an outage, however often the cap is read.
func (c Cap) warnOfSilent(ctx context.Context, hosts []*fleet.Host, survey fleet.Survey) {
	answered := map[*fleet.Host]bool{}
	for _, view := range survey {
		answered[view.Host] = view.Err == nil
	}
	var names []string
	for _, host := range hosts {
		silent := !answered[host] && (host.Entry().Site.DetectGPUs || len(host.Entry().Site.GPUs) > 0)
		warned := host.Uncounted.Swap(silent)
		if silent && !warned {
			names = append(names, host.Name())
		}
	}
	if len(names) > 0 {
		c.Fleet.Log.WarnContext(ctx, "no answer from "+fleet.Abridge(names)+", so policy.max_gpus does not count the GPUs that your account may hold there")
	}
}

// held adds up the account's cards, but for those of some claims.
func held(survey fleet.Survey, leftOut func(record.Node) bool) (sum int) {
	for _, view := range survey {
		sum += view.Snapshot.Without(leftOut).HeldGPUs(view.Snapshot.UID)
	}
	return sum
}

func noClaim(record.Node) bool { return false }

// excess is by how much the loads pass the cap.
func (c Cap) excess(survey fleet.Survey) int {
	sum := 0
	for _, view := range survey {
		host := HostOf(view.Snapshot)
		host.Held = view.Snapshot.HeldGPUs(view.Snapshot.UID)
		sum += host.load()
	}
	return sum - c.GPUs
}

// Check fails with an *OverError if what the account holds leaves no room for so many more cards. It is a guess,
// which spares a reservation.
func (c Cap) Check(ctx context.Context, more int, how wire.LookArgs) error {
	until := time.Now().Add(rivalLimit)
	for {
		changed := c.Fleet.Events.Changed.Next()
		survey := c.Look(ctx, how)
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case held(survey, noClaim)+more <= c.GPUs:
			return nil
		case held(survey, tentative)+more > c.GPUs || !time.Now().Before(until):
			return c.over(survey, "", more)
		}
		if err := c.Fleet.Tasks.WaitFor(ctx, changed, time.Until(until)); err != nil {
			return err
		}
	}
}

// Verify is called once the reservations of a batch can be seen on their hosts, and an error undoes them. Of starts
// that are too many together, those with the lower batches stay, and the others get ErrRival.
func (c Cap) Verify(ctx context.Context, batch string) error {
	rival := func(n record.Node) bool { return tentative(n) && n.Batch != batch }
	later := func(n record.Node) bool { return rival(n) && n.Batch > batch }
	until, trimmed := time.Now().Add(rivalLimit), false
	for {
		changed := c.Fleet.Events.Changed.Next()
		survey := c.Look(ctx, wire.LookArgs{})
		asking := slices.ContainsFunc(survey, func(view fleet.View) bool { return HostOf(view.Snapshot).Asked > 0 })
		contested := asking || held(survey, rival) < held(survey, noClaim)
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case c.excess(survey) <= 0:
			return nil
		case held(survey, rival) > c.GPUs:
			return c.over(survey, batch, 0)
		case held(survey, later) > c.GPUs:
			return ErrRival
		case !trimmed && held(survey, noClaim) <= c.GPUs:
			c.trim(ctx, survey)
			trimmed = true
			continue
		case !contested || !time.Now().Before(until):
			return c.over(survey, batch, 0)
		}
		if err := c.Fleet.Tasks.WaitFor(ctx, changed, time.Until(until)); err != nil {
			return err
		}
	}
}

// trim takes back allowances that are not in use, until the loads are within the cap. Those that no work needs go first.
func (c Cap) trim(ctx context.Context, survey fleet.Survey) {
	c.TrimUnneeded(ctx, survey)
	for i := range survey {
		if excess := c.excess(survey); excess > 0 {
			trimHost(ctx, &survey[i], excess)
		}
	}
}

// TrimUnneeded takes back the allowances that no work needs, and brings the survey up to date.
func (c Cap) TrimUnneeded(ctx context.Context, survey fleet.Survey) {
	fleet.Each(survey, func(i int, _ fleet.View) error {
		trimHost(ctx, &survey[i], 0)
		return nil
	})
}

// trimHost leaves a host that fails as it was last seen.
func trimHost(ctx context.Context, view *fleet.View, by int) {
	if host := HostOf(view.Snapshot); host.Allowed <= host.Held {
		return
	}
	if reply, err := remote.Call(ctx, view.Host.Host, wire.Trim, by, wire.Poll); err == nil {
		view.Snapshot = &reply.Snapshot
	}
}

// OverError is an elastic.ErrNoCapacity.
type OverError struct {
	text string
	// More is how many cards were asked for.
	More int
}

func (e *OverError) Error() string { return e.text }

func (e *OverError) Unwrap() error { return elastic.ErrNoCapacity }

// Temporary lets the command suggest a wait.
func (e *OverError) Temporary() bool { return true }

// over shows where the cap has gone. The cards that a batch has reserved are added to those that were asked for.
func (c Cap) over(survey fleet.Survey, batch string, more int) error {
	own := func(n record.Node) bool { return tentative(n) && n.Batch == batch }
	more += held(survey, noClaim) - held(survey, own)
	width, lines := 0, ""
	for _, view := range survey {
		width = max(width, len(view.Host.Name()))
	}
	for i, view := range survey {
		holds := held(survey[i:i+1], own)
		kept := max(HostOf(view.Snapshot).Allowed-holds, 0)
		if holds+kept > 0 {
			lines += fmt.Sprintf("\n  %-*s  holds %d", width, view.Host.Name(), holds)
		}
		if kept > 0 {
			lines += fmt.Sprintf(", and is allowed %d more for your work that waits", kept)
		}
	}
	return &OverError{fmt.Sprintf("policy.max_gpus is %d, which leaves your account no room for %d more%s", c.GPUs, more, lines), more}
}
