//go:build linux

package ledger

import (
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/pool/pool/sshpool/internal/agent/disk"
	"github.com/pool/pool/sshpool/internal/agent/record"
)

const (
	nodesFolder = "nodes"
	idsFolder   = "ids"

	// RecordFile is the record's name in its NodeDir.
	RecordFile = "record.json"
)

// Node is the record as a listing shows it.
func (l *Ledger) Node(r record.Record) record.Node {
	return record.Node{
		Claim:   r.Claim,
		Status:  r.Status,
		UID:     l.sys.UID,
		Account: l.sys.Account(l.sys.UID),
		Mine:    true,
		Command: r.Command,
		Workdir: r.Workdir,
		End:     r.End,

		OfEarlierBoot: r.Boot != l.sys.Boot,
	}
}

// NodeDir holds a token's record. That it exists means that the token is spent.
func (l *Ledger) NodeDir(token string) string { return filepath.Join(l.Dir, nodesFolder, token) }

func (l *Ledger) recordPath(token string) string {
	return filepath.Join(l.NodeDir(token), RecordFile)
}

func (l *Ledger) idPath(pid int) string { return filepath.Join(l.Dir, idsFolder, strconv.Itoa(pid)) }

// Spend makes sure that the token starts nothing from now on.
func (l *Ledger) Spend(token string) error {
	if _, err := l.ensure(nodesFolder, 0o700); err != nil {
		return err
	}
	return disk.MkdirAll(l.fsys, l.NodeDir(token), 0o700)
}

// Spent reports whether the token was committed or aborted.
func (l *Ledger) Spent(token string) bool {
	return disk.Exists(l.fsys, l.NodeDir(token))
}

// DraftRecord writes a node's first record, which spends its token. It does not sync, as
// its caller holds the lock; SyncRecord follows.
func (l *Ledger) DraftRecord(rec record.Record) error {
	if err := l.Spend(rec.Claim.Token); err != nil {
		return err
	}
	rec.Version = record.Version
	return l.WriteJSON(l.recordPath(rec.Claim.Token), rec, 0o600)
}

// SyncRecord returns once a node's record and its id would survive a power cut.
func (l *Ledger) SyncRecord(token string) error {
	if err := l.syncUpward(l.recordPath(token)); err != nil {
		return err
	}
	return disk.Sync(l.fsys, filepath.Join(l.Dir, idsFolder))
}

// PutRecord replaces a record, and syncs it. It gives the node its id again if that was lost.
func (l *Ledger) PutRecord(rec record.Record) error {
	token, pid := rec.Claim.Token, rec.Claim.Process.PID
	rec.Version = record.Version
	// The spool's copy of a job's end comes first, as an older build may clean the ledger's away at once.
	// If the disk takes it, the ledger's need not be synced. If not, it is made when the outcome is read.
	kept := rec.Kept != nil && rec.End != nil && l.SyncJSON(rec.Kept.End, rec, 0o600) == nil
	if err := l.Spend(token); err != nil {
		return err
	}
	if kept && l.WriteJSON(l.recordPath(token), rec, 0o600) == nil {
		return nil
	}
	if pid > 0 && l.TakeID(pid, token) == nil {
		if err := disk.Sync(l.fsys, filepath.Join(l.Dir, idsFolder)); err != nil {
			return err
		}
	}
	err := l.writeDurably(l.recordPath(token), rec, 0o600)
	if disk.NoRoom(err) && rec.End != nil {
		// A full disk is a common reason for a node to end. The old record's block has room to say so.
		return l.overwrite(l.recordPath(token), rec)
	}
	return err
}

// Record reads a record. The error is an ErrDamaged if it does not describe a node.
func (l *Ledger) Record(token string) (record.Record, error) {
	return l.RecordAt(l.recordPath(token), token)
}

// RecordAt is Record for a copy that is kept elsewhere.
func (l *Ledger) RecordAt(path, token string) (record.Record, error) {
	var rec record.Record
	if err := l.ReadJSON(path, &rec); err != nil {
		return record.Record{}, err
	}
	if rec.Claim.Token != token || rec.Claim.Process.PID < 1 || rec.Folders.Work == "" {
		return record.Record{}, fmt.Errorf("%s %w", path, ErrDamaged)
	}
	return rec, nil
}

// Tokens lists the spent tokens.
func (l *Ledger) Tokens() ([]string, error) {
	names, err := disk.Names(l.fsys, filepath.Join(l.Dir, nodesFolder))
	return slices.DeleteFunc(names, func(name string) bool { return !record.ValidToken(name) }), err
}

// TakeID gives the id to the token. It fails with fs.ErrExist while an earlier node has it.
func (l *Ledger) TakeID(pid int, token string) error {
	if _, err := l.ensure(idsFolder, 0o700); err != nil {
		return err
	}
	return l.fsys.Symlink(token, l.idPath(pid))
}

// TokenOf finds the token behind an id.
func (l *Ledger) TokenOf(pid int) (string, error) {
	token, err := l.fsys.Readlink(l.idPath(pid))
	if err == nil && !record.ValidToken(token) {
		return "", fs.ErrNotExist
	}
	return token, err
}

// IDOf finds the id that leads to a token, or returns 0.
func (l *Ledger) IDOf(token string) int {
	names, _ := disk.Names(l.fsys, filepath.Join(l.Dir, idsFolder))
	for _, name := range names {
		pid, _ := strconv.Atoi(name)
		if holder, _ := l.TokenOf(pid); holder == token {
			return pid
		}
	}
	return 0
}

// FreeID lets the id be given out again, if the token has it.
func (l *Ledger) FreeID(pid int, token string) {
	if holder, _ := l.TokenOf(pid); holder == token {
		_ = l.fsys.Remove(l.idPath(pid))
	}
}

// Forget removes a token's record, and frees its id.
func (l *Ledger) Forget(token string, pid int) error {
	l.FreeID(pid, token)
	return l.fsys.RemoveAll(l.NodeDir(token))
}

// HasRecord reports whether the node can be found by its id.
func (l *Ledger) HasRecord(token string, pid int) bool {
	info, err := l.fsys.Lstat(l.recordPath(token))
	holder, _ := l.TokenOf(pid)
	return err == nil && info.Size() > 0 && holder == token
}
