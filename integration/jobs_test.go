//go:build linux

package integration

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pool/pool/internal/sshdlab"
	"github.com/pool/pool/sshpool"
)

// submit runs pool submit, and returns the sweep's id.
func (l *lab) submit(args ...string) string {
	l.t.Helper()
	return strings.TrimSpace(l.pool(slices.Insert(args, 0, "submit")...))
}

func (l *lab) jobs(args ...string) (list sshpool.JobList) {
	l.t.Helper()
	require.NoError(l.t, json.Unmarshal([]byte(l.pool(slices.Insert(args, 0, "jobs", "--json")...)), &list))
	return list
}

// lines are those that workers have appended to a file of the lab's.
func (l *lab) lines(name string) []string {
	content, _ := os.ReadFile(l.path(name))
	return strings.FieldsFunc(string(content), func(r rune) bool { return r == '\n' })
}

// dispatchers finds a host's by the state_dir among their arguments.
func (h *host) dispatchers() (found []process) {
	paths, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, path := range paths {
		var pid int
		_, _ = fmt.Sscanf(path, "/proc/%d/", &pid)
		stat := statOf(pid)
		if args, _ := os.ReadFile(path); string(args) == fmt.Sprint("pool-agent\x00dispatch\x00", h.keys["state_dir"], "\x00") && len(stat) > 19 {
			found = append(found, process{pid, stat[19]})
		}
	}
	return found
}

func TestASweepRunsWithTheLaptopClosedAndLeavesOnlyItsResults(t *testing.T) {
	l := parallelLab(t, 2, 2)
	for _, h := range l.hosts {
		l.write(filepath.Join(h.Home, ".profile"), "echo "+h.name+" >>"+l.path("logins")+"; export FROM_PROFILE=yes\n", 0o644)
	}
	l.write(l.path("token"), "hush-4e1", 0o600)
	l.write(l.path("trial.sh"), until(l.path("go"))+`; echo $FROM_PROFILE $POOL_INDEX $(wc -c <"$POOL_SECRETS_DIR/k") >out; echo $POOL_HOST >>`+l.path("ran"), 0o644)
	id := l.submit("--array", "0-19", "--file", "trial.sh", "--secret", "k=file:token", "--", "sh", "trial.sh")
	for _, h := range l.hosts {
		h.Stop()
	}
	l.write(l.path("go"), "", 0o644)
	l.await("all have run, and the dispatchers have gone", func() bool {
		return len(l.lines("ran")) == 20 && len(l.host("a").dispatchers())+len(l.host("b").dispatchers()) == 0
	})
	// The deal can see the claims of the first two jobs while those still count as waiting.
	assert.InDelta(t, 10, strings.Count(l.read("ran"), "a"), 1)
	assert.ElementsMatch(t, []string{"a", "b"}, l.lines("logins"), "the profile runs once on each host")
	for _, h := range l.hosts {
		ids, _ := os.ReadDir(filepath.Join(h.ledger(), "ids"))
		assert.Empty(t, ids)
		h.Restart()
		assert.Empty(t, l.try("run", "--host", h.name, "--no-login-shell", "--", "grep", "-rl", "hush-4e[1]", filepath.Dir(h.ledger())).stdout)
	}

	l.pool("wait", id)
	l.pool("cp", id+":out", "results")
	assert.Equal(t, "yes 17 8\n", l.read("results/17/out"))
	l.pool("clean", "--all")
	for _, h := range l.hosts {
		assert.NoDirExists(t, h.ledger()+"-jobs")
	}
}

func TestAnEnvironmentThatDependsOnTheAttemptIsNotShared(t *testing.T) {
	l := parallelLab(t, 1)
	id := l.submit("--array", "0-1", "--activate", "export SEED=$((POOL_INDEX + 10))", "--", "printenv", "SEED")
	l.pool("wait", id)
	assert.Equal(t, "[0] 10\n[1] 11\n", l.pool("logs", id))

	l.write(filepath.Join(l.host("a").Home, ".profile"), "export TMPDIR=$POOL_SCRATCH_DIR/tmp\n", 0o644)
	l.pool("wait", l.submit("--array", "0-1", "--command", `[ "$TMPDIR" = "$POOL_SCRATCH_DIR/tmp" ]`))
}

func TestARetryReadsTheSecretsAgainAndRunsTheFilesThatWereSubmitted(t *testing.T) {
	l := parallelLab(t, 1)
	l.write(l.path("token"), "expired", 0o600)
	l.write(l.path("job.sh"), `grep -q fresh "$POOL_SECRETS_DIR/k"`, 0o644)
	id := l.submit("--file", "job.sh", "--secret", "k=file:token", "--no-login-shell", "--", "sh", "job.sh")
	require.Equal(t, 1, l.try("wait", id).code)
	l.write(l.path("job.sh"), "false", 0o644)
	require.NoError(t, os.Remove(l.path("token")))
	assert.Equal(t, 2, l.try("retry", id).code)

	l.write(l.path("token"), "fresh", 0o600)
	elsewhere := l.command("retry", id)
	elsewhere.Dir = "/"
	require.Zero(t, elsewhere.begin().end().code)
	l.pool("wait", id)
}

func TestJobsSurviveAPowerCut(t *testing.T) {
	l := cuttableLab(t)
	l.write(l.path("data"), "shipped\n", 0o644)
	script := `[ $POOL_INDEX = 0 ] || ` + until(l.path("go")) + `; echo $POOL_INDEX.$POOL_ATTEMPT $(cat data) >>` + l.path("ran")
	id := l.submit("--array", "0-4", "--file", "data", "--no-login-shell", "--command", script)
	l.await("one is done, and two run", func() bool {
		live := l.ps()
		return len(live) == 2 && live[0].WorkerPID > 0 && live[1].WorkerPID > 0 && l.jobs(id).Jobs[0].State == sshpool.JobDone
	})
	live := l.ps()
	l.host("a").Stop()
	for _, dispatcher := range l.host("a").dispatchers() {
		dispatcher.signal(syscall.SIGKILL)
	}
	l.cutPower(live...)
	l.write(l.path("go"), "", 0o644)
	l.pool("status")
	l.await("a mere connection has them resume", func() bool { return len(l.lines("ran")) == 5 })
	assert.ElementsMatch(t, []string{"0.1 shipped", "1.2 shipped", "2.2 shipped", "3.1 shipped", "4.1 shipped"}, l.lines("ran"))
	l.pool("wait", id)
}

func TestADrainedHostKeepsItsJobsUntilBalancingMovesThem(t *testing.T) {
	l := parallelLab(t, 1, 1)
	l.pool("disable", "b")
	id := l.submit("--array", "0-3", "--no-login-shell", "--command", `[ $POOL_HOST = b ] || exec sleep 600`)
	l.await("one runs", func() bool { return len(l.ps()) == 1 })
	l.pool("drain", "a", "--after", "1ms", "--reason", "new fan")
	l.pool("enable", "b")
	l.await("the drain has ended it", func() bool { return l.jobs(id).Sweeps[0].Counts[sshpool.JobWaiting] == 4 })
	listed := l.try("jobs", id)
	assert.Contains(t, listed.stdout, "a: draining: new fan")
	assert.Contains(t, listed.stderr, "only while they are balanced")
	l.pool("balance")
	assert.Equal(t, 4, l.jobs(id).Sweeps[0].Counts[sshpool.JobDone])
}

func TestTheDocsRecipeLeavesABalancerOnALabMachine(t *testing.T) {
	l := parallelLab(t)
	for _, name := range []string{"cpu01", "gpu01"} {
		l.add(name, keys{"cpu": 2}, sshdlab.Options{})
	}
	manual, err := os.ReadFile("../docs/jobs.md")
	require.NoError(t, err)
	recipe := regexp.MustCompile(`(?m)^pool start --name balancer .*$`).Find(manual)
	require.NotNil(t, recipe)

	holder := l.start("--host", "gpu01", "--exclusive", "--command", until(l.path("go")))
	id := l.submit("-n", "2", "--per-host", "1", "--no-login-shell", "--command", "echo $POOL_HOST >>"+l.path("ran"))
	laptop := l.command()
	laptop.Path, laptop.Args = "/bin/sh", []string{"sh", "-c", string(recipe)}
	laptop.Env = append(laptop.Env, "PATH="+filepath.Dir(poolBinary)+":"+os.Getenv("PATH"))
	started := laptop.begin().end()
	require.Zero(t, started.code, started.stderr)

	l.write(l.path("go"), "", 0o644)
	// A wait for nodes balances nothing.
	balancer := strings.TrimSpace(started.stdout)
	require.Zero(t, l.try("wait", holder, balancer).code, l.try("logs", balancer).stderr)
	assert.ElementsMatch(t, []string{"cpu01", "gpu01"}, l.lines("ran"))
	assert.Equal(t, sshpool.JobDone, l.jobs(id).Jobs[0].State)
}

func TestAccountsSeeEachOthersSweepsAndTakeTurns(t *testing.T) {
	ann, bob := people(t, "true")
	ann.write(ann.path("ran"), "", 0o666)
	require.NoError(t, os.Chmod(ann.path("ran"), 0o666))
	ann.write(ann.path("lines"), strings.Repeat("annsline\n", 4), 0o644)
	ann.write(ann.path("file"), "annsfile", 0o644)
	flags := []string{"--gpu", "2", "--cpu", "1", "--no-login-shell", "--command", until(ann.path("go")) + `; echo $USER >>` + ann.path("ran") + " # annscommand"}
	anns := ann.submit(append(flags, "--each", "lines", "--file", "file")...)
	ann.await("ann's next job is in line", func() bool { return strings.Contains(bob.try("start", "--gpu", "1", "--", "true").stderr, "3 queued") })
	bobs := bob.submit(append(flags, "--array", "0-1")...)
	ann.await("bob's is too", func() bool { return strings.Contains(bob.try("start", "--gpu", "1", "--", "true").stderr, "5 queued") })

	seen := bob.jobs().Sweeps[0]
	assert.Equal(t, []any{"ann", false, 2, 3}, []any{seen.Account, seen.Mine, seen.Request.GPU, seen.Counts[sshpool.JobWaiting]})
	for _, command := range []string{"jobs", "stop", "retry", "logs"} {
		assert.Contains(t, bob.try(command, anns).stderr, "belongs to account ann")
	}
	annsSpool := filepath.Join(bob.path("shared"), fmt.Sprint("pool-", sshdlab.FirstUID, "-jobs"))
	assert.Equal(t, filepath.Join(annsSpool, anns+".json")+"\n", bob.try("run", "--", "sh", "-c", `grep -rsl . "$0"; grep -rs 'anns[lfc]' "$0"`, annsSpool).stdout)

	ann.write(ann.path("go"), "", 0o644)
	ann.pool("wait", anns)
	bob.pool("wait", bobs)
	// After these two it turns on who has used less, and so on how long the first has run.
	assert.Equal(t, []string{"ann", "bob"}, ann.lines("ran")[:2])
	assert.ElementsMatch(t, []string{"ann", "ann", "ann", "ann", "bob", "bob"}, ann.lines("ran"))
}

func TestAGangGivesWayToAnOlderGangOfAnotherAccount(t *testing.T) {
	ann, bob := people(t, "true")
	holder := ann.start("--exclusive", "--", "sleep", "600")
	gang := []string{"-n", "2", "--cpu", "2", "--no-login-shell", "--", "sleep", "600"}
	older, younger := ann.submit(gang...), bob.submit(gang...)
	places := func(id string) int {
		found, _ := filepath.Glob(ann.path("shared/*/claims/*-" + id + "p*.claim"))
		return len(found)
	}
	bob.command("balance").begin()
	bob.await("the younger is first in line", func() bool { return places(younger) == 2 })
	ann.command("balance").begin()
	ann.await("it has given way", func() bool { return places(older) == 2 && places(younger) == 0 })
	ann.pool("stop", holder)
	ann.await("the older runs", func() bool { return ann.jobs(older).Jobs[0].State == sshpool.JobRunning })
	ann.pool("stop", older)
	bob.await("the younger runs", func() bool { return bob.jobs(younger).Jobs[0].State == sshpool.JobRunning })
}

func TestASubmitThatMeetsAFullDiskLeavesNothing(t *testing.T) {
	l := parallelLab(t)
	dir, mount := l.tmpfs("small", "size=1m")
	l.add("a", keys{"cpu": 1, "state_dir": dir, "data_dir": l.path("data")}, mounted(t, mount))
	l.write(l.path("lines"), strings.Repeat(strings.Repeat("x", 99)+"\n", 20_000), 0o644)
	got := l.try("submit", "--each", "lines", "--", "true")
	assert.Equal(t, 1, got.code)
	assert.Empty(t, got.stdout)
	assert.Contains(t, got.stderr, "no space left")
	assert.Empty(t, l.jobs().Sweeps)
	l.pool("wait", l.submit("--no-login-shell", "--", "true"))
}
