package record

import (
	"strconv"
	"time"
)

// Span is the jobs of a sweep from one position up to, and without, another. A job's position is its
// place among the sweep's indexes, from 0.
type Span struct {
	From int `json:"from"`
	To   int `json:"to"`
}

// At covers one job.
func At(position int) Span { return Span{position, position + 1} }

// Len is the number of its jobs.
func (s Span) Len() int { return max(s.To-s.From, 0) }

// Within is the part of the span that is in another too.
func (s Span) Within(other Span) Span { return Span{max(s.From, other.From), min(s.To, other.To)} }

// JobState is where a job is in its life, as one host knows it.
type JobState string

// The states that a host stores.
const (
	Waiting   JobState = "waiting"
	Running   JobState = "running"
	Done      JobState = "done"
	Failed    JobState = "failed"
	Cancelled JobState = "cancelled"
	// Leaving cannot start here any more, and its destination may not have it yet.
	Leaving JobState = "leaving"
	// Left is all that remains of a job that another host has.
	Left JobState = "left"
)

// Job is one job as a host holds it.
type Job struct {
	State JobState `json:"state"`
	// Generation rises with each move, attempt and retry. Of several copies, the highest is the job.
	Generation int64 `json:"generation,omitempty"`
	// Destination is the id of the holding that it is leaving for, or has left for.
	Destination string `json:"destination,omitempty"`
	// Stamp is that of its last retry. Only later stops cover it.
	Stamp int64 `json:"stamp,omitempty"`

	Attempts int `json:"attempts,omitempty"`
	// Failures counts the attempts since its last retry that used up one of the sweep's retries.
	Failures int `json:"failures,omitempty"`
	// Stopping is set if a stop covers its running attempt. Grace is that stop's.
	Stopping bool          `json:"stopping,omitempty"`
	Grace    time.Duration `json:"grace_ns,omitempty"`
	// Reason says why it failed or was cancelled, or else why its last attempt did not do.
	Reason string `json:"reason,omitempty"`

	// The rest is of its last attempt. ExitCode counts only if it Exited.
	Nodes    []JobNode     `json:"nodes,omitempty"`
	Exited   bool          `json:"exited,omitempty"`
	ExitCode int           `json:"exit_code,omitempty"`
	Took     time.Duration `json:"took_ns,omitempty"`
	Misfired bool          `json:"misfired,omitempty"`
}

// JobNode is one node of an attempt.
type JobNode struct {
	// Holding is the sweep's on the node's host, and Host is the name that host went by.
	Holding string `json:"holding"`
	Host    string `json:"host"`
	Token   string `json:"token"`
	// PID is known once the attempt has ended, unless the node was never launched.
	PID int `json:"pid,omitempty"`
}

// Run is some jobs in a row that are all alike.
type Run struct {
	Span
	Job
}

// Counts has the number of jobs in each state.
type Counts map[JobState]int

// Count counts the jobs of the runs that are within a span.
func Count(runs []Run, within Span) Counts {
	counts := Counts{}
	for i := range runs {
		counts[runs[i].State] += runs[i].Within(within).Len()
	}
	return counts
}

// Unfinished counts the jobs that a host still answers for.
func (c Counts) Unfinished() int { return c[Waiting] + c[Running] + c[Leaving] }

// Attempt ties a claim to its job.
type Attempt struct {
	Sweep    string `json:"sweep"`
	Index    int    `json:"index"`
	Position int    `json:"position"`
	// Generation is the job's for as long as this attempt is its running one.
	Generation int64 `json:"generation"`
}

// JobID is "sweep/index".
func (a Attempt) JobID() string { return a.Sweep + "/" + strconv.Itoa(a.Index) }

// Kept is where an attempt's things are in the spool, out of the reach of an older build's clean.
type Kept struct {
	// Work and Log stand in for those of the record's Folders, which are never made.
	Work string `json:"work"`
	Log  string `json:"log"`
	// Files has the sweep's cache in it.
	Files string `json:"files"`
	// End is the file that gets a copy of the final record.
	End string `json:"end"`
	// Login, unless empty, is the file through which the sweep's attempts share a login environment.
	Login string `json:"login,omitempty"`
}
