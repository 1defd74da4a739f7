//go:build linux

package ledger

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/pool/pool/sshpool/internal/agent/proc"
	"github.com/pool/pool/sshpool/internal/agent/record"
)

// The most that is read of one account's claims.
const (
	maxClaimFiles = 20000
	maxClaimBytes = 16 << 20
)

// Orphaned is the reason given for a node that runs on without its supervisor.
const Orphaned = "its supervisor was killed; its claim holds until its processes end or it is stopped"

// View is the whole ledger at one moment.
type View struct {
	// Claims are those that count, oldest first.
	Claims []record.Node
	// Dead are this account's nodes that ended with no supervisor to clear up.
	Dead []Remains
	// Lapsed are the tokens of this account's reservations that no longer count.
	Lapsed []string
	// Trouble is set when some claim cannot be read, so that what is free is not known.
	Trouble string
}

// Remains names a dead node.
type Remains struct{ Boot, Token string }

// reading is one pass over the ledger. It scans the process table once at most.
type reading struct {
	View
	ledger *Ledger
	table  *proc.Table
}

// Read goes through every account's claims. Only under the lock is it sure to miss none.
func (l *Ledger) Read() View {
	r := reading{ledger: l}
	entries, err := os.ReadDir(l.StateDir)
	if err != nil {
		r.Trouble = err.Error()
	}
	watched := []string{l.Dir, filepath.Join(l.Dir, claimsFolder)}
	for _, entry := range entries {
		number, ok := strings.CutPrefix(entry.Name(), folderPrefix)
		uid, err := strconv.Atoi(number)
		if !ok || err != nil || strconv.Itoa(uid) != number || !ownedBy(filepath.Join(l.StateDir, entry.Name()), uid) {
			continue
		}
		dir := filepath.Join(l.StateDir, entry.Name(), claimsFolder)
		if err := r.account(dir, uid); err != nil {
			r.Trouble = fmt.Sprintf("cannot tell what account %s holds: %v", Account(uid), err)
		}
		watched = append(watched, dir)
	}
	slices.SortFunc(r.Claims, func(a, b record.Node) int {
		return cmp.Or(cmp.Compare(a.Since, b.Since), cmp.Compare(a.Token, b.Token))
	})
	l.addPrivateParts(r.Claims, watched)
	return r.View
}

// ownedBy tells an account's folder from one that somebody else gave its name.
func ownedBy(dir string, uid int) bool {
	info, err := os.Lstat(dir)
	return err == nil && info.IsDir() && proc.OwnerOf(info) == uid
}

func (r *reading) account(dir string, uid int) error {
	names, err := claimNames(dir)
	var total int64
	for _, name := range names {
		stem, isClaim := strings.CutSuffix(name, claimSuffix)
		if !isClaim {
			continue
		}
		size, failure := r.claim(dir, stem, uid)
		err = cmp.Or(err, failure)
		if total += size; total > maxClaimBytes {
			return fmt.Errorf("%s holds more than %d bytes", dir, maxClaimBytes)
		}
	}
	return err
}

func claimNames(dir string) ([]string, error) {
	folder, err := os.OpenFile(dir, os.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer func() { _ = folder.Close() }()
	names, err := folder.Readdirnames(maxClaimFiles)
	if len(names) == maxClaimFiles {
		return nil, fmt.Errorf("%s holds %d files or more", dir, maxClaimFiles)
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return names, err
}

func (r *reading) claim(dir, stem string, uid int) (int64, error) {
	mine := uid == r.ledger.UID
	boot, token, _ := strings.Cut(stem, "-")
	if boot != r.ledger.Boot {
		if mine && ValidToken(token) {
			r.Dead = append(r.Dead, Remains{boot, token})
		}
		return 0, nil
	}
	node, size, err := readClaim(filepath.Join(dir, stem), uid)
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	} else if err != nil {
		return maxPublicFile, err
	}
	node.Mine = mine
	switch {
	case r.counts(&node):
		r.Claims = append(r.Claims, node)
	case mine && node.Committed():
		r.Dead = append(r.Dead, Remains{boot, token})
	case mine:
		r.Lapsed = append(r.Lapsed, token)
	}
	return size, nil
}

// counts holds a claim until it is proven dead.
func (r *reading) counts(node *record.Node) bool {
	switch {
	case !node.Committed():
		return proc.Uptime() < node.Deadline && proc.Alive(node.Process)
	case proc.Alive(node.Process):
		return true
	case node.Phase == record.Queued:
		return false
	}
	if !node.Status.Stuck {
		node.Status.Reason = Orphaned
	}
	if !node.Mine && proc.Hidden() {
		return true
	}
	if r.table == nil {
		var err error
		if r.table, err = proc.Scan(); err != nil {
			return true
		}
	}
	return len(r.table.Members(TreeOf(*node))) > 0
}

// Counts reports whether a claim that was read by name still holds anything.
func (l *Ledger) Counts(node *record.Node) bool {
	return (&reading{ledger: l}).counts(node)
}

// TreeOf says which processes are the node's.
func TreeOf(node record.Node) proc.Tree {
	return proc.Tree{Mark: node.TreeID, Roots: []record.Process{node.Process, node.Status.Worker}}
}

// Stamp changes when a claim, a status or this account's mark does. It is cheap enough
// to poll, and may miss a change within the same clock tick as the last.
func (l *Ledger) Stamp() (stamp int64) {
	l.mu.Lock()
	watched := l.watched
	l.mu.Unlock()
	for _, dir := range watched {
		if info, err := os.Lstat(dir); err == nil {
			stamp += info.ModTime().UnixNano()
		}
	}
	return stamp
}

// privatePart is what a listing takes from a record. It never changes.
type privatePart struct {
	command []string
	workdir string
}

func (l *Ledger) addPrivateParts(claims []record.Node, watched []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	known := map[string]privatePart{}
	for i := range claims {
		node := &claims[i]
		if !node.Mine || !node.Committed() {
			continue
		}
		part, ok := l.private[node.Token]
		if !ok {
			rec, err := l.Record(node.Token)
			if err != nil {
				continue
			}
			part = privatePart{rec.Command, rec.Workdir}
		}
		known[node.Token] = part
		node.Command, node.Workdir = part.command, part.workdir
	}
	l.private, l.watched = known, watched
}
