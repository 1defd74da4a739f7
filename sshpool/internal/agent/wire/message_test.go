package wire

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pool/pool/sshpool/internal/agent/admit"
	"github.com/pool/pool/sshpool/internal/agent/record"
)

func TestAReplyKeepsItsBytesAndItsErrorCode(t *testing.T) {
	var buffer bytes.Buffer
	link := NewCodec(&buffer, &buffer)
	sent := Spec{Command: []string{"\xff\x00", ""}}
	require.NoError(t, link.Send(Heartbeat, nil))
	require.NoError(t, link.Reply(sent))
	require.NoError(t, link.Fail(fmt.Errorf("wrapped: %w", &Error{Code: NoNode, Text: "gone"})))
	got, err := ReceiveReply[Spec](link)
	require.NoError(t, err)
	assert.Equal(t, sent, got)
	_, err = ReceiveReply[Spec](link)
	assert.True(t, HasCode(err, NoNode))
	assert.EqualError(t, err, "wrapped: gone")
}

func TestAFrameOverTheLimitIsRefusedUnread(t *testing.T) {
	_, err := ReadFrame(strings.NewReader("\xff\xff\xff\xff"))
	assert.ErrorContains(t, err, "over the limit")
}

// A host is not trusted to send sense, and what it sends goes on into the arithmetic.
func FuzzSnapshotReply(f *testing.F) {
	var seed bytes.Buffer
	require.NoError(f, NewCodec(nil, &seed).Reply(Snapshot{Host: admit.Host{
		Capacity: admit.Capacity{CPU: 4, Cards: []record.Card{{ID: "0"}}},
		Claims: []record.Node{
			{Claim: record.Claim{Phase: record.Queued, Want: record.Want{CPU: 1, GPU: 1, GPUShare: 2, GPUModel: "a"}}},
			{Claim: record.Claim{Grant: record.Grant{CPU: 1, GPUs: []string{"0"}}}},
		},
	}}))
	f.Add(seed.Bytes())
	f.Fuzz(func(t *testing.T, data []byte) {
		shot, err := ReceiveReply[Snapshot](NewCodec(bytes.NewReader(data), nil))
		if err != nil {
			return
		}
		room := shot.Available(admit.Asker{})
		if grant, refusal := room.Offer(record.Want{GPU: 1}, record.Tenant{}, 1); refusal == "" {
			require.LessOrEqual(t, grant.CPU, shot.Capacity.CPU)
		}
	})
}
