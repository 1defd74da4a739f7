//go:build linux

package ledger

import (
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/pool/pool/sshpool/internal/agent/disk"
	"github.com/pool/pool/sshpool/internal/agent/record"
)

// A ticket is an empty file whose name says that a claim is queued, and since when. It spares
// the first node of a long queue the reading of all the others. A claim with no ticket, such as
// one of an older build, is simply read.
const ticketsFolder = "queue"

type ticket struct {
	name, boot, token string
	since             time.Duration
}

func (l *Ledger) ticketPath(claim record.Claim) string {
	return filepath.Join(l.Dir, ticketsFolder, fmt.Sprintf("%s-%s-%d", l.sys.Boot, claim.Token, claim.Since))
}

func (l *Ledger) putTicket(claim record.Claim) {
	path := l.ticketPath(claim)
	if disk.Exists(l.fsys, path) {
		return
	}
	if _, err := l.ensure(ticketsFolder, 0o755); err == nil {
		_ = disk.WriteFile(l.fsys, path, nil, 0o644)
	}
}

// DropTicket must succeed before a queued claim is given anything, or readers would pass over its share.
func (l *Ledger) DropTicket(claim record.Claim) error {
	return disk.IgnoreMissing(l.fsys.Remove(l.ticketPath(claim)))
}

// tickets lists those in an account's folder.
func (l *Ledger) tickets(account string) (tickets []ticket) {
	names, _ := l.PublicNames(filepath.Join(account, ticketsFolder))
	for _, name := range names {
		boot, rest, _ := strings.Cut(name, "-")
		token, digits, _ := strings.Cut(rest, "-")
		if since, err := strconv.ParseInt(digits, 10, 64); err == nil {
			tickets = append(tickets, ticket{name: name, boot: boot, token: token, since: time.Duration(since)})
		}
	}
	return tickets
}
