//go:build linux

package jobs_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/pool/pool/sshpool/internal/fleettest"
)

// A host reports that a job runs a moment before it shows the job's claim.
func TestSubmitsLeaveNoHostIdleWheneverTheFirstJobStarts(t *testing.T) {
	for delay := time.Duration(0); delay < 150*time.Millisecond; delay += 5 * time.Millisecond {
		fleettest.Run(t, []int{1, 1}, func(t *testing.T, lab *fleettest.Lab) {
			m := lab.NewMaster()
			m.OnCall(lab.Hosts[1], "install", func() { time.Sleep(delay) })
			id := m.Submit(minutes(2))
			time.Sleep(time.Second)
			assert.Equal(t, "ra rb", m.States(id), "one sweep, %v", delay)
		})
		fleettest.Run(t, []int{1, 1}, func(t *testing.T, lab *fleettest.Lab) {
			m := lab.NewMaster()
			first := m.Submit(minutes(1))
			time.Sleep(delay)
			second := m.Submit(minutes(1))
			time.Sleep(time.Second)
			assert.Equal(t, "ra rb", m.States(first)+" "+m.States(second), "two sweeps, %v", delay)
		})
	}
}
