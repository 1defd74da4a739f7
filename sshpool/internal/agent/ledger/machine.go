//go:build linux

package ledger

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/pool/pool/sshpool/internal/agent/disk"
	"github.com/pool/pool/sshpool/internal/agent/record"
)

// machine is who last used a ledger. To a second machine the first one's nodes look like those
// of an earlier boot, and it would clear up after them while they run.
type machine struct {
	Version int `json:"version"`
	// ID is a hash of /etc/machine-id, which is not to be given away, or empty if there is none.
	ID   string `json:"id"`
	Name string `json:"name"`
	// Boot and PIDs, the pid namespace, say whose process table the claims refer to.
	Boot string `json:"boot"`
	PIDs string `json:"pids"`
}

func (l *Ledger) machinePath() string { return filepath.Join(l.Dir, "machine.json") }

func (l *Ledger) thisMachine() machine {
	m := machine{Version: record.Version, Boot: l.sys.Boot}
	m.Name, _ = os.Hostname()
	m.PIDs, _ = l.fsys.Readlink("/proc/self/ns/pid")
	content, _ := disk.ReadFile(l.fsys, "/etc/machine-id")
	if id := strings.TrimSpace(string(content)); id != "" {
		sum := sha256.Sum256([]byte("pool " + id))
		m.ID = hex.EncodeToString(sum[:16])
	}
	return m
}

func (m machine) sameProcesses(other machine) bool {
	return m.Boot == other.Boot && m.PIDs == other.PIDs
}

// couldBe reports whether this may be the other machine after a reboot. On a disk of its own, one
// of its two names may change: hosts are renamed, and some draw a new id at each boot. On a disk
// that can be shared, neither may, as cloned hosts have the same id.
func (m machine) couldBe(other machine, ownDisk bool) bool {
	if m.ID == other.ID && m.Name == other.Name {
		return true
	}
	return ownDisk && (m.Name == other.Name || (m.ID != "" && m.ID == other.ID))
}

// CheckMachine refuses a ledger that is another machine's. It reports whether the ledger is
// already noted as this one's, in this boot; if not, NoteMachine is to follow.
func (l *Ledger) CheckMachine() (noted bool, err error) {
	const advice = "hosts cannot share a state_dir, so set it to a folder on this host's own disk"
	var last machine
	this := l.thisMachine()
	known := l.ReadJSON(l.machinePath(), &last) == nil
	switch {
	case known && this.sameProcesses(last):
		return this.ID == last.ID && this.Name == last.Name, nil
	case l.inUseElsewhere():
		return false, fmt.Errorf("state_dir %s has running nodes of another machine or container; %s", l.StateDir, advice)
	case known && !this.couldBe(last, l.onOwnDisk()):
		return false, fmt.Errorf("state_dir %s belongs to the machine %q; %s (or, if this is that machine under a new name, delete %s)",
			l.StateDir, last.Name, advice, l.machinePath())
	}
	return false, nil
}

// NoteMachine makes the ledger this machine's. It is not synced: if it is lost, it is noted again.
func (l *Ledger) NoteMachine() error { return l.WriteJSON(l.machinePath(), l.thisMachine(), 0o600) }

// inUseElsewhere reports whether supervisors hold their lock on the account's folder while
// all of its nodes look dead from here.
func (l *Ledger) inUseElsewhere() bool {
	if !looksDead(l.Read()) {
		return false
	}
	dir, err := disk.Open(l.fsys, l.Dir)
	if err != nil {
		return false
	}
	defer dir.Close()
	// Another agent may be making this very test, and has the lock for an instant.
	ctx, cancel := context.WithTimeout(context.Background(), 100*time.Millisecond)
	defer cancel()
	if !errors.Is(disk.Lock(ctx, l.fsys, dir, 5*time.Millisecond), context.DeadlineExceeded) {
		return false
	}
	// Or it may have been a node of this machine that started meanwhile.
	return looksDead(l.Read())
}

func looksDead(view View) bool {
	return len(view.Dead) > 0 && !slices.ContainsFunc(view.Claims, func(n record.Node) bool { return n.Mine })
}

// onOwnDisk reports whether the ledger is on a file system that two kernels cannot mount at once.
func (l *Ledger) onOwnDisk() bool {
	const zfs = 0x2fc12fc1
	stat, err := l.fsys.Statfs(l.Dir)
	own := []int64{unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.F2FS_SUPER_MAGIC, unix.TMPFS_MAGIC, unix.OVERLAYFS_SUPER_MAGIC, zfs}
	return err == nil && slices.Contains(own, stat.Type)
}
