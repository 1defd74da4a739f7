//go:build linux

package remote_test

import (
	"context"
	"errors"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pool/pool/deploy"
	"github.com/pool/pool/sshpool/internal/agent/wire"
	"github.com/pool/pool/sshpool/internal/fakehost"
	"github.com/pool/pool/sshpool/internal/fleet"
	"github.com/pool/pool/sshpool/internal/fleettest"
	"github.com/pool/pool/sshpool/internal/launch"
	"github.com/pool/pool/sshpool/internal/remote"
	"github.com/pool/pool/sshpool/internal/transport"
)

// onOneHost runs a test with a master that has not dialled its only host yet.
func onOneHost(t *testing.T, test func(t *testing.T, m *fleettest.Master, host *remote.Host, machine *fakehost.Host)) {
	t.Helper()
	fleettest.Run(t, []int{1}, func(t *testing.T, lab *fleettest.Lab) {
		m := lab.NewMaster()
		test(t, m, m.Hosts()[0].Host, lab.Hosts[0])
	})
}

func fired(event <-chan struct{}) bool {
	synctest.Wait()
	select {
	case <-event:
		return true
	default:
		return false
	}
}

func TestCallersShareOneLoginAndAFirstLookNeedsNoCall(t *testing.T) {
	onOneHost(t, func(t *testing.T, m *fleettest.Master, host *remote.Host, machine *fakehost.Host) {
		impatient, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		errs := fleet.Each([]context.Context{impatient, t.Context(), t.Context()}, func(_ int, ctx context.Context) error {
			_, err := host.Look(ctx, wire.LookArgs{})
			return err
		})
		assert.ErrorIs(t, errs[0], context.DeadlineExceeded)
		assert.NoError(t, errors.Join(errs[1:]...))
		assert.Equal(t, 1, m.Link.Logins(machine))
		assert.Empty(t, m.Calls())
	})
}

func TestCallRepeatsOnADeadConnectionAndOnceDoesNot(t *testing.T) {
	onOneHost(t, func(t *testing.T, m *fleettest.Master, host *remote.Host, machine *fakehost.Host) {
		require.NoError(t, host.Connect(t.Context()))
		m.LoseReply(machine, "history")
		_, err := remote.Call(t.Context(), host, wire.History, false, 0)
		require.NoError(t, err)
		assert.Equal(t, map[string]int{"history": 2}, m.Calls())

		m.LoseReply(machine, "history")
		_, err = remote.Once(t.Context(), host, wire.History, false, 0)
		assert.True(t, remote.IsLost(err))
		assert.Equal(t, map[string]int{"history": 1}, m.Calls())
	})
}

func TestASilentHostIsGivenUpAfterItsTimeout(t *testing.T) {
	onOneHost(t, func(t *testing.T, m *fleettest.Master, host *remote.Host, machine *fakehost.Host) {
		require.NoError(t, host.Connect(t.Context()))
		time.Sleep(time.Minute)
		require.True(t, host.State().Connected, "heartbeats keep an idle connection")
		m.Link.Silence(machine)
		time.Sleep(fleettest.Timeout * 3 / 2)
		assert.False(t, host.State().Connected)
		assert.EqualError(t, host.State().Failure, "no answer for 10s")
		assert.NotNil(t, host.State().Snapshot, "the last one seen is kept")
	})
}

func TestPersistRidesOutAnOutageOnlyAsLongAsItIsToldTo(t *testing.T) {
	onOneHost(t, func(t *testing.T, m *fleettest.Master, host *remote.Host, machine *fakehost.Host) {
		machine.PowerOff()
		time.AfterFunc(5*time.Minute, machine.PowerOn)
		_, err := remote.Persist(t.Context(), host, wire.History, false, 0, time.Minute)
		require.ErrorIs(t, err, syscall.ECONNREFUSED)
		_, err = remote.Persist(t.Context(), host, wire.History, false, 0, remote.Forever)
		require.NoError(t, err)
		assert.Regexp(t, `(?s)trying again.*a: connected again`, m.Logged())
	})
}

func TestEachOutageIsToldOfOnceHoweverManyCallsRideItOut(t *testing.T) {
	onOneHost(t, func(t *testing.T, m *fleettest.Master, host *remote.Host, machine *fakehost.Host) {
		for outages := 1; outages <= 2; outages++ {
			machine.PowerOff()
			time.AfterFunc(time.Minute, machine.PowerOn)
			var calls sync.WaitGroup
			for range 20 {
				calls.Go(func() {
					_, err := remote.Persist(t.Context(), host, wire.History, false, 0, remote.Forever)
					assert.NoError(t, err)
				})
			}
			calls.Wait()
			assert.Equal(t, outages, strings.Count(m.Logged(), "trying again"))
			assert.Equal(t, outages, strings.Count(m.Logged(), "connected again"))
		}
	})
}

func TestPersistTakesTheAgentsOwnErrorAsFinal(t *testing.T) {
	onOneHost(t, func(t *testing.T, m *fleettest.Master, host *remote.Host, _ *fakehost.Host) {
		_, err := remote.Persist(t.Context(), host, wire.Read, wire.ReadArgs{Ref: wire.Ref{PID: 77}}, 0, remote.Forever)
		assert.EqualError(t, err, "a: pid 77 is not a node")
		assert.Equal(t, map[string]int{"read": 1}, m.Calls())
	})
}

func TestOnlyRealChangesAreAnnounced(t *testing.T) {
	onOneHost(t, func(t *testing.T, m *fleettest.Master, host *remote.Host, machine *fakehost.Host) {
		announces := func(do func()) bool {
			ofAll, ofHost := m.Events.Changed.Next(), host.NextChange()
			do()
			require.Equal(t, fired(ofAll), fired(ofHost))
			return fired(ofAll)
		}
		look := func() { _, _ = host.Look(t.Context(), wire.LookArgs{}) }
		assert.True(t, announces(look), "it connects")
		assert.False(t, announces(look), "it is asked again")
		assert.True(t, announces(func() { m.Start(fleettest.Sleeper(), launch.Single{}) }), "it has a new claim")
		machine.PowerOff()
		assert.True(t, announces(look), "it is found to be down")
		assert.False(t, announces(look), "it is still down")
	})
}

func TestClosingEndsEveryWait(t *testing.T) {
	onOneHost(t, func(t *testing.T, m *fleettest.Master, host *remote.Host, _ *fakehost.Host) {
		time.AfterFunc(time.Second, m.Close)
		assert.ErrorIs(t, m.Tasks.Pause(t.Context(), remote.Forever), transport.ErrClosed)
		assert.ErrorIs(t, host.Connect(t.Context()), transport.ErrClosed)
	})
}

func TestANewSiteReachesTheAgentUnaskedOnceAndOnTheSameConnection(t *testing.T) {
	fleettest.Run(t, []int{1}, func(t *testing.T, lab *fleettest.Lab) {
		m := lab.NewMaster()
		host := m.Hosts()[0]
		require.NoError(t, host.Connect(t.Context()))
		site, changed := host.Entry().Site, host.NextChange()
		site.CPU = 5
		host.Configure(host.Destination(), site)
		<-changed
		assert.Equal(t, 5, host.State().Room.CPU)

		host.Configure(host.Destination(), site)
		_, err := host.Look(t.Context(), wire.LookArgs{})
		require.NoError(t, err)
		assert.Equal(t, map[string]int{"declare": 1, "look": 1}, m.Calls())
		assert.Equal(t, 1, m.Link.Logins(lab.Hosts[0]))
	})
}

func TestAConnectionOnDemandOutlastsItsCallsAndNoMore(t *testing.T) {
	fleettest.Run(t, []int{1}, func(t *testing.T, lab *fleettest.Lab) {
		m := lab.NewMaster()
		host := m.Hosts()[0].Host
		host.SetOnDemand(true)
		w := fleettest.Worker("sleep", "60")
		w.Lease = deploy.NoLease
		_, err := m.Wait(t.Context(), fleet.Handles(m.Start(w, launch.Single{})))
		require.NoError(t, err)
		assert.Equal(t, 1, m.Link.Logins(lab.Hosts[0]))
		time.Sleep(time.Minute)
		assert.False(t, host.State().Connected)
		assert.NoError(t, host.Connect(t.Context()))
	})
}

func TestASubsetOfTasksEndsAloneOrWithTheWhole(t *testing.T) {
	whole := remote.NewTasks()
	var ended []string
	subsets := map[string]*remote.Tasks{"first": whole.Subset(), "second": whole.Subset()}
	for name, subset := range subsets {
		require.True(t, subset.Go(func(ctx context.Context) {
			<-ctx.Done()
			ended = append(ended, name)
		}))
	}
	subsets["first"].Close()
	assert.Equal(t, []string{"first"}, ended)
	whole.Close()
	assert.Equal(t, []string{"first", "second"}, ended)
	assert.False(t, subsets["second"].Go(func(context.Context) {}))
}
