package spool

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/wire"
)

// bench is a table of four jobs that wait, and a second one that gets only the journal's entries.
type bench struct {
	*table
	t      *testing.T
	sweep  record.Sweep
	replay *table
}

func newBench(t *testing.T, retries int) *bench {
	b := &bench{table: newTable(4), t: t, sweep: record.Sweep{Size: 4, Nodes: 1, Retries: retries}, replay: newTable(4)}
	first := record.Entry{Runs: []record.Run{{Span: b.all(), Job: record.Job{State: record.Waiting}}}}
	b.apply(first)
	b.replay.apply(first)
	return b
}

func (b *bench) do(args wire.EditArgs) {
	b.replay.apply(b.edit(args, &b.sweep))
	assert.Equal(b.t, b.table, b.replay, "the journal adds up to the same")
}

func (b *bench) change(kind wire.ChangeKind, from, to int, job record.Job) {
	b.do(wire.EditArgs{Changes: []wire.Change{{Kind: kind, Run: record.Run{Span: record.Span{From: from, To: to}, Job: job}}}})
}

func (b *bench) current(position int) record.Job {
	return record.Job{Generation: b.jobs[position].Generation}
}

func (b *bench) finish(position int, verdict wire.Verdict) {
	outcome := wire.Outcome{Verdict: verdict, Reason: "why", Took: time.Second}
	b.do(wire.EditArgs{Changes: []wire.Change{{Kind: wire.Finish, Run: record.Run{Span: record.At(position), Job: b.current(position)}, Outcome: outcome}}})
}

func (b *bench) attempt(position int, verdict wire.Verdict) {
	b.change(wire.Begin, position, position+1, b.current(position))
	b.finish(position, verdict)
}

func (b *bench) stop(stamp int64, from, to int) {
	b.do(wire.EditArgs{Stops: []record.Stop{{Stamp: stamp, Jobs: []record.Span{{From: from, To: to}}}}})
}

// String gives each job's state and generation.
func (b *bench) String() string {
	var words []string
	for _, job := range b.jobs {
		words = append(words, fmt.Sprint(job.State, job.Generation))
	}
	return strings.Join(words, " ")
}

func TestOnlyAFailureOfTheWorkerUsesUpARetry(t *testing.T) {
	b := newBench(t, 1)
	for _, verdict := range []wire.Verdict{wire.Interrupted, wire.Misfired, wire.Faulted, wire.Interrupted} {
		b.attempt(0, verdict)
		assert.Equal(t, record.Waiting, b.jobs[0].State)
	}
	b.attempt(0, wire.Faulted)
	b.attempt(1, wire.Succeeded)
	b.attempt(2, wire.Stopped)
	assert.Equal(t, "failed5 done1 cancelled1 waiting0", b.String())
	assert.Equal(t, 5, b.jobs[0].Attempts)
	assert.Equal(t, time.Second, b.worked)

	b.change(wire.Retry, 0, 4, record.Job{Generation: 1})
	assert.Equal(t, "failed5 done1 waiting2 waiting0", b.String(), "it is for one generation, and never for a job that is done")
	b.change(wire.Retry, 0, 1, b.current(0))
	b.attempt(0, wire.Faulted)
	assert.Equal(t, record.Waiting, b.jobs[0].State, "it has its retry again")
}

func TestOfTwoWhoBeginOrSendAJobOnlyOneDoes(t *testing.T) {
	b := newBench(t, 0)
	b.change(wire.Begin, 0, 1, record.Job{Nodes: []record.JobNode{{Token: "first"}}})
	b.change(wire.Begin, 0, 1, record.Job{Nodes: []record.JobNode{{Token: "second"}}})
	b.change(wire.Send, 0, 3, record.Job{Destination: "x"})
	b.change(wire.Send, 0, 4, record.Job{Destination: "y"})
	b.change(wire.Begin, 1, 2, b.current(1))
	assert.Equal(t, "running1 leaving1 leaving1 leaving1", b.String())
	assert.Equal(t, []string{"first", "x", "y"}, []string{b.jobs[0].Nodes[0].Token, b.jobs[2].Destination, b.jobs[3].Destination})
	assert.Equal(t, -1, b.next())
}

func TestAJobThatIsReceivedAgainDoesNotRunAgain(t *testing.T) {
	b := newBench(t, 0)
	arriving := record.Job{State: record.Leaving, Generation: 7, Destination: "here", Attempts: 2}
	b.change(wire.Receive, 0, 2, arriving)
	b.attempt(0, wire.Succeeded)
	b.change(wire.Send, 1, 2, record.Job{Generation: 7, Destination: "on"})
	b.change(wire.Drop, 1, 2, record.Job{Generation: 8})
	b.change(wire.Receive, 0, 2, arriving)
	assert.Equal(t, "done8 left8 waiting0 waiting0", b.String())
	assert.Equal(t, 3, b.jobs[0].Attempts)
}

func TestAStopCoversWhatArrivesLaterButNotWhatIsRetried(t *testing.T) {
	b := newBench(t, 5)
	b.change(wire.Begin, 0, 1, record.Job{})
	b.change(wire.Send, 1, 2, record.Job{Destination: "x"})
	b.stop(10, 0, 3)
	assert.Equal(t, "running1 leaving1 cancelled0 waiting0", b.String())
	b.finish(0, wire.Faulted)
	b.change(wire.Receive, 1, 2, record.Job{Generation: 2})
	assert.Equal(t, "cancelled1 cancelled2 cancelled0 waiting0", b.String())

	b.change(wire.Retry, 2, 3, record.Job{Stamp: 11})
	b.stop(10, 0, 3)
	b.stop(9, 2, 3)
	assert.Equal(t, record.Waiting, b.jobs[2].State, "stops that spread late are older than the retry")
	b.stop(12, 2, 3)
	assert.Equal(t, record.Cancelled, b.jobs[2].State)
}

func TestAJobThatSucceedsAsItIsStoppedIsDone(t *testing.T) {
	b := newBench(t, 0)
	b.change(wire.Begin, 0, 1, record.Job{})
	b.stop(1, 0, 1)
	b.finish(0, wire.Succeeded)
	assert.Equal(t, record.Done, b.jobs[0].State)
}

func TestOnlyMisfiresInARowBarAHost(t *testing.T) {
	b := newBench(t, 0)
	b.attempt(b.next(), wire.Misfired)
	b.attempt(b.next(), wire.Misfired)
	assert.Equal(t, 2, b.next(), "those that misfired go last")
	b.attempt(b.next(), wire.Faulted)
	for range record.MostMisfires {
		assert.False(t, b.misfires.Bar())
		b.attempt(b.next(), wire.Misfired)
	}
	assert.True(t, b.misfires.Bar())
	b.do(wire.EditArgs{Pardon: true})
	assert.False(t, b.misfires.Bar())
}

func TestAnOutlineJoinsJobsThatEndedAlike(t *testing.T) {
	b := newBench(t, 0)
	b.attempt(0, wire.Succeeded)
	b.attempt(1, wire.Succeeded)
	assert.Equal(t, []record.Run{
		{Span: record.Span{From: 0, To: 2}, Job: record.Job{State: record.Done, Generation: 1}},
		{Span: record.Span{From: 2, To: 4}, Job: record.Job{State: record.Waiting}},
	}, b.outline())
	assert.Len(t, b.details(b.all()), 3)
}
