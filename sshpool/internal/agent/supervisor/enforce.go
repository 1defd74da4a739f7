//go:build linux

package supervisor

import (
	"fmt"
	"time"

	"github.com/pool/pool/sshpool/internal/agent/admit"
	"github.com/pool/pool/sshpool/internal/agent/proc"
	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/store"
)

// Memory is measured every memoryEvery. Scratch is measured every scratchEvery, or less
// often if the walk would otherwise take over a tenth of the time.
const (
	memoryEvery  = 500 * time.Millisecond
	scratchEvery = 2 * time.Second
)

// enforce ends the node when it passes a reservation. No reservation means no limit.
func (n *node) enforce() {
	grant := n.claim().Grant
	if grant.Scratch > 0 {
		go n.enforceScratch(grant.Scratch)
	}
	for grant.Memory > 0 && pause(n.stopped, memoryEvery) {
		if used := memoryOver(n.members(), grant.Memory); used > 0 {
			n.exceeded(record.CauseMemory, used, grant.Memory)
		}
	}
}

// memoryOver returns the tree's memory if that is over the limit, and else 0. Resident sizes
// are cheap but count shared pages again in every process, so they only raise the question.
func memoryOver(members []proc.Stat, limit int64) int64 {
	var resident, used int64
	for _, p := range members {
		resident += p.Resident
	}
	if resident <= limit {
		return 0
	}
	for _, p := range members {
		used += proc.Proportional(p)
	}
	if used <= limit {
		return 0
	}
	return used
}

func (n *node) enforceScratch(limit int64) {
	for delay := scratchEvery; pause(n.stopped, delay); {
		began := time.Now()
		if used := store.Size(n.rec.Folders.Scratch); used > limit {
			n.exceeded(record.CauseScratch, used, limit)
		}
		delay = max(scratchEvery, 10*time.Since(began))
	}
}

// exceeded gives no grace: the node is still taking what is its neighbours'.
func (n *node) exceeded(cause record.Cause, used, limit int64) {
	n.stop(Ending{Cause: cause, Reason: fmt.Sprintf("it used %s of %s, over the %s that it reserved", admit.Size(used), cause, admit.Size(limit))})
}
