package fleet

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"time"

	"github.com/pool/pool/sshpool/internal/placement"
	"github.com/pool/pool/sshpool/internal/transport"
)

const (
	wakeCommandLimit = time.Minute
	// bootLimit is how long a woken host has to answer, and how soon it may be woken again.
	bootLimit = 10 * time.Minute
	bootPoll  = 2 * time.Second
)

// wake powers on the sleeping hosts that would make the job fit, and waits for their SSH.
// It reports whether there were any.
func (s *start) wake(ctx context.Context) bool {
	sleepers := s.sleepersNeeded()
	errs := Each(sleepers, func(_ int, host *Host) error { return s.fleet.wakeHost(ctx, host, s) })
	for i, host := range sleepers {
		if s.woken[host] = true; errs[i] != nil {
			s.passedOver[host] = setback{why: "unreachable: " + errs[i].Error(), broken: true}
		}
	}
	return len(sleepers) > 0
}

func (s *start) sleepersNeeded() (sleepers []*Host) {
	s.fleet.planning.Lock()
	defer s.fleet.planning.Unlock()
	hosts := s.picture(s.hosts)
	for i, host := range s.hosts {
		if state := host.State(); len(host.options.Wake) > 0 && !s.woken[host] && !state.Connected && asleep(state.Failure) {
			hosts[i] = s.demand.Imagined(host.Entry, true)
		}
	}
	for _, share := range placement.Plan(hosts, s.demand) {
		if hosts[share.Host].LastResort {
			sleepers = append(sleepers, s.hosts[share.Host])
		}
	}
	return sleepers
}

// asleep tells a host that does not answer from one that answers and refuses.
func asleep(failure error) bool {
	dial, ok := errors.AsType[*transport.Error](failure)
	return ok && (dial.Step == transport.StepConnect || dial.Step == transport.StepName)
}

func (f *Fleet) wakeHost(ctx context.Context, host *Host, s *start) error {
	// Starts that need the same host share one waking.
	f.planning.Lock()
	first := time.Since(host.wokenAt) > bootLimit
	if first {
		host.wokenAt = time.Now()
	}
	wokenAt := host.wokenAt
	f.planning.Unlock()
	current := func(forget bool) bool {
		f.planning.Lock()
		defer f.planning.Unlock()
		same := host.wokenAt.Equal(wokenAt)
		if same && forget {
			host.wokenAt = time.Time{}
		}
		return same
	}
	if first {
		f.Log.InfoContext(ctx, "waking "+host.Name())
		if err := runWake(ctx, host); err != nil {
			current(true)
			return err
		}
	}
	for {
		wanted := current(false)
		_, err := host.Look(ctx, s.look())
		if err == nil || !wanted || !asleep(err) {
			current(true)
			return nil
		}
		if time.Since(wokenAt) > bootLimit {
			return fmt.Errorf("woken, but no answer within %v", bootLimit)
		}
		if err := f.pause(ctx, nil, min(time.Since(wokenAt)/4, bootPoll)); err != nil {
			return err
		}
	}
}

func runWake(ctx context.Context, host *Host) error {
	ctx, cancel := context.WithTimeout(ctx, wakeCommandLimit)
	defer cancel()
	cmd := exec.CommandContext(ctx, host.options.Wake[0], host.options.Wake[1:]...)
	cmd.Env, cmd.WaitDelay = append(cmd.Environ(), "POOL_HOST="+host.Name()), time.Second
	// What the command leaves running in the background is its own affair.
	if output, err := cmd.CombinedOutput(); err != nil && !errors.Is(err, exec.ErrWaitDelay) {
		return fmt.Errorf("its wake command failed (%w): %.300s", err, bytes.TrimSpace(output))
	}
	return nil
}
