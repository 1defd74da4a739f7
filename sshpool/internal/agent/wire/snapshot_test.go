package wire

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/pool/pool/sshpool/internal/agent/admit"
	"github.com/pool/pool/sshpool/internal/agent/record"
)

func TestAllThatAMasterActsOnIsAChangeAndNoReadingIs(t *testing.T) {
	var before Snapshot
	assert.True(t, before.SameLedger(&Snapshot{Seq: 2, Load: 3, MemoryUsed: 4, DiskUsed: 5}))
	for _, after := range []*Snapshot{
		nil,
		{Host: admit.Host{Claims: []record.Node{{}}}},
		{Host: admit.Host{Mark: &record.Mark{}}},
		{Host: admit.Host{Trouble: "a claim was deleted"}},
		{Unwritable: "no space"},
		{Abandoned: []string{"batch"}},
	} {
		assert.False(t, before.SameLedger(after), after)
	}
}
