//go:build linux

package ledger

import (
	"path/filepath"
	"time"

	"github.com/pool/pool/sshpool/internal/agent/disk"
	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/wire"
)

// sparedFile is empty, so a full disk has room for it. Its time is the last word from the node's run.
const sparedFile = "spared"

// Spare notes that a run has yet to read a node's output, or to fetch its results.
func (l *Ledger) Spare(token string) error {
	return disk.WriteFile(l.fsys, filepath.Join(l.NodeDir(token), sparedFile), nil, 0o600)
}

// EndSparing takes that back.
func (l *Ledger) EndSparing(token string) error {
	return disk.IgnoreMissing(l.fsys.Remove(filepath.Join(l.NodeDir(token), sparedFile)))
}

// SparedFor returns how much longer a node is spared if its run says no more, or 0.
func (l *Ledger) SparedFor(claim record.Claim) time.Duration {
	info, err := l.fsys.Lstat(filepath.Join(l.NodeDir(claim.Token), sparedFile))
	if err != nil {
		return 0
	}
	return max(wire.SpareTerm(claim.Lease)-time.Since(info.ModTime()), 0)
}
