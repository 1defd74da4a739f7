package wire

import (
	"reflect"
	"slices"
	"time"

	"github.com/pool/pool/sshpool/internal/agent/admit"
)

// Cores as a declared CPU counts physical cores.
const Cores = -1

// DefaultStateDir is local on nearly every host, where homes are often on NFS.
const DefaultStateDir = "/var/tmp"

// Site is what the inventory says of a host. The spool stores a sweep's, so it only ever gains fields.
type Site struct {
	Name    string
	Address string
	// AmongOthers is set on a host that the inventory names by loopback, beside some that it does not.
	AmongOthers bool
	// Zero amounts are detected.
	CPU             int
	Memory, Scratch int64
	GPUs            []string
	DetectGPUs      bool
	// GPUIgnore has patterns for the programs whose use of a card does not count.
	GPUIgnore []string

	StateDir, DataDir, ScratchDir string

	// Admins are the names that the policy gives. The agent looks up AdminUIDs, and lists the names that it does not find.
	Admins        []string
	AdminUIDs     []int
	UnknownAdmins []string
}

// DeclareArgs count only if their Version is above that of any before them on the connection.
type DeclareArgs struct {
	Version uint64
	Site    Site
}

// DeclareReply has the host as it is now declared.
type DeclareReply struct {
	Snapshot Snapshot
	// Trouble, unless empty, says why the site's folders were not taken.
	Trouble string
}

// Snapshot is a host at one moment.
type Snapshot struct {
	// Seq orders the snapshots of one connection.
	Seq uint64
	// Ledger is the same for two names of one machine that share a state_dir.
	Ledger   string
	Platform string
	UID      int
	Addr     string
	admit.Host
	// Unwritable says why the ledger cannot be written, if so.
	Unwritable string
	// Abandoned lists the batches of this account that lost a member because their
	// master never confirmed it.
	Abandoned []string
	// Admins are the uids of the site's.
	Admins []int
	// UnknownAdmins are those that have no account on the host.
	UnknownAdmins []string
	// KillsAtLogout is set if logind ends what is left in this login. LogoutWarning, unless empty, says that
	// what this connection starts is left there, and the cure.
	KillsAtLogout bool
	LogoutWarning string
	// WaitingJobs counts those of all accounts, as of the last look that asked for that.
	WaitingJobs int

	// Now is by the host's clock.
	Now                                            time.Time
	Load                                           float64
	MemoryUsed, MemorySize, DiskUsed, DiskCapacity int64
}

// SameLedger leaves aside the readings, such as the load, which differ at every look. Either snapshot may be nil.
func (s *Snapshot) SameLedger(other *Snapshot) bool {
	if s == other || s == nil || other == nil {
		return s == other
	}
	return s.Trouble == other.Trouble &&
		s.Unwritable == other.Unwritable &&
		slices.Equal(s.Abandoned, other.Abandoned) &&
		reflect.DeepEqual(s.Mark, other.Mark) &&
		reflect.DeepEqual(s.Allowances, other.Allowances) &&
		reflect.DeepEqual(s.Marks, other.Marks) &&
		reflect.DeepEqual(s.Claims, other.Claims)
}

// Latest makes a snapshot a reply that carries one, like the two below.
func (s Snapshot) Latest() Snapshot { return s }

// Latest is the host after the call.
func (r StartReply) Latest() Snapshot { return r.Snapshot }

// Latest is the host after the call.
func (r StopReply) Latest() Snapshot { return r.Snapshot }
