//go:build linux && bench

package integration

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pool/pool/sshpool"
)

func fourCPUs(t *testing.T) *track {
	k := newTrack(t, 1, 0)
	k.set(k.hosts[0].keys, "cpu", 4)
	return k
}

func (k *track) sweepOfTrue(size int) entrant {
	run := func() { k.pool("wait", k.submit("--array", fmt.Sprint("1-", size), "--", "true")) }
	return entrant{fmt.Sprint("pool submit, ", size), run, k.does("clean")}
}

// TestBenchJobs has the account start with empty shell files, and then with some that compute for about a
// tenth of a second, as those that set up pyenv or conda do. sshd has bash read .bashrc for every command.
func TestBenchJobs(t *testing.T) {
	t.Run("empty", func(t *testing.T) { benchJobs(t, "") })
	t.Run("slow", func(t *testing.T) { benchJobs(t, "i=0; while [ $i -lt 25000 ]; do i=$((i + 1)); done") })
}

func benchJobs(t *testing.T, profile string) {
	k := fourCPUs(t)
	for _, name := range []string{".profile", ".bashrc"} {
		k.write(filepath.Join(k.hosts[0].Home, name), profile+"\n", 0o644)
	}
	began := time.Now()
	k.peer("bash", "-c", profile)()
	cost := time.Since(began).Round(time.Millisecond)
	control := "-oControlPath=" + k.path("control")
	master := exec.CommandContext(t.Context(), "ssh", "-F", k.sshConfig, control, "-M", "-N", "h0")
	require.NoError(t, master.Start())
	t.Cleanup(func() { _ = master.Wait() })
	k.await("the ControlMaster is open", func() bool { _, err := os.Stat(k.path("control")); return err == nil })
	numbers := k.write(k.path("numbers"), strings.Repeat("1\n", 200), 0o644)
	queue := func() {
		k.pool("start", "-n", "200", "--queue", "--name", "q", "--", "true")
		k.pool("wait", "--worker", "q")
	}
	race{fmt.Sprintf("jobs of true on 4 CPUs, from the submit until wait returns, where a shell starts in %v", cost), []entrant{
		k.sweepOfTrue(200),
		{name: "GNU parallel over a ControlMaster", run: k.peer("parallel", "--will-cite", "-S", "4/ssh -F "+k.sshConfig+" "+control+" h0", "-a", numbers, "true")},
		{"pool start --queue, 200", queue, k.does("clean")},
		k.sweepOfTrue(2000),
	}}.hold(min(*benchRounds, 3))
}

func TestBenchWaitingJobs(t *testing.T) {
	k := fourCPUs(t)
	k.start("--exclusive", "--no-login-shell", "--", "sleep", "3600")
	var id string
	submit := func(name string, flags ...string) entrant {
		run := func() { id = k.submit(slices.Concat(flags, []string{"--", "true"})...) }
		return entrant{name, run, func() { k.pool("stop", id); k.pool("clean") }}
	}
	var lines strings.Builder
	for i := range 10_000 {
		fmt.Fprintf(&lines, "--seed %d --rate 0.001 --model resnet50\n", i)
	}
	k.write(k.path("lines"), lines.String(), 0o644)
	race{"submitting to a full host", []entrant{
		submit("one job"), submit("10,000 by --array", "--array", "1-10000"), submit("10,000 by --each", "--each", "lines"), submit("100,000 by --array", "--array", "1-100000"),
	}}.hold(3 * *benchRounds)

	quiet := fourCPUs(t)
	quiet.start("--exclusive", "--no-login-shell", "--", "sleep", "3600")
	k.await("no dispatcher is left", func() bool { return len(k.hosts[0].dispatchers()) == 0 })
	k.submit("--each", "lines", "--", "true")
	race{"status", []entrant{{name: "with no job", run: quiet.does("status")}, {name: "with 10,000 waiting", run: k.does("status")}}}.hold(5 * *benchRounds)

	pid := k.hosts[0].dispatchers()[0].pid
	const span = time.Minute
	before := runTime(pid)
	time.Sleep(span)
	status := fmt.Sprintf("/proc/%d/status", pid)
	fmt.Printf("10,000 jobs wait for %v\n  their dispatcher: %.3f%% of a core; %.1f MiB resident, %.1f of it private\n",
		span, 100*float64(runTime(pid)-before)/float64(span), float64(sumIn(status, "VmRSS:"))/1024, float64(sumIn(status, "RssAnon:"))/1024)
}

// TestBenchBalancing goes by the workers' own clocks, so the time to start and end a node counts as idle.
func TestBenchBalancing(t *testing.T) {
	const hosts, cards, jobs, heldFor = 3, 2, 200, 60
	k := newTrack(t, hosts, 0)
	for _, h := range k.hosts {
		k.set(h.keys, "gpus", cards)
	}
	var lines strings.Builder
	for random := rand.New(rand.NewPCG(1, 1)); strings.Count(lines.String(), "\n") < jobs; {
		fmt.Fprintf(&lines, "%.1f\n", 1+9*random.Float64()*random.Float64())
	}
	k.write(k.path("lines"), lines.String(), 0o644)
	script := `from=$(date +%s.%N); sleep $1; echo $POOL_OWNER $from $(date +%s.%N) >>` + k.path("times")
	k.start("--owner", "colleague", "--host", "h0", "--gpu", strconv.Itoa(cards), "--", "sh", "-c", script, "sh", strconv.Itoa(heldFor))
	began := float64(time.Now().UnixNano()) / 1e9
	id := k.submit("--gpu", "1", "--each", "lines", "--command", script)
	list, err := k.open().WaitJobs(t.Context(), nil, sshpool.JobID(id))
	require.NoError(t, err)
	require.Equal(t, jobs, list.Sweeps[0].Counts[sshpool.JobDone])

	type use struct{ from, to, cards float64 }
	var uses []use
	lastStart := began
	for _, line := range k.lines("times") {
		owner, u := "", use{cards: 1}
		_, err := fmt.Sscan(line, &owner, &u.from, &u.to)
		require.NoError(t, err)
		if owner == "colleague" {
			u.cards = cards
		}
		uses, lastStart = append(uses, u), max(lastStart, u.from)
	}
	var busy float64
	for _, u := range uses {
		busy += u.cards * (min(u.to, lastStart) - max(u.from, began))
	}
	fmt.Printf("%d jobs of 1 to 10 s on %d hosts of %d GPUs, one of which a colleague holds for %d s\n  %.2f%% of the GPU time was idle in the %.0f s from the submit until the last job started\n",
		jobs, hosts, cards, heldFor, 100*(1-busy/(hosts*cards*(lastStart-began))), lastStart-began)
}
