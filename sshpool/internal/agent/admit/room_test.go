package admit

import (
	"flag"
	"math"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/pool/pool/sshpool/internal/agent/record"
)

func capacity(cpu int, cards ...string) Capacity {
	total := Capacity{CPU: cpu, Memory: 64 << 30, Scratch: 64 << 30}
	for _, id := range cards {
		total.Cards = append(total.Cards, record.Card{ID: id, Memory: 16 << 30})
	}
	return total
}

func drawWant(t *rapid.T) record.Want {
	want := record.Want{
		CPU: rapid.IntRange(0, 6).Draw(t, "cpu"), Memory: rapid.Int64Range(0, 40).Draw(t, "memory") << 30, Scratch: rapid.Int64Range(0, 40).Draw(t, "scratch") << 30,
		GPU: rapid.IntRange(0, 2).Draw(t, "gpu"), GPUShare: rapid.IntRange(0, 3).Draw(t, "share"), Exclusive: rapid.IntRange(0, 15).Draw(t, "whole") == 0,
	}
	if rapid.Bool().Draw(t, "range") {
		want.MaxCPU = want.CPU + rapid.IntRange(1, 20).Draw(t, "more")
	}
	return want
}

func TestMain(m *testing.M) {
	// Property tests are seeded, so that a failure is never luck.
	_ = flag.Set("rapid.seed", "1")
	os.Exit(m.Run())
}

func TestNoSequenceOfOffersGrantsAnythingTwice(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		total := capacity(16, "0", "1", "2")
		var claims []record.Node
		for range rapid.IntRange(1, 30).Draw(t, "requests") {
			want, node := drawWant(t), record.Node{Claim: record.Claim{Owner: rapid.SampledFrom([]string{"x", "y"}).Draw(t, "owner")}}
			room := Host{Capacity: total, Claims: claims}.Available(Asker{})
			grant, refusal := room.Offer(want, node.Tenant(), 1)
			require.Equal(t, refusal == "", room.Fits(want, node.Tenant()))
			if node.Grant = grant; refusal == "" {
				require.GreaterOrEqual(t, grant.CPU, max(want.CPU, 1))
				require.GreaterOrEqual(t, len(grant.GPUs), want.GPU)
				claims = append(claims, node)
			} else if len(claims) > 0 {
				claims = claims[1:]
			}
			requireWithin(t, total, claims)
		}
	})
}

func requireWithin(t *rapid.T, total Capacity, claims []record.Node) {
	var sum record.Grant
	users := map[string][]record.Node{}
	for _, claim := range claims {
		sum.CPU, sum.Memory, sum.Scratch = sum.CPU+claim.Grant.CPU, sum.Memory+claim.Grant.Memory, sum.Scratch+claim.Grant.Scratch
		require.False(t, claim.Grant.Exclusive && len(claims) > 1)
		for _, id := range claim.Grant.GPUs {
			users[id] = append(users[id], claim)
		}
	}
	require.True(t, sum.CPU <= total.CPU && sum.Memory <= total.Memory && sum.Scratch <= total.Scratch)
	for _, sharing := range users {
		for _, user := range sharing {
			require.LessOrEqual(t, len(sharing), max(user.Grant.GPUShare, 1))
			require.Equal(t, sharing[0].Owner, user.Owner)
		}
	}
}

func TestAClaimCannotMakeRoomByLying(t *testing.T) {
	room := available(capacity(4), []record.Node{
		{Claim: record.Claim{Grant: record.Grant{CPU: -100, Memory: math.MinInt64}}},
		{Claim: record.Claim{Grant: record.Grant{Scratch: math.MaxInt64}}},
		{Claim: record.Claim{Grant: record.Grant{Scratch: math.MaxInt64}}},
	})
	assert.Equal(t, []int64{4, 64 << 30, 0}, []int64{int64(room.CPU), room.Memory, room.Scratch})
}

func TestAWholeHostStaysWholeForAMasterThatDeclaresMore(t *testing.T) {
	room := available(capacity(64, "0"), []record.Node{{Claim: record.Claim{Grant: record.Grant{CPU: 4, Exclusive: true}}}})
	assert.False(t, room.Fits(record.Want{}, record.Tenant{}))
	assert.Empty(t, room.FreeCards())
}

func TestTheFirstInTheQueueKeepsOnlyWhatItNeeds(t *testing.T) {
	claims := []record.Node{
		{Claim: record.Claim{Phase: record.Held, Grant: record.Grant{CPU: 1, GPUs: []string{"0"}}}},
		{Claim: record.Claim{Phase: record.Queued, Want: record.Want{CPU: 2, GPU: 2}}},
		{Claim: record.Claim{Phase: record.Queued, Want: record.Want{CPU: 2, GPU: 2}}},
	}
	room := available(capacity(8, "0", "1"), claims)
	assert.True(t, room.Fits(record.Want{CPU: 5}, record.Tenant{}))
	_, refusal := room.Offer(record.Want{GPU: 1}, record.Tenant{}, 1)
	assert.Equal(t, "0 of 2 GPUs free, and 2 queued", refusal)
}

func available(total Capacity, claims []record.Node) *Room {
	return Host{Capacity: total, Claims: claims}.Available(Asker{})
}
