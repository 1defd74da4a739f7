package record

import (
	"crypto/rand"
	"encoding/base32"
	"slices"
	"strconv"
	"strings"
	"time"
)

// SpoolVersion is the format of the sweeps that this build writes, and the latest that it acts on.
// In version 2, small files may be in packs.
const SpoolVersion = 2

// MaxJobs is the most that one sweep has.
const MaxJobs = 100_000

// Sweep is what every account may know of one submit. It never changes.
type Sweep struct {
	Version int               `json:"version"`
	ID      string            `json:"id"`
	Owner   string            `json:"owner"`
	Worker  string            `json:"worker"`
	Tags    map[string]string `json:"tags,omitempty"`
	// Submitted is by the clock of the master, so all hosts agree on which of two sweeps is older.
	Submitted time.Time `json:"submitted"`
	// Size is the number of its jobs, and Nodes the number of nodes that each needs.
	Size    int          `json:"size"`
	Nodes   int          `json:"nodes"`
	Want    Want         `json:"want"`
	Retries int          `json:"retries,omitempty"`
	After   []Dependency `json:"after,omitempty"`
	// Secrets is set if its jobs cannot start without some.
	Secrets bool `json:"secrets,omitempty"`
	// Admins are those of its policy. MaxGPUs is that policy's cap, unless its jobs are preemptible.
	Admins  []string `json:"admins,omitempty"`
	MaxGPUs int      `json:"max_gpus,omitempty"`
}

// Gang reports whether each job is several nodes, which only a master can start.
func (s *Sweep) Gang() bool { return s.Nodes > 1 }

// All covers every job of the sweep.
func (s *Sweep) All() Span { return Span{0, s.Size} }

// Compare puts the older sweep first.
func (s *Sweep) Compare(other *Sweep) int {
	if order := s.Submitted.Compare(other.Submitted); order != 0 {
		return order
	}
	return strings.Compare(s.ID, other.ID)
}

// Dependency is jobs that must be done before those of a sweep may start.
type Dependency struct {
	// Name is the id of the sweep or the job, as the user gave it.
	Name  string `json:"name"`
	Sweep string `json:"sweep"`
	Span
}

// Judge says whether the dependency is met, given some jobs of its sweep. If it never will be, it
// gives the reason for cancelling what depends on it.
func (d Dependency) Judge(runs []Run) (met bool, broken string) {
	counts := Count(runs, d.Span)
	switch {
	case counts[Failed] > 0:
		return false, "it was to run after " + d.Name + ", which failed"
	case counts[Cancelled] > 0:
		return false, "it was to run after " + d.Name + ", which was stopped or cancelled"
	}
	return counts[Done] == d.Len(), ""
}

// Stop cancels some jobs of a sweep, wherever they are or will arrive, but for those retried since.
type Stop struct {
	// Stamp orders it among the sweep's stops and retries.
	Stamp int64  `json:"stamp"`
	Jobs  []Span `json:"jobs"`
	// Grace is negative for each node's own.
	Grace time.Duration `json:"grace_ns"`
	// Reason is set if the stop is not its own account's.
	Reason string `json:"reason,omitempty"`
}

// MostMisfires is how many attempts in a row may fail to start before a host gets no more of a sweep.
const MostMisfires = 3

// Misfires counts the attempts in a row that failed to start on a host.
type Misfires struct {
	Count int `json:"count"`
	// Reason is that of the last.
	Reason string `json:"reason,omitempty"`
}

// Bar reports whether the host gets no more of the sweep.
func (m Misfires) Bar() bool { return m.Count >= MostMisfires }

// Entry is one line of a sweep's journal. All of it takes effect, or none.
type Entry struct {
	// Runs replace what the host had of those jobs.
	Runs     []Run     `json:"runs,omitempty"`
	Stops    []Stop    `json:"stops,omitempty"`
	Released bool      `json:"released,omitempty"`
	Misfires *Misfires `json:"misfires,omitempty"`
	Offer    *Offer    `json:"offer,omitempty"`
}

// Holding is one host's part of a sweep, as its journal has it.
type Holding struct {
	Sweep   Sweep  `json:"sweep"`
	Account string `json:"account"`
	// UID is set on another account's, by the folder that it was found in.
	UID int `json:"-"`
	// ID is chosen anew each time that a host takes a sweep in. Moves are addressed to it, so a
	// host that has lost its journal cannot be given the same jobs again.
	ID string `json:"id"`
	// Revision is the length of the journal.
	Revision int64 `json:"revision"`
	// Changed is when the journal was last written.
	Changed time.Time `json:"changed"`
	Counts  Counts    `json:"counts"`
	// Worked is the time that its done jobs took.
	Worked time.Duration `json:"worked_ns"`

	Stops []Stop `json:"stops,omitempty"`
	// Stamp is the latest of any stop or retry.
	Stamp int64 `json:"stamp,omitempty"`
	// Released is set once the sweep's dependencies are met.
	Released bool     `json:"released,omitempty"`
	Misfires Misfires `json:"misfires,omitzero"`
	// Offer is what its jobs may use of the host. While that has no generation, they go by the sweep's template.
	Offer Offer `json:"offer,omitzero"`
	// Outline has each job that the host has ever held, in order. It is whole for those that are
	// leaving or running, and has only the state, generation and destination of the others.
	Outline []Run `json:"outline,omitempty"`
}

// AnyUnfinished reports whether any of the holdings has a job that has not ended.
func AnyUnfinished(holdings []Holding) bool {
	return slices.ContainsFunc(holdings, func(h Holding) bool { return h.Counts.Unfinished() > 0 })
}

// Blocked reports whether the sweep still waits for its dependencies.
func (h *Holding) Blocked() bool { return len(h.Sweep.After) > 0 && !h.Released }

// RunningOn finds the job whose running attempt has that token for its first node.
func (h *Holding) RunningOn(token string) (Run, bool) {
	for _, run := range h.Outline {
		if run.State == Running && len(run.Nodes) > 0 && run.Nodes[0].Token == token {
			return run, true
		}
	}
	return Run{}, false
}

const (
	sweepIDLength = 10
	tokenLength   = 26
)

// SweepID makes an id of the start of a hash. It has a digit in the second place, so that no word is one.
func SweepID(hash []byte) string {
	return "s" + strconv.Itoa(int(hash[0])%10) + strings.ToLower(base32.StdEncoding.EncodeToString(hash[1:6]))
}

// ValidSweepID reports whether the text has the form of a SweepID.
func ValidSweepID(id string) bool {
	return len(id) == sweepIDLength && id[0] == 's' && id[1] <= '9' && ValidToken(id)
}

// NewAttemptToken ends with the sweep's id, which leads to the node's record once the ledger has let go of it.
func NewAttemptToken(sweep string) string {
	return strings.ToLower(rand.Text()[:tokenLength-sweepIDLength]) + sweep
}

// SweepOfToken is the sweep that a token would belong to if it were an attempt's, or nothing.
func SweepOfToken(token string) string {
	if len(token) != tokenLength || !ValidSweepID(token[tokenLength-sweepIDLength:]) {
		return ""
	}
	return token[tokenLength-sweepIDLength:]
}
