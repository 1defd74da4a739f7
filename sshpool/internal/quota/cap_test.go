//go:build linux

package quota_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pool/pool/elastic"
	"github.com/pool/pool/sshpool/internal/agent/wire"
	"github.com/pool/pool/sshpool/internal/fleettest"
	"github.com/pool/pool/sshpool/internal/launch"
	"github.com/pool/pool/sshpool/internal/quota"
)

const limit = 3

func onThreeHosts(t *testing.T, test func(t *testing.T, lab *fleettest.Lab)) {
	t.Helper()
	fleettest.Run(t, []int{4, 4, 4}, func(t *testing.T, lab *fleettest.Lab) {
		lab.GPUs, lab.Limits = []string{"0", "1", "2", "3"}, launch.Limits{MaxGPUs: limit}
		test(t, lab)
	})
}

// start asks for a card on one host, or on any.
func start(t *testing.T, m *fleettest.Master, shape launch.Shape, hosts ...string) error {
	w := fleettest.Sleeper()
	w.Request = elastic.Request{CPU: 1, GPU: 1, Hosts: hosts}
	_, err := m.Launcher.Start(t.Context(), m.Request(w, shape))
	return err
}

// race has a master of its own for each of 12 starts, and counts those that are refused.
func race(t *testing.T, lab *fleettest.Lab, shape launch.Shape) (refused int) {
	errs := make([]error, 12)
	var all sync.WaitGroup
	for i := range errs {
		m := lab.NewMaster()
		all.Go(func() { errs[i] = start(t, m, shape, lab.Hosts[i%3].Name) })
	}
	all.Wait()
	time.Sleep(time.Second)
	for _, err := range errs {
		if err != nil {
			require.ErrorIs(t, err, elastic.ErrNoCapacity)
			require.ErrorContains(t, err, "policy.max_gpus is 3")
			refused++
		}
	}
	return refused
}

func allowances(t *testing.T, m *fleettest.Master) (gpus []int) {
	for _, view := range (quota.Cap{Fleet: m.Fleet}).Look(t.Context(), wire.LookArgs{}) {
		host := quota.HostOf(view.Snapshot)
		gpus = append(gpus, max(host.Allowed, host.Asked))
	}
	return gpus
}

func TestOfRacingStartsAsManyWinAsTheCapAllows(t *testing.T) {
	onThreeHosts(t, func(t *testing.T, lab *fleettest.Lab) {
		assert.Equal(t, 12-limit, race(t, lab, launch.Single{}))
		assert.Len(t, lab.Runs(), limit)
	})
}

func TestRacingQueuedStartsAreAllTakenAndRunWithinTheCap(t *testing.T) {
	onThreeHosts(t, func(t *testing.T, lab *fleettest.Lab) {
		assert.Zero(t, race(t, lab, launch.Queue{Nodes: 1}))
		assert.Len(t, lab.Runs(), limit)
	})
}

func TestAQueuedStartFollowsTheAllowanceThatARivalHasPutElsewhere(t *testing.T) {
	onThreeHosts(t, func(t *testing.T, lab *fleettest.Lab) {
		m, rival := lab.NewMaster(), lab.NewMaster()
		// Its reservation is held up while the rival takes all of the cap.
		m.OnCall(lab.Hosts[0], "reserve", func() { assert.NoError(t, start(t, rival, launch.Queue{Nodes: limit}, "c")) })
		require.NoError(t, start(t, m, launch.Queue{Nodes: 1}))
		assert.Len(t, m.Hosts()[2].Claims(), limit+1)
		assert.Empty(t, m.Logged())
	})
}

func TestASilentHostIsLeftOutAndWaitedForOnce(t *testing.T) {
	onThreeHosts(t, func(t *testing.T, lab *fleettest.Lab) {
		require.NoError(t, start(t, lab.NewMaster(), launch.Gang{Nodes: limit}, "a"))
		m, began := lab.NewMaster(), time.Now()
		m.Link.Silence(lab.Hosts[0])
		require.NoError(t, start(t, m, launch.Gang{Nodes: limit}, "b"))
		assert.Less(t, time.Since(began), fleettest.Timeout+time.Second)
		require.ErrorContains(t, start(t, m, launch.Single{}, "c"), "b  holds 3")
	})
}

func TestOfTwoRaisesThatAreTooMuchTogetherAtMostOneStands(t *testing.T) {
	for delay := range 12 {
		t.Run(fmt.Sprint(delay, "ms apart"), func(t *testing.T) {
			onThreeHosts(t, func(t *testing.T, lab *fleettest.Lab) {
				errs := make([]error, 2)
				var both sync.WaitGroup
				for i := range errs {
					capped := quota.Cap{Fleet: lab.NewMaster().Fleet, GPUs: limit}
					survey := capped.Look(t.Context(), wire.LookArgs{})
					both.Go(func() {
						time.Sleep(time.Until(time.Now().Truncate(time.Minute).Add(time.Minute + time.Duration(i*delay)*time.Millisecond)))
						errs[i] = capped.Allow(t.Context(), survey, nil, []quota.Change{{Host: i, GPUs: 2}})
					})
				}
				both.Wait()
				want := []int{0, 0, 0}
				for i, err := range errs {
					if err == nil {
						want[i] = 2
					}
				}
				assert.NotEqual(t, []int{2, 2, 0}, want)
				assert.Equal(t, want, allowances(t, lab.NewMaster()))
			})
		})
	}
}

func TestAChangeThatRestsOnAnOldReadingDoesNothing(t *testing.T) {
	onThreeHosts(t, func(t *testing.T, lab *fleettest.Lab) {
		m := lab.NewMaster()
		capped := quota.Cap{Fleet: m.Fleet, GPUs: limit}
		old := capped.Look(t.Context(), wire.LookArgs{})
		require.NoError(t, capped.Allow(t.Context(), old, nil, []quota.Change{{Host: 0, GPUs: 2}}))
		require.ErrorIs(t, capped.Allow(t.Context(), old, []quota.Change{{Host: 0}}, nil), quota.ErrRival)
		lab.Hosts[0].PowerCut(nil)
		assert.Equal(t, []int{2, 0, 0}, allowances(t, lab.NewMaster()), "and a power cut keeps it")
	})
}

func TestWhatAKilledMasterHadAskedForLapses(t *testing.T) {
	onThreeHosts(t, func(t *testing.T, lab *fleettest.Lab) {
		m := lab.NewMaster()
		capped := quota.Cap{Fleet: m.Fleet, GPUs: limit}
		survey := capped.Look(t.Context(), wire.LookArgs{})
		m.OnCall(lab.Hosts[1], "look", func() { go m.Link.Drop() })
		require.Error(t, capped.Allow(t.Context(), survey, nil, []quota.Change{{Host: 0, GPUs: limit}}))
		assert.Equal(t, []int{limit, 0, 0}, allowances(t, lab.NewMaster()))
		time.Sleep(3 * fleettest.Timeout)
		assert.NoError(t, start(t, lab.NewMaster(), launch.Single{}, "c"))
	})
}

func TestAStartTakesBackAnAllowanceThatNoWorkNeeds(t *testing.T) {
	onThreeHosts(t, func(t *testing.T, lab *fleettest.Lab) {
		m := lab.NewMaster()
		capped := quota.Cap{Fleet: m.Fleet, GPUs: limit}
		require.NoError(t, capped.Allow(t.Context(), capped.Look(t.Context(), wire.LookArgs{}), nil, []quota.Change{{Host: 0, GPUs: limit}}))
		require.NoError(t, start(t, m, launch.Single{}, "c"))
		assert.Equal(t, []int{0, 0, 0}, allowances(t, m))
	})
}

func TestHostsThatAreNotCountedAreNamedOnceInAnOutage(t *testing.T) {
	for name, shape := range map[string]launch.Shape{"start": launch.Single{}, "queue": launch.Queue{Nodes: 1}} {
		t.Run(name, func(t *testing.T) {
			onThreeHosts(t, func(t *testing.T, lab *fleettest.Lab) {
				m := lab.NewMaster()
				capped := quota.Cap{Fleet: m.Fleet, GPUs: limit}
				warnings := func() int { return strings.Count(m.Logged(), "policy.max_gpus does not count") }
				cancelled, cancel := context.WithCancel(t.Context())
				cancel()
				capped.Look(cancelled, wire.LookArgs{})
				require.NoError(t, start(t, m, shape, "a"))
				assert.Zero(t, warnings())

				m.Link.Silence(lab.Hosts[1])
				m.Link.Silence(lab.Hosts[2])
				require.NoError(t, start(t, m, shape, "a"))
				time.Sleep(time.Hour)
				require.NoError(t, start(t, m, shape, "a"))
				assert.Contains(t, m.Logged(), `level=WARN msg="no answer from b, c, so`)
				assert.Equal(t, 1, warnings())

				m.Link.Mend(lab.Hosts[1])
				time.Sleep(time.Hour)
				require.Len(t, capped.Look(t.Context(), wire.LookArgs{}), 2)
				m.Link.Silence(lab.Hosts[1])
				capped.Look(t.Context(), wire.LookArgs{})
				assert.Contains(t, m.Logged(), "no answer from b, so")
				assert.Equal(t, 2, warnings())
			})
		})
	}
}
