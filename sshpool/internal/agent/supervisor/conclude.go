//go:build linux

package supervisor

import (
	"errors"
	"time"

	"github.com/pool/pool/sshpool/internal/agent/ledger"
	"github.com/pool/pool/sshpool/internal/agent/record"
)

// How long a supervisor lingers at most: for a disk that takes no record, and for a reader.
const (
	lingerForDisk   = 7 * 24 * time.Hour
	lingerForReader = time.Hour
)

// mostLastWords is how many bytes of unwritten output go into the record.
const mostLastWords = 2 << 10

// conclude records the node's end and releases its claim. If the disk does not take that, or a
// run has yet to read output that is in no file, this process lingers: it tells agents how the
// node ended and what it printed, and tries the disk again.
func (n *node) conclude(end record.End) error {
	n.mu.Lock()
	// Nothing restores the claim or the status of a node whose record has an end.
	n.rec.Teardown, n.rec.End = nil, &end
	n.rec.Status = n.status
	n.rec.Status.State, n.rec.Status.Reason = record.StateExited, ""
	n.mu.Unlock()

	err := n.storeEnd(end)
	for retry := time.Tick(upkeepEvery); ; {
		reader := n.output.unreadInMemory()
		if end.Cause == record.CauseLease || time.Since(end.Time) > lingerForReader {
			reader = nil
		}
		if reader == nil && (err == nil || time.Since(end.Time) > lingerForDisk) {
			return err
		}
		n.linger()
		select {
		case <-reader:
		case <-n.dismissed:
			return err
		case <-retry:
			if trouble := n.output.mend(); err != nil || trouble == nil {
				_ = n.removePrivateFolders()
				err = n.storeEnd(end)
			}
		}
	}
}

func (n *node) storeEnd(end record.End) (err error) {
	n.recording.Lock()
	defer n.recording.Unlock()
	if trouble := n.output.mend(); trouble != nil {
		end.Reason = joinReasons(end.Reason, logLacks+trouble.Error())
	}
	// On a full disk the record must fit into the block that it has, so ever fewer words are tried.
	for _, size := range []int{mostLastWords, mostLastWords / 4, 0} {
		n.mu.Lock()
		n.rec.End, n.rec.LogEnd = &end, new(n.output.lastWords(size))
		rec := n.rec
		n.mu.Unlock()
		if err = n.ledger.PutRecord(rec); !ledger.NoRoom(err) {
			break
		}
	}
	// An heir's record may be of an earlier boot than its claim.
	return errors.Join(err, n.ledger.Release(n.rec.Boot, n.token), n.ledger.Release(n.ledger.Boot, n.token))
}

func (n *node) linger() {
	n.update(func(s *record.Status) { *s, n.lingering = n.rec.Status, true })
}

// dismiss lets a supervisor that lingers exit.
func (n *node) dismiss() {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.lingering && len(n.dismissed) == 0 {
		n.dismissed <- struct{}{}
	}
}

// describe gives the end only while this process lingers. Otherwise it is about to exit, and
// the node has not ended until it has.
func (n *node) describe() *Description {
	n.mu.Lock()
	defer n.mu.Unlock()
	d := &Description{Ledger: n.ledger.Dir, Record: n.rec}
	d.Record.Teardown = nil
	if !n.lingering {
		d.Record.Status, d.Record.End, d.Record.LogEnd = n.status, nil, nil
	}
	return d
}
