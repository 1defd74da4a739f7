//go:build linux

package ledger

import (
	"cmp"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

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
	return WriteJSON(l.claimStem(l.Boot, claim.Token)+claimSuffix, storedClaim{claim, Account(l.UID)}, 0o644)
}

// SetHolder hands a claim to another master, and keeps whatever a later version put in it.
// The caller holds the lock.
func (l *Ledger) SetHolder(token, holder string) error {
	path := l.claimStem(l.Boot, token) + claimSuffix
	var fields map[string]json.RawMessage
	if err := ReadJSON(path, &fields); err != nil {
		return err
	}
	fields["holder"], _ = json.Marshal(holder)
	return WriteJSON(path, fields, 0o644)
}

// Claim reads one of this account's claims, whether or not it still counts.
func (l *Ledger) Claim(token string) (record.Node, error) {
	node, _, err := readClaim(l.claimStem(l.Boot, token), l.UID)
	node.Mine = true
	return node, err
}

// LastClaim reads a token's claim of whichever boot, and returns that boot too.
func (l *Ledger) LastClaim(token string) (claim record.Claim, boot string, err error) {
	names, err := claimNames(filepath.Join(l.Dir, claimsFolder))
	for _, name := range names {
		if boot, found := strings.CutSuffix(name, "-"+token+claimSuffix); found {
			node, _, err := readClaim(l.claimStem(boot, token), l.UID)
			return node.Claim, boot, err
		}
	}
	return record.Claim{}, "", cmp.Or(err, fs.ErrNotExist)
}

// PutStatus publishes a node's status. It needs no lock: the file is only ever read by name.
func (l *Ledger) PutStatus(token string, status record.Status) error {
	return WriteJSON(l.claimStem(l.Boot, token)+statusSuffix, status, 0o644)
}

// Release gives a claim's capacity back.
func (l *Ledger) Release(boot, token string) error {
	stem := l.claimStem(boot, token)
	err := os.Remove(stem + claimSuffix)
	_ = os.Remove(stem + statusSuffix)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// Paths lists what a cleaner that goes by age must not take from a live node.
func (l *Ledger) Paths(rec record.Record) []string {
	stem := l.claimStem(l.Boot, rec.Claim.Token)
	return []string{
		l.Dir, l.machinePath(), filepath.Dir(stem), stem + claimSuffix, stem + statusSuffix,
		l.NodeDir(rec.Claim.Token), l.recordPath(rec.Claim.Token), l.idPath(rec.Claim.Process.PID),
	}
}

func readClaim(stem string, uid int) (record.Node, int64, error) {
	var stored storedClaim
	size, err := readJSON(stem+claimSuffix, &stored, maxPublicFile)
	if err != nil {
		return record.Node{}, 0, err
	}
	if stored.Version < 1 || stored.Process.PID < 1 || !ValidToken(stored.Token) {
		return record.Node{}, 0, errors.New(stem + claimSuffix + " is damaged")
	}
	node := record.Node{Claim: stored.Claim, UID: uid, Account: stored.Account}
	statusSize, _ := readJSON(stem+statusSuffix, &node.Status, maxPublicFile)
	switch state := node.Status.State; {
	case state == record.StateStopping:
	case node.Phase == record.Queued:
		node.Status.State = record.StateQueued
	case state != record.StateRunning:
		node.Status.State = record.StateStarting
	}
	return node, size + statusSize, nil
}
