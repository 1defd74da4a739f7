//go:build linux

package ledger

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/pool/pool/sshpool/internal/agent/wire"
)

// awaitedFile is empty, so a full disk has room for it. Its time is the last word from the node's run.
const awaitedFile = "awaited"

// Await notes that a run has yet to fetch a node's results.
func (l *Ledger) Await(token string) error {
	return os.WriteFile(filepath.Join(l.NodeDir(token), awaitedFile), nil, 0o600)
}

// EndAwait takes that back.
func (l *Ledger) EndAwait(token string) error {
	if err := os.Remove(filepath.Join(l.NodeDir(token), awaitedFile)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// Awaited returns how much longer a node is spared if its run says no more, or 0.
func (l *Ledger) Awaited(claim wire.Claim) time.Duration {
	info, err := os.Lstat(filepath.Join(l.NodeDir(claim.Token), awaitedFile))
	if err != nil {
		return 0
	}
	return max(wire.SpareTerm(claim.Lease)-time.Since(info.ModTime()), 0)
}
