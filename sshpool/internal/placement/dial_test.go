package placement

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/wire"
)

func unseen(name string, gpus ...string) Host {
	return Host{Entry: &Entry{Site: wire.Site{Name: name, GPUs: gpus}}}
}

func TestEachPolicyDialsItsMostPromisingHostsFirst(t *testing.T) {
	hosts := []Host{unseen("a", "0"), unseen("b"), unseen("c")}
	order := func(d Demand) []int {
		indexes := []int{0, 1, 2}
		d.DialOrder(hosts, indexes, func(n int, swap func(i, j int)) { swap(0, n-1) })
		return indexes
	}
	assert.Equal(t, []int{1, 2, 0}, order(Demand{}))
	assert.Equal(t, []int{0, 1, 2}, order(Demand{Want: record.Want{GPU: 1}}))
	assert.Equal(t, []int{0, 1, 2}, order(Demand{Policy: Ordered}))
	assert.Equal(t, []int{2, 1, 0}, order(Demand{Policy: Spread}))
}

func TestAFurtherHostIsDialledOnlyIfThePolicyCouldPreferIt(t *testing.T) {
	const plain, withGPU, busyWithGPU, idle, last = 0, 1, 2, 3, 4
	hosts := []Host{unseen("a"), unseen("b", "0"), up("c", 8, 1, 4), up("d", 8, 0), unseen("e")}
	pack, ordered, spread := Demand{}, Demand{Policy: Ordered}, Demand{Policy: Spread}
	assert.True(t, pack.WorthDialing(hosts, plain, busyWithGPU, 0))
	assert.False(t, pack.WorthDialing(hosts, withGPU, busyWithGPU, 0))
	assert.False(t, pack.WorthDialing(hosts, plain, idle, 0))
	assert.True(t, ordered.WorthDialing(hosts, plain, idle, 2))
	assert.False(t, ordered.WorthDialing(hosts, last, idle, 2))
	assert.False(t, ordered.WorthAwaiting(last, idle))
	assert.True(t, spread.WorthDialing(hosts, plain, busyWithGPU, 0))
	assert.False(t, spread.WorthDialing(hosts, plain, busyWithGPU, 4))
	assert.False(t, spread.WorthDialing(hosts, plain, idle, 0))
}
