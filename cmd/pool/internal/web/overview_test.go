package web

import (
	"testing"
	"time"

	"github.com/pool/pool/sshpool"

	"github.com/stretchr/testify/assert"

	"github.com/pool/pool/elastic"
)

func TestTotalsCountEachMachineAndEachCardOnce(t *testing.T) {
	o := newOverview(busyLab(), time.Time{}, time.Second)
	assert.Equal(t, []int{3, 1}, []int{o.Machines, o.Up})
	assert.Equal(t, amount{CPU: 192, GPU: 4, Memory: elastic.TiB}, o.Total)
	assert.Equal(t, amount{CPU: 40, GPU: 1, Memory: 384 * elastic.GiB}, o.Free, "a draining host has nothing to give")
	assert.Equal(t, []holding{
		{Owner: "vision", Nodes: 2, amount: amount{CPU: 24, GPU: 1, Memory: 128 * elastic.GiB}},
		{Owner: "speech", Nodes: 1, Queued: 1, amount: amount{CPU: 96, Memory: 256 * elastic.GiB}},
	}, o.Owners)
}

func TestWhatIsKeptForTheQueueIsShownApartFromWhatIsClaimed(t *testing.T) {
	status := busyLab()
	host := &status.Hosts[0]
	host.Free.CPU, host.Free.GPUs = 32, nil
	host.Kept = elastic.Resources{CPU: 8, GPUs: []string{"2"}}
	host.GPUs[2].State = sshpool.GPUKept
	site := newSite(t, status, time.Hour)
	for _, want := range []string{"Kept for the queue: 8 CPUs, 1 GPU", "24 of 64", `<li class="kept">`} {
		assert.Contains(t, site.get(t, "/"), want)
	}
	for _, want := range []string{`pool_host_kept_cpus{host="gpu01"} 8`, `pool_gpu_state{gpu="2",host="gpu01",state="kept"} 1`} {
		assert.Contains(t, site.get(t, "/metrics"), want)
	}
}
