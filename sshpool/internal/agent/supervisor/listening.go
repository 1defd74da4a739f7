//go:build linux

package supervisor

import (
	"os"
	"strconv"
	"strings"

	"github.com/pool/pool/sshpool/internal/agent/ledger"
	"github.com/pool/pool/sshpool/internal/agent/proc"
	"github.com/pool/pool/sshpool/internal/agent/record"
)

// Listening lists the supervisors and heirs that have a socket, of any account and any state_dir.
// It finds those to which no ledger leads.
func Listening() []Link {
	table, _ := os.ReadFile("/proc/net/unix")
	return parseSockets(string(table))
}

// Ours reports whether the process that a link names is this account's.
func (l Link) Ours() bool {
	uid, ok := proc.UID(l.Process.PID)
	return ok && uid == os.Geteuid()
}

func parseSockets(table string) (links []Link) {
	const listens = "00010000"
	for line := range strings.Lines(table) {
		// Num RefCount Protocol Flags Type St Inode Path
		fields := strings.Fields(line)
		if len(fields) != 8 || fields[3] != listens {
			continue
		}
		token, digits, _ := strings.Cut(strings.TrimPrefix(fields[7], "@pool-"), "-")
		pid, _ := strconv.Atoi(digits)
		if ledger.ValidToken(token) && fields[7] == address(token, pid) {
			links = append(links, Link{Token: token, Process: record.Process{PID: pid}})
		}
	}
	return links
}
