package admit

import (
	"errors"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/pool/pool/sshpool/internal/agent/record"
)

// machine has four cores, and every port but 22.
type machine struct{}

func (machine) Cores() [][]int { return [][]int{{0}, {1}, {2}, {3}} }

func (machine) TryPort(port int) error {
	if port == 22 {
		return errors.New("in use")
	}
	return nil
}

// hostOf gives the claims their ages and tokens, "0" first.
func hostOf(total Capacity, claims ...record.Node) Host {
	for i := range claims {
		claims[i].Token, claims[i].Since = strconv.Itoa(i), time.Duration(i)
	}
	return Host{Capacity: total, Claims: claims}
}

func holding(cpu int, gpus ...string) record.Node {
	return record.Node{Mine: true, Claim: record.Claim{Phase: record.Held, Grant: record.Grant{CPU: cpu, GPUs: gpus}}}
}

func waiting(want record.Want) record.Node {
	return record.Node{Mine: true, Claim: record.Claim{Phase: record.Queued, Want: want}}
}

func preemptible(node record.Node) record.Node {
	node.Preemptible = true
	return node
}

func theirs(node record.Node) record.Node {
	node.Mine, node.UID = false, 2
	return node
}

func TestWhatIsKeptForAQueueIsNotFree(t *testing.T) {
	host := hostOf(capacity(8, "0", "1", "2", "3"), holding(1, "0"), waiting(record.Want{CPU: 2, GPU: 4}))
	assert.Empty(t, host.Available(Asker{}).FreeCards())
	assert.Equal(t, record.Grant{CPU: 2, GPUs: []string{"1", "2", "3"}}, host.Kept())

	whole := hostOf(capacity(8, "0"), holding(1), waiting(record.Want{Exclusive: true}))
	assert.Equal(t, record.Grant{CPU: 7, Memory: 64 << 30, Scratch: 64 << 30, GPUs: []string{"0"}}, whole.Kept())
}

func TestAReservationIsAllOrNoneUnlessItQueues(t *testing.T) {
	host, request := hostOf(capacity(4), holding(1)), Request{Want: record.Want{CPU: 1}, Count: 4}
	grants, refusal := host.Reserve(request, machine{})
	assert.Empty(t, grants)
	assert.Equal(t, "0 of 4 CPUs free", refusal)

	request.Queues = true
	grants, refusal = host.Reserve(request, machine{})
	assert.Len(t, grants, 3)
	assert.Empty(t, refusal)

	host.Mark = &record.Mark{Reason: "fan"}
	_, refusal = host.Reserve(request, machine{})
	assert.Equal(t, "disabled: fan", refusal)
}

func TestAStartThatQueuesGoesBehindItsOwnAccountOnly(t *testing.T) {
	forACard, request := waiting(record.Want{CPU: 1, GPU: 1}), Request{Asker: Asker{Queues: true}, Count: 1}
	grants, _ := hostOf(capacity(4, "0"), holding(1, "0"), forACard).Reserve(request, machine{})
	assert.Empty(t, grants)
	grants, _ = hostOf(capacity(4, "0"), holding(1, "0"), theirs(forACard)).Reserve(request, machine{})
	assert.Len(t, grants, 1)
}

func TestTheHostChoosesPortsAndCPUsThatNobodyHas(t *testing.T) {
	host := hostOf(Capacity{CPU: 8, RealCPUs: 4})
	grants, _ := host.Reserve(Request{Want: record.Want{CPU: 2, Pin: true, Port: record.AnyPort}, Count: 2}, machine{})
	require.Len(t, grants, 2)
	assert.Equal(t, [][]int{{0, 1}, {2, 3}}, [][]int{grants[0].Pinned, grants[1].Pinned})
	assert.NotEqual(t, grants[0].Port, grants[1].Port)

	_, refusal := host.Reserve(Request{Want: record.Want{Port: 22}, Count: 1}, machine{})
	assert.Equal(t, "port 22 cannot be had: in use", refusal)
}

func drawHost(t *rapid.T) Host {
	host := hostOf(capacity(16, "0", "1", "2"))
	host.Capacity.RealCPUs = 4
	for range rapid.IntRange(0, 10).Draw(t, "claims") {
		node := waiting(drawWant(t))
		node.Preemptible = rapid.Bool().Draw(t, "preemptible")
		if rapid.Bool().Draw(t, "theirs") {
			node = theirs(node)
		}
		if grants, _ := host.Reserve(Request{Asker: Asker{Queues: true}, Want: node.Want, Tenant: node.Tenant(), Count: 1}, machine{}); grants != nil {
			node.Phase, node.Grant = record.Held, grants[0]
		}
		host = hostOf(host.Capacity, append(host.Claims, node)...)
	}
	return host
}

func TestTheMastersGuessIsTheHostsDecision(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		host, want := drawHost(t), drawWant(t)
		want.Pin = rapid.Bool().Draw(t, "pin")
		asker := Asker{Preemptible: rapid.Bool().Draw(t, "asker is preemptible"), Queues: rapid.Bool().Draw(t, "queues")}
		count := rapid.IntRange(1, 4).Draw(t, "count")
		want.MaxCPU, want.CPU = 0, max(want.CPU, 1)

		room, fitting := host.Available(asker), 0
		for ; fitting < count && room.Fits(want, record.Tenant{}); fitting++ {
			grant, _ := room.Offer(want, record.Tenant{}, 1)
			room.Take(grant, record.Tenant{})
		}
		grants, _ := host.Reserve(Request{Asker: asker, Want: want, Count: count}, machine{})
		require.Equal(t, fitting == count, len(grants) == count)
	})
}

func TestAStartWithItsVictimsGoneFitsAndNoneCouldBeSpared(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		host, want := drawHost(t), drawWant(t)
		if host.Available(Asker{}).Fits(want, record.Tenant{}) {
			return
		}
		victims := host.Victims(Plan{}, want)
		request := Request{Want: want, Count: 1}
		for i, victim := range victims {
			require.True(t, victim.Mine && victim.Preemptible)
			require.False(t, host.After(Plan{Victims: slices.Delete(slices.Clone(victims), i, i+1)}).Fits(want, record.Tenant{}))
			request.Victims = append(request.Victims, victim.Token)
		}
		grants, _ := host.Reserve(request, machine{})
		require.Equal(t, victims != nil, grants != nil)

		granted := record.Node{Claim: record.Claim{Phase: record.Held}}
		if grants != nil {
			granted.Grant = grants[0]
			gone := func(n record.Node) bool { return n.Phase == record.Queued || slices.Contains(request.Victims, n.Token) }
			requireWithin(t, host.Capacity, append(host.Without(gone).Claims, granted))
		}
	})
}

func TestAQueueMakesAStartNeedNoMoreVictims(t *testing.T) {
	one, next := preemptible(holding(1)), waiting(record.Want{CPU: 1})
	for name, queued := range map[string]record.Node{"preemptible": preemptible(next), "ordinary": next, "another account's": theirs(next)} {
		victims := hostOf(capacity(4), one, one, one, one, queued, queued, queued, queued).Victims(Plan{}, record.Want{CPU: 1})
		require.Len(t, victims, 1, name)
		assert.Equal(t, "3", victims[0].Token, "the newest has least to lose")
	}
}

func TestATurnComesInOrderWithinAnAccountAndByRoomBetweenAccounts(t *testing.T) {
	small, large := waiting(record.Want{CPU: 1}), waiting(record.Want{CPU: 1, GPU: 2})
	host := hostOf(capacity(4, "0", "1"), holding(1, "0"), large, small)
	_, waitsFor := host.Turn(host.Claims[1], machine{})
	assert.Equal(t, "first in the queue: 1 of 2 GPUs free", waitsFor)
	_, waitsFor = host.Turn(host.Claims[2], machine{})
	assert.Equal(t, Behind, waitsFor)

	host = hostOf(host.Capacity, holding(1, "0"), theirs(large), small)
	grant, waitsFor := host.Turn(host.Claims[2], machine{})
	assert.Equal(t, 1, grant.CPU, waitsFor)

	host.Trouble = "a claim is missing"
	_, waitsFor = host.Turn(host.Claims[2], machine{})
	assert.Equal(t, host.Trouble, waitsFor)
}

func place(sweep string, want record.Want) record.Node {
	node := waiting(want)
	node.Batch, node.Deadline = sweep, time.Hour
	return node
}

func TestAPlaceInLineKeepsRoomForItsSweepAlone(t *testing.T) {
	two := record.Want{CPU: 2}
	host := hostOf(Capacity{CPU: 4}, holding(2), place("mine", two), theirs(waiting(two)))
	assert.Zero(t, host.Available(Asker{}).CPU)
	assert.Zero(t, host.Available(Asker{Place: "another"}).CPU)
	assert.Equal(t, 2, host.Available(Asker{Place: "mine"}).CPU, "those behind it keep nothing from it")

	host = hostOf(Capacity{CPU: 4}, holding(2), theirs(waiting(two)), place("mine", two))
	assert.Zero(t, host.Available(Asker{Place: "mine"}).CPU)
}

func TestAQueuedNodeWaitsForItsAccountsOlderPlace(t *testing.T) {
	host := hostOf(Capacity{CPU: 2}, holding(1), place("mine", record.Want{CPU: 2}), waiting(record.Want{CPU: 1}))
	_, waitsFor := host.Turn(host.Claims[2], machine{})
	assert.Contains(t, waitsFor, "0 of 2 CPUs free")
}

func TestARefusalNamesThoseWhoHoldWhatIsLacking(t *testing.T) {
	of := func(owner string, node record.Node, memory int64) record.Node {
		node.Owner, node.Grant.Memory = owner, memory
		return node
	}
	total := Capacity{CPU: 8, Memory: 8 << 30, Cards: []record.Card{{ID: "0"}, {ID: "1"}, {ID: "2"}, {ID: "3"}}}
	host := hostOf(total, of("bob", holding(1, "0"), 0), of("ann", holding(1, "1"), 0), of("ann", holding(1, "2"), 0), of("cy", holding(4), 6<<30))
	for want, refusal := range map[record.Want]string{
		{GPU: 2}:          "1 of 4 GPUs free (ann 2, bob 1)",
		{CPU: 2}:          "1 of 8 CPUs free (cy 4, ann 2, bob 1)",
		{Memory: 4 << 30}: "2 GiB of 8 GiB memory free (cy 6 GiB)",
		{Exclusive: true}: "not empty (ann, bob, cy)",
		{CPU: 9}:          "1 of 8 CPUs free",
	} {
		assert.Equal(t, refusal, host.Available(Asker{}).Explain(want, record.Tenant{}, host.Claims))
	}
}
