package sshpool

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/pool/pool/elastic"
	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/fleet"
	"github.com/pool/pool/sshpool/internal/jobs"
)

// JobID names a sweep, which is the jobs of one [Pool.Submit], or as "SWEEP/INDEX" one of those jobs.
type JobID string

// Valid reports whether the id has the form of a sweep's or a job's. No node's id has.
func (id JobID) Valid() bool {
	_, valid := jobs.ParseID(string(id))
	return valid
}

func parseJobIDs(ids ...JobID) ([]jobs.ID, error) {
	parsed := make([]jobs.ID, len(ids))
	for i, id := range ids {
		var valid bool
		if parsed[i], valid = jobs.ParseID(string(id)); !valid {
			return nil, mistake("%q is not the id of a sweep, as submit prints it, or of a job, which reads SWEEP/INDEX", id)
		}
	}
	return parsed, nil
}

// ErrNoJob means that all hosts answer, and none knows a sweep or a job by that id.
var ErrNoJob = errors.New("no such sweep or job")

// JobState is where a job is in its life.
type JobState string

// The states of a job.
const (
	// JobWaiting is kept on a host as data, and holds nothing.
	JobWaiting JobState = "waiting"
	// JobRunning has an attempt: a node, or a gang.
	JobRunning JobState = "running"
	// JobDone exited with 0 by itself.
	JobDone JobState = "done"
	// JobFailed has used up its retries, or could start on no host.
	JobFailed JobState = "failed"
	// JobCancelled was stopped, or was to run after a job that is not done.
	JobCancelled JobState = "cancelled"
	// JobUnknown is held by no host that answers.
	JobUnknown JobState = "unknown"
)

// Sweep is how the jobs of one submit stand.
type Sweep struct {
	ID      JobID  `json:"id"`
	Account string `json:"account"`
	Owner   string `json:"owner"`
	// Mine is set for the account that this Pool logs in to. Of another's sweep there is no more
	// than this to be had, without Ended, Reason and Barred.
	Mine      bool              `json:"mine"`
	Worker    string            `json:"worker"`
	Tags      map[string]string `json:"tags"`
	Submitted time.Time         `json:"submitted"`
	// Ended is when its last job did, or a later stop was noted, by that host's clock. It is nil while
	// any job waits or runs, or is unknown and has not been stopped.
	Ended *time.Time `json:"ended"`
	// Request is what each node asks for, and Nodes how many of those a job is.
	Request elastic.NodeRequest `json:"request"`
	Nodes   int                 `json:"nodes"`
	// Counts has every state. Where a call names some jobs of the sweep, it counts only those.
	Counts map[JobState]int `json:"counts"`
	// Remaining is a guess at the time until the sweep's last job ends, or zero if there is none.
	Remaining time.Duration `json:"-"`
	// Reason says why its jobs wait, if none runs.
	Reason string `json:"reason"`
	// Barred has a sentence for each host that gets no more of the sweep, as attempts keep failing to start there.
	Barred []string `json:"barred"`
	// NeedsBalancing is set if some of its jobs start or end only while a master balances; see [Pool.Balance].
	NeedsBalancing bool `json:"needs_balancing"`
}

// MarshalJSON writes Remaining as "remaining_seconds", which is null if there is no guess.
func (s Sweep) MarshalJSON() ([]byte, error) {
	type plain Sweep
	var seconds *int
	if s.Remaining > 0 {
		seconds = new(int(s.Remaining.Round(time.Second).Seconds()))
	}
	return json.Marshal(struct {
		plain
		Remaining *int `json:"remaining_seconds"`
	}{plain(s), seconds})
}

// Job is a worker to run later, with what became of it.
type Job struct {
	ID    JobID `json:"id"`
	Index int   `json:"index"`
	// Args are the words that it appends to the worker's command.
	Args  []string `json:"args"`
	State JobState `json:"state"`
	// Reason says why it waits, failed, was cancelled or is unknown.
	Reason string `json:"reason"`
	// Host is where it waits, or where the first node of its last attempt ran. It is empty if that is not known.
	Host     string `json:"host"`
	Attempts int    `json:"attempts"`
	// Nodes are those of its last attempt, by rank. Their ids are given out again soon after they end.
	Nodes []elastic.NodeID `json:"nodes"`
	// ExitCode is that of its last attempt. It is nil until that has ended, and when nobody saw the worker end.
	ExitCode *int `json:"exit_code"`
}

func publicSweep(s jobs.Summary) Sweep {
	sweep := Sweep{
		ID:             JobID(s.ID),
		Account:        s.Account,
		Owner:          s.Owner,
		Mine:           s.Mine,
		Worker:         s.Worker,
		Tags:           map[string]string{},
		Submitted:      s.Submitted,
		Request:        fleet.Request(s.Want),
		Nodes:          s.Nodes,
		Counts:         map[JobState]int{},
		Remaining:      s.Remaining,
		Reason:         s.Reason,
		Barred:         append([]string{}, s.Barred...),
		NeedsBalancing: s.NeedsBalancing,
	}
	maps.Copy(sweep.Tags, s.Tags)
	if !s.Ended.IsZero() {
		sweep.Ended = new(s.Ended)
	}
	for _, state := range []JobState{JobWaiting, JobRunning, JobDone, JobFailed, JobCancelled, JobUnknown} {
		sweep.Counts[state] = s.Counts[record.JobState(state)]
	}
	return sweep
}

func publicJobs(all []jobs.Job) []Job {
	listed := make([]Job, len(all))
	for i, j := range all {
		listed[i] = Job{
			ID:       JobID(j.ID.String()),
			Index:    j.ID.Index,
			Args:     append([]string{}, j.Args...),
			State:    JobState(j.State),
			Reason:   j.Reason,
			Host:     j.Host,
			Attempts: j.Attempts,
			Nodes:    []elastic.NodeID{},
		}
		for _, node := range j.Nodes {
			if node.PID > 0 {
				listed[i].Nodes = append(listed[i].Nodes, elastic.NodeID(fmt.Sprintf("%s:%d", node.Host, node.PID)))
			}
		}
		if j.Exited {
			listed[i].ExitCode = new(j.ExitCode)
		}
	}
	return listed
}
