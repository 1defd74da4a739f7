//go:build linux

package container_test

import (
	"context"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pool/pool/sshpool/internal/agent/container"
	"github.com/pool/pool/sshpool/internal/agent/proc"
	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/fakehost"
)

const treeID = 1 << 41

// family starts a worker that ignores TERM, with a child that does not, in a new supervisor.
func family(t *testing.T, lab *fakehost.Lab, host *fakehost.Host) (*fakehost.Process, container.Container) {
	lab.Programs["family"] = func(p *fakehost.Process) int {
		p.IgnoreTerm()
		p.Fork(func(child *fakehost.Process) int {
			child.Sleep(time.Hour)
			return 0
		})
		p.Sleep(time.Hour)
		return 0
	}
	supervisor := host.Login("ann")
	in, err := container.NewSubreaper(supervisor.System(), treeID)
	require.NoError(t, err)
	_, err = in.Start(proc.Command{Path: "family", Args: []string{"family"}})
	require.NoError(t, err)
	synctest.Wait()
	return supervisor, in
}

func after(t *testing.T, d time.Duration) <-chan struct{} {
	ctx, cancel := context.WithTimeout(t.Context(), d)
	t.Cleanup(cancel)
	return ctx.Done()
}

func TestEachProcessGetsTermOnceAndKillAfterTheGrace(t *testing.T) {
	fakehost.Run(t, func(t *testing.T, lab *fakehost.Lab) {
		supervisor, in := family(t, lab, lab.Add("a"))
		require.Len(t, in.Members(), 2)
		signals := map[syscall.Signal]int{}
		lab.OnSignal = func(_, _ *fakehost.Process, signal syscall.Signal) { signals[signal]++ }

		began := time.Now()
		container.Ender{Sys: supervisor.System(), Container: in}.End(t.Context(), after(t, 10*time.Second))
		assert.Equal(t, map[syscall.Signal]int{syscall.SIGTERM: 2, syscall.SIGCONT: 1, syscall.SIGKILL: 1}, signals)
		assert.Equal(t, 10*time.Second, time.Since(began))
		assert.True(t, in.Empty())
	})
}

func TestOrphansAreFoundByTheirTreeIDAndNobodyElseIs(t *testing.T) {
	fakehost.Run(t, func(t *testing.T, lab *fakehost.Lab) {
		host := lab.Add("a")
		supervisor, _ := family(t, lab, host)
		supervisor.Signal(syscall.SIGKILL)
		bystander, cleaner := host.Login("ann"), host.Login("ann")

		orphans := container.NewOrphans(cleaner.System(), proc.Tree{ID: treeID})
		require.False(t, orphans.Empty())
		container.Ender{Sys: cleaner.System(), Container: orphans}.End(t.Context(), after(t, time.Second))
		assert.Equal(t, []*fakehost.Process{bystander, cleaner}, host.Processes())
	})
}

func TestAProcessThatOutlastsKillIsNamedUntilItEnds(t *testing.T) {
	fakehost.Run(t, func(t *testing.T, lab *fakehost.Lab) {
		host := lab.Add("a")
		setuid, sys := host.Login("root"), host.Login("ann").System()
		time.AfterFunc(time.Minute, func() { setuid.Signal(syscall.SIGKILL) })
		var said []string
		orphans := container.NewOrphans(sys, proc.Tree{Roots: []record.Process{setuid.Process}})
		container.Ender{Sys: sys, Container: orphans, Stuck: func(reason string) { said = append(said, reason) }}.Kill(t.Context())
		assert.Equal(t, []string{"pid 100 cannot be killed (operation not permitted); the claim holds until it ends", ""}, said)
	})
}
