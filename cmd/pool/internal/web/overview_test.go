package web

import (
	"testing"
	"time"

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
