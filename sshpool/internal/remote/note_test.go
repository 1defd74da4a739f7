package remote

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/pool/pool/sshpool/internal/agent/wire"
)

// A look returns the state's snapshot, so it would otherwise succeed with one from before the call.
func TestAReplyCountsEvenIfItsConnectionEndsBeforeItIsNoted(t *testing.T) {
	ended, earlier := &conn{}, &conn{}
	h := &Host{shared: &Shared{Events: &Events{}}, source: ended, state: State{Snapshot: &wire.Snapshot{Seq: 1}}}
	h.note(ended, wire.Snapshot{Seq: 2})
	assert.EqualValues(t, 2, h.State().Snapshot.Seq)
	h.note(earlier, wire.Snapshot{Seq: 9})
	assert.EqualValues(t, 2, h.State().Snapshot.Seq, "a later connection's snapshot stands")
}
