package wire

import "time"

// Cores as a declared CPU counts physical cores.
const Cores = -1

// DefaultStateDir is local on nearly every host, where homes are often on NFS.
const DefaultStateDir = "/var/tmp"

// Site is what the inventory says of a host.
type Site struct {
	Name    string
	Address string
	// Zero amounts are detected.
	CPU             int
	Memory, Scratch int64
	GPUs            []string
	DetectGPUs      bool

	StateDir, DataDir, ScratchDir string
}

// Capacity is what a host offers: as declared, and else as detected.
type Capacity struct {
	CPU             int
	Memory, Scratch int64
	Cards           []Card
	// RealCPUs is how many there are to pin, whatever is declared, or 0 if that is not known.
	RealCPUs int
	// CardsUnknown says why the cards could not be detected, if so.
	CardsUnknown string
}

// Unread is a card's Memory, MemoryUsed or Utilization when the driver gives none.
const Unread = -1

// Card is one GPU.
type Card struct {
	ID, UUID, Model    string
	Memory, MemoryUsed int64
	Utilization        int
	// Outsider is whose process computes on the card outside the pool, if any.
	Outsider string
	// Unreadable says why the card's state is not known, if so.
	Unreadable string
	// Withheld is set on an unreadable card that the inventory does not vouch for.
	Withheld bool
}

// Mark keeps new nodes off a host.
type Mark struct {
	Version int    `json:"version"`
	Drain   bool   `json:"drain,omitempty"`
	Reason  string `json:"reason,omitempty"`
	// StopAt, unless zero, is when the remaining nodes end, by the host's clock.
	StopAt time.Time `json:"stop_at,omitzero"`
}

// String gives the host's state with the reason for it.
func (m Mark) String() string {
	state := "disabled"
	if m.Drain {
		state = "draining"
	}
	if m.Reason != "" {
		state += ": " + m.Reason
	}
	return state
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
	Capacity Capacity
	// Claims are those of all accounts that count, oldest first.
	Claims []Node
	Mark   *Mark
	// Trouble says why nothing can be admitted for now, if so.
	Trouble string
	// Unwritable says why the ledger cannot be written, if so.
	Unwritable string
	// Abandoned lists the batches of this account that lost a member because their
	// master never confirmed it.
	Abandoned []string

	Load                                           float64
	MemoryUsed, MemorySize, DiskUsed, DiskCapacity int64
}

// Latest makes a snapshot a reply that carries one, like the two below.
func (s Snapshot) Latest() Snapshot { return s }

// Latest is the host after the call.
func (r StartReply) Latest() Snapshot { return r.Snapshot }

// Latest is the host after the call.
func (r StopReply) Latest() Snapshot { return r.Snapshot }
