//go:build linux

package ledger

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/pool/pool/sshpool/internal/agent/admit"
	"github.com/pool/pool/sshpool/internal/agent/disk"
	"github.com/pool/pool/sshpool/internal/agent/record"
)

// A claim's file is named for the boot, so a reboot voids it even if its content was lost.
const (
	claimsFolder = "claims"
	claimSuffix  = ".claim"
	statusSuffix = ".status"
)

// storedClaim adds the account's name, which only the account itself may be able to look up.
type storedClaim struct {
	record.Claim
	Account string `json:"account"`
}

func (l *Ledger) claimStem(boot, token string) string {
	return filepath.Join(l.Dir, claimsFolder, boot+"-"+token)
}

// PutClaim writes a claim. The caller holds the lock.
func (l *Ledger) PutClaim(claim record.Claim) error {
	if _, err := l.ensure(claimsFolder, 0o755); err != nil {
		return err
	}
	claim.Version = record.Version
	err := l.WriteJSON(l.claimStem(l.sys.Boot, claim.Token)+claimSuffix, storedClaim{claim, l.sys.Account(l.sys.UID)}, 0o644)
	if err == nil && claim.Phase == record.Queued && !claim.IsPlace() {
		l.putTicket(claim)
	}
	return err
}

// SetHolder hands a claim to another master, and keeps whatever a later version put in it.
// The caller holds the lock.
func (l *Ledger) SetHolder(token, holder string) error {
	path := l.claimStem(l.sys.Boot, token) + claimSuffix
	var fields map[string]json.RawMessage
	if err := l.ReadJSON(path, &fields); err != nil {
		return err
	}
	fields["holder"], _ = json.Marshal(holder)
	return l.WriteJSON(path, fields, 0o644)
}

// Claim reads one of this account's claims, whether or not it still counts.
func (l *Ledger) Claim(token string) (record.Node, error) {
	node, _, err := l.readClaim(l.claimStem(l.sys.Boot, token), l.sys.UID)
	return node, err
}

// HasClaim reports whether this account has a claim for the token.
func (l *Ledger) HasClaim(token string) bool {
	return disk.Exists(l.fsys, l.claimStem(l.sys.Boot, token)+claimSuffix)
}

// LastClaim reads a token's claim of whichever boot, and returns that boot too.
func (l *Ledger) LastClaim(token string) (claim record.Claim, boot string, err error) {
	names, err := l.PublicNames(filepath.Join(l.Dir, claimsFolder))
	for _, name := range names {
		if boot, found := strings.CutSuffix(name, "-"+token+claimSuffix); found {
			node, _, err := l.readClaim(l.claimStem(boot, token), l.sys.UID)
			return node.Claim, boot, err
		}
	}
	return record.Claim{}, "", cmp.Or(err, fs.ErrNotExist)
}

// PutStatus publishes a node's status. It needs no lock: the file is only ever read by name.
func (l *Ledger) PutStatus(token string, status record.Status) error {
	return l.WriteJSON(l.claimStem(l.sys.Boot, token)+statusSuffix, status, 0o644)
}

// Release gives the capacity of a claim of this boot back.
func (l *Ledger) Release(token string) error { return l.ReleaseOfBoot(l.sys.Boot, token) }

// ReleaseOfBoot removes a claim of any boot.
func (l *Ledger) ReleaseOfBoot(boot, token string) error {
	stem := l.claimStem(boot, token)
	err := l.fsys.Remove(stem + claimSuffix)
	_ = l.fsys.Remove(stem + statusSuffix)
	return disk.IgnoreMissing(err)
}

// Paths lists what a cleaner that goes by age must not take from a live node.
func (l *Ledger) Paths(claim record.Claim) []string {
	stem := l.claimStem(l.sys.Boot, claim.Token)
	return []string{
		l.Dir, l.machinePath(), filepath.Dir(stem), stem + claimSuffix, stem + statusSuffix,
		l.NodeDir(claim.Token), l.recordPath(claim.Token), l.idPath(claim.Process.PID),
	}
}

func (l *Ledger) readClaim(stem string, uid int) (node record.Node, size int64, err error) {
	var stored storedClaim
	if size, err = l.readJSON(stem+claimSuffix, &stored, maxPublicFile); err != nil {
		return node, 0, err
	}
	if stored.Version < 1 || stored.Process.PID < 1 || !record.ValidToken(stored.Token) {
		return node, 0, fmt.Errorf("%s %w", stem+claimSuffix, ErrDamaged)
	}
	node = record.Node{Claim: stored.Claim, UID: uid, Account: stored.Account, Mine: uid == l.sys.UID}
	statusSize, _ := l.readJSON(stem+statusSuffix, &node.Status, maxPublicFile)
	switch state := node.Status.State; {
	case state == record.StateStopping:
	case node.Phase == record.Queued:
		// A node writes no status until it has been first in its queue.
		node.Status.State, node.Status.Reason = record.StateQueued, cmp.Or(node.Status.Reason, admit.Behind)
	case state != record.StateRunning:
		node.Status.State = record.StateStarting
	}
	return node, size + statusSize, nil
}
