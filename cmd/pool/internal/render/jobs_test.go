package render

import (
	"bytes"
	"strings"
	"testing"
	"time"

	"github.com/rivo/uniseg"
	"github.com/stretchr/testify/assert"

	"github.com/pool/pool/sshpool"
)

type jobCounts = map[sshpool.JobState]int

func someSweeps(now time.Time) []sshpool.Sweep {
	return []sshpool.Sweep{{
		ID: "s4k2m7xq3a", Owner: "ann", Worker: "python", Submitted: now.Add(-724 * time.Second), Remaining: 1040 * time.Second,
		Counts: jobCounts{sshpool.JobDone: 81, sshpool.JobFailed: 2, sshpool.JobRunning: 6, sshpool.JobWaiting: 111},
	}, {
		ID: "s7fq2bd6wn", Owner: "ann", Worker: "report", Submitted: now.Add(-710 * time.Second), Reason: "after s4k2m7xq3a",
		Counts: jobCounts{sshpool.JobWaiting: 1},
	}}
}

func TestSweepsShowProgressAnEstimateAndWhatHoldsThemUp(t *testing.T) {
	now := time.Now()
	assert.Equal(t, `SWEEP       OWNER  WORKER     AGE  PROGRESS                DONE     LEFT  OTHERS
s4k2m7xq3a  ann    python  12m04s  ■■■■■■■■×□··········  81/200  ~17m20s  2 failed, 6 running, 111 waiting
s7fq2bd6wn  ann    report  11m50s  ····················     0/1        -  1 waiting
  waits: after s4k2m7xq3a
`, Sweeps(someSweeps(now), now, Style{}))

	narrow := Sweeps(someSweeps(now), now, Style{Width: 80})
	assert.Contains(t, narrow, "2 failed, 6 running, 111 waiting")
	for line := range strings.Lines(narrow) {
		assert.LessOrEqual(t, uniseg.StringWidth(line), 80, line)
	}
}

func TestEveryStateThatHasAJobShowsInTheBar(t *testing.T) {
	draw := func(counts jobCounts) string {
		return strings.TrimSpace(Style{}.print([]line{progressBar(counts, 10)}))
	}
	assert.Equal(t, "■■■■■■■■■×", draw(jobCounts{sshpool.JobDone: 9999, sshpool.JobFailed: 1}))
	assert.Equal(t, "■×-□?·····", draw(jobCounts{
		sshpool.JobDone: 1, sshpool.JobFailed: 1, sshpool.JobCancelled: 1, sshpool.JobRunning: 1, sshpool.JobUnknown: 1, sshpool.JobWaiting: 9999,
	}))
}

func TestTheTextOfAJobStaysText(t *testing.T) {
	job := sshpool.Job{ID: "s4k2m7xq3a/3", State: sshpool.JobFailed, Host: "a", Attempts: 2, Reason: "bad\n\x1b[2J", Args: []string{"--name", "a b\a"}}
	assert.Equal(t, "JOB           STATE   HOST  TRIES  REASON       ARGS\ns4k2m7xq3a/3  failed  a         2  bad \\x1b[2J  --name 'a b\\a'\n", Jobs([]sshpool.Job{job}, Style{}))
}

func TestAMessageErasesAllLinesOfProgress(t *testing.T) {
	var out bytes.Buffer
	console := NewConsole(&out)
	console.Sweeps(someSweeps(time.Now()))
	assert.Equal(t, 3, strings.Count(out.String(), "\n"))
	out.Reset()
	console.Say("hello")
	assert.Equal(t, "\r"+eraseLine+strings.Repeat(lineUp+eraseLine, 3)+"pool: hello\n", out.String())
}
