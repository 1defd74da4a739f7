package render

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/pool/pool/sshpool"
)

// jobStates are in the order of a progress bar.
func jobStates() []sshpool.JobState {
	return []sshpool.JobState{sshpool.JobDone, sshpool.JobFailed, sshpool.JobCancelled, sshpool.JobRunning, sshpool.JobUnknown, sshpool.JobWaiting}
}

// jobLook is a state's ink, and its piece of a bar, which tells it from the others with no colour too.
func jobLook(state sshpool.JobState) (ink, string) {
	switch state {
	case sshpool.JobDone:
		return green, "■"
	case sshpool.JobFailed:
		return red, "×"
	case sshpool.JobCancelled:
		return faint, "-"
	case sshpool.JobRunning:
		return cyan, "□"
	case sshpool.JobUnknown:
		return red, "?"
	}
	return faint, "·"
}

// JobTotal counts a sweep's jobs in all states.
func JobTotal(counts map[sshpool.JobState]int) (total int) {
	for _, n := range counts {
		total += n
	}
	return total
}

// AllDone reports whether every job of the sweep has ended well.
func AllDone(sweep sshpool.Sweep) bool {
	return sweep.Counts[sshpool.JobDone] == JobTotal(sweep.Counts)
}

// progressBar gives each state that has any job at least one cell, so one failure in 10,000 shows.
func progressBar(counts map[sshpool.JobState]int, width int) (drawn line) {
	total, shown := JobTotal(counts), 0
	for _, state := range jobStates() {
		shown += min(counts[state], 1)
	}
	sum, used := 0, 0
	for _, state := range jobStates() {
		if counts[state] == 0 {
			continue
		}
		sum, shown = sum+counts[state], shown-1
		end := min(max(int(math.Round(float64(sum)/float64(total)*float64(width))), used+1), width-shown)
		color, cell := jobLook(state)
		drawn, used = join(drawn, paint(color, strings.Repeat(cell, end-used))), end
	}
	return drawn
}

// JobCounts gives the states that have any job: "2 failed, 198 waiting".
func JobCounts(counts map[sshpool.JobState]int, but sshpool.JobState) string {
	var parts []string
	for _, state := range jobStates() {
		if counts[state] > 0 && state != but {
			parts = append(parts, fmt.Sprint(counts[state], " ", state))
		}
	}
	return strings.Join(parts, ", ")
}

// Sweeps draws a line for each sweep, with what holds it up below.
func Sweeps(sweeps []sshpool.Sweep, now time.Time, style Style) string {
	return style.print(sweepLines(sweeps, now, style.Width))
}

func sweepLines(sweeps []sshpool.Sweep, now time.Time, width int) []line {
	var t *table
	// The bar gives way before any word does.
	for _, bar := range []int{20, 12, 8} {
		if t = sweepTable(sweeps, now, bar); width == 0 || t.width() <= width {
			break
		}
	}
	lines := []line{t.fit(width).header()}
	for i, row := range t.body() {
		lines = append(lines, row)
		if sweeps[i].Reason != "" {
			lines = append(lines, note(faint, "waits: "+sweeps[i].Reason, width)...)
		}
		for _, barred := range sweeps[i].Barred {
			lines = append(lines, note(yellow, barred, width)...)
		}
	}
	return lines
}

func note(color ink, text string, width int) []line {
	if width == 0 {
		return []line{paint(color, "  "+strings.Join(strings.Fields(text), " "))}
	}
	return wrap(spaces(2), color, text, width)
}

func sweepTable(sweeps []sshpool.Sweep, now time.Time, bar int) *table {
	rows := make([][]line, len(sweeps))
	for i, s := range sweeps {
		left := ""
		if s.Remaining > 0 {
			left = "~" + shortDuration(s.Remaining)
		}
		rows[i] = []line{
			paint(bold, string(s.ID)), paint(plain, s.Owner), paint(plain, s.Worker), paint(plain, shortDuration(now.Sub(s.Submitted))),
			progressBar(s.Counts, bar), join(paint(plain, strconv.Itoa(s.Counts[sshpool.JobDone])), paint(faint, "/"+strconv.Itoa(JobTotal(s.Counts)))),
			paint(plain, left), paint(plain, JobCounts(s.Counts, sshpool.JobDone)),
		}
	}
	dashEmptyCells(rows)
	return newTable(2, []column{
		{title: "SWEEP"}, {title: "OWNER", least: 6, spare: true}, {title: "WORKER", least: 8}, {title: "AGE", right: true, spare: true},
		{title: "PROGRESS"}, {title: "DONE", right: true}, {title: "LEFT", right: true}, {title: "OTHERS", least: 34},
	}, rows)
}

// Jobs draws a line for each job. Only on a terminal is anything cut, and an id never is.
func Jobs(jobs []sshpool.Job, style Style) string {
	rows := make([][]line, len(jobs))
	for i, job := range jobs {
		color, _ := jobLook(job.State)
		rows[i] = []line{
			paint(bold, string(job.ID)), paint(color, string(job.State)), paint(plain, job.Host), paint(plain, strconv.Itoa(job.Attempts)),
			paint(plain, strings.Join(strings.Fields(job.Reason), " ")), paint(faint, Command(job.Args)),
		}
	}
	dashEmptyCells(rows)
	return style.print(newTable(2, []column{
		{title: "JOB"}, {title: "STATE"}, {title: "HOST", least: 8}, {title: "TRIES", right: true}, {title: "REASON", least: 24}, {title: "ARGS", least: 12, spare: true},
	}, rows).fit(style.Width).lines())
}
