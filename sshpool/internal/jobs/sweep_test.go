package jobs

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pool/pool/deploy"
	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/wire"
)

func jobsAt(from, to int, state record.JobState, generation int64, destination string) record.Run {
	return record.Run{Span: record.Span{From: from, To: to}, Job: record.Job{State: state, Generation: generation, Destination: destination}}
}

func TestOfSeveralCopiesTheHighestGenerationIsTheJob(t *testing.T) {
	s := &Sweep{Sweep: record.Sweep{Size: 8}, Holdings: []*Holding{
		{Holding: record.Holding{ID: "a", Outline: []record.Run{
			jobsAt(0, 1, record.Done, 1, ""), jobsAt(1, 4, record.Leaving, 1, "b"), jobsAt(4, 5, record.Leaving, 1, "silent"),
			jobsAt(5, 6, record.Left, 1, "silent"), jobsAt(6, 7, record.Failed, 1, ""),
		}}},
		{Holding: record.Holding{ID: "b", Outline: []record.Run{jobsAt(1, 2, record.Waiting, 1, ""), jobsAt(2, 3, record.Done, 2, ""), jobsAt(6, 7, record.Waiting, 99, "")}}},
	}}
	s.merge()
	var shown, outranked []string
	for _, part := range s.Parts {
		shown = append(shown, fmt.Sprint(part.From, " ", part.Shown()))
	}
	for _, part := range s.outranked {
		outranked = append(outranked, fmt.Sprint(part.From, " on ", part.Holding.ID))
	}
	assert.Equal(t, []string{"0 done", "1 waiting", "2 done", "3 waiting", "4 unknown", "5 unknown", "6 waiting", "7 unknown"}, shown)
	assert.Equal(t, []string{"1 on a", "2 on a", "6 on a"}, outranked, "a copy that is leaving stays until its destination shows it")
	assert.Equal(t, record.Counts{record.Done: 1, Unknown: 1}, s.Count(record.At(2), record.At(7)))
}

func TestAnOutlineThatMakesNoSenseCannotHangOrCrashTheMerge(t *testing.T) {
	s := &Sweep{Sweep: record.Sweep{Size: 3}, Holdings: []*Holding{{Holding: record.Holding{Outline: []record.Run{
		jobsAt(2, 1, record.Done, 0, ""), jobsAt(-5, 1, "odd", 0, ""), jobsAt(1, 900, record.Running, 0, ""),
	}}}}}
	s.merge()
	assert.Equal(t, record.Counts{Unknown: 3}, s.Count(s.All()))
}

func TestTheEndOfAGangIsThatOfTheMemberWhichCausedIt(t *testing.T) {
	ok := wire.Outcome{Verdict: wire.Succeeded, Took: 5 * time.Second}
	early, late := wire.Outcome{Verdict: wire.Faulted, Took: time.Second}, wire.Outcome{Verdict: wire.Faulted, Took: 2 * time.Second}
	byPeer, byUser := wire.Outcome{Verdict: wire.Dismissed}, wire.Outcome{Verdict: wire.Stopped, Took: time.Hour}
	for want, outcomes := range [][]wire.Outcome{
		{early, ok, byPeer, late},
		{byPeer, byUser, ok},
		{late, early, {Verdict: wire.Interrupted, Took: time.Hour}},
	} {
		_, rank := decisive(outcomes)
		assert.Equal(t, want, rank)
	}
}

func TestTheEstimateGoesByTheJobsThatAreDone(t *testing.T) {
	counts := record.Counts{record.Done: 2, record.Running: 2, record.Waiting: 4}
	assert.Equal(t, 23*time.Minute, remaining(counts, 20*time.Minute, []time.Duration{4 * time.Minute, time.Hour}))
	assert.Equal(t, 25*time.Minute, remaining(counts, 20*time.Minute, nil))
	assert.Zero(t, remaining(record.Counts{record.Running: 2}, 0, nil))
}

func TestAHostCannotMakeARetryReadAnotherSecret(t *testing.T) {
	order := &Order{Nodes: 1, Salt: "salt"}
	order.Worker.Secrets = []deploy.Secret{{Name: "token", File: "/home/ann/token"}}
	sweep := &record.Sweep{ID: order.id(), Nodes: 1}
	require.True(t, record.ValidSweepID(sweep.ID))
	decodes := func() error {
		stored, err := order.encode()
		require.NoError(t, err)
		_, err = decodeOrder(stored, sweep)
		return err
	}
	require.NoError(t, decodes())
	order.Worker.Secrets[0].File = "/home/ann/.ssh/id_ed25519"
	assert.ErrorContains(t, decodes(), "damaged")
}

func TestAnIDIsASweepOrOneOfItsJobs(t *testing.T) {
	for text, valid := range map[string]bool{
		"s4k2m7xq3a": true, "s4k2m7xq3a/0": true, "s4k2m7xq3a/": false, "s4k2m7xq3a/-1": false, "s4k2m7xq3a/1/2": false,
		"simulation": false, "s4k2m7xq3": false, "gpu01:4187": false, "": false,
	} {
		id, ok := ParseID(text)
		assert.Equal(t, valid, ok, text)
		if ok {
			assert.Equal(t, text, id.String())
		}
	}
}
