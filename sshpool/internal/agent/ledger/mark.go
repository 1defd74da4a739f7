//go:build linux

package ledger

import (
	"errors"
	"io/fs"
	"path/filepath"

	"github.com/pool/pool/sshpool/internal/agent/disk"
	"github.com/pool/pool/sshpool/internal/agent/record"
)

const markFile = "mark.json"

// SetMark sets this account's mark, or clears it.
func (l *Ledger) SetMark(mark *record.Mark) error {
	path := filepath.Join(l.Dir, markFile)
	if mark == nil {
		err := l.fsys.Remove(path)
		if err == nil || errors.Is(err, fs.ErrNotExist) {
			// A removal that is repeated after a lost reply may not have been synced the first time.
			err = disk.Sync(l.fsys, l.Dir)
		}
		return disk.IgnoreMissing(err)
	}
	if _, err := OwnFolder(l.sys, l.StateDir); err != nil {
		return err
	}
	mark.Version = record.Version
	return l.writeDurably(path, mark, 0o644)
}

// Mark is the mark that binds this account: its own or root's, whichever asks more.
func (l *Ledger) Mark() *record.Mark {
	own := l.readMark(l.Dir)
	if l.sys.UID == 0 || !l.hasFolder(0) {
		return own
	}
	root := l.readMark(folderOf(l.StateDir, 0))
	if root == nil || (own != nil && own.Drain && root.StopAt.IsZero()) {
		return own
	}
	root.Reason += " (set by root)"
	if root.Reason[0] == ' ' {
		root.Reason = "set by root"
	}
	return root
}

func (l *Ledger) readMark(dir string) *record.Mark {
	var mark record.Mark
	if _, err := l.readJSON(filepath.Join(dir, markFile), &mark, maxPublicFile); errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return &record.Mark{Reason: err.Error()}
	}
	return &mark
}
