//go:build linux

package ledger

import (
	"crypto/sha256"
	"encoding/hex"
	"path/filepath"
	"time"

	"github.com/pool/pool/sshpool/internal/agent/disk"
	"github.com/pool/pool/sshpool/internal/agent/record"
)

const (
	groupsFolder    = "groups"
	abandonedFolder = "abandoned"
	keptHolders     = 64
)

func groupFile(owner, worker string) string {
	sum := sha256.Sum256([]byte(owner + "\x00" + worker))
	return hex.EncodeToString(sum[:16]) + ".json"
}

// Group reads a group. One that was never adopted is zero.
func (l *Ledger) Group(owner, worker string) record.Group {
	var group record.Group
	_ = l.ReadJSON(filepath.Join(l.Dir, groupsFolder, groupFile(owner, worker)), &group)
	return group
}

// PutGroup writes a group. The caller holds the lock.
func (l *Ledger) PutGroup(owner, worker string, group record.Group) error {
	dir, err := l.ensure(groupsFolder, 0o700)
	if err != nil {
		return err
	}
	group.Version, group.Former = record.Version, group.Former[max(len(group.Former)-keptHolders, 0):]
	return l.writeDurably(filepath.Join(dir, groupFile(owner, worker)), group, 0o600)
}

// Abandon notes that a member of the batch was never confirmed, so that the next master
// to start, stop or wait can end any that were.
func (l *Ledger) Abandon(batch string) error {
	dir, err := l.ensure(abandonedFolder, 0o700)
	if err != nil || !record.ValidToken(batch) {
		return err
	}
	if err := disk.WriteFile(l.fsys, filepath.Join(dir, batch), nil, 0o600); err != nil {
		return err
	}
	// A reboot does not void it: the members to stop are on other hosts.
	return l.syncUpward(filepath.Join(dir, batch))
}

// Abandoned lists the batches noted by Abandon, and forgets those older than keep.
func (l *Ledger) Abandoned(keep time.Duration) []string {
	dir := filepath.Join(l.Dir, abandonedFolder)
	var batches []string
	for _, entry := range disk.List(l.fsys, dir) {
		if time.Since(entry.ModTime()) > keep {
			_ = l.fsys.Remove(filepath.Join(dir, entry.Name()))
		} else {
			batches = append(batches, entry.Name())
		}
	}
	return batches
}
