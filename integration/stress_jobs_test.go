//go:build linux

package integration

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pool/pool/internal/sshdlab"
	"github.com/pool/pool/sshpool"
)

// jobStress is commands that submit and balance while they, the dispatchers, the links and the power all fail.
type jobStress struct {
	*lab
	// cuttable is set if host a is on a disk that forgets what was not synced.
	cuttable bool

	mu       sync.Mutex
	commands map[*command]bool
	// accepted has the size of each sweep whose id was printed.
	accepted map[string]int
	calls    int
	counts   map[string]int
}

// notingWorker holds a real lock for its job while it runs, and notes its attempt where no power cut reaches.
const notingWorker = `cd "$1" || exit
echo $POOL_JOB $POOL_ATTEMPT $POOL_RANK >>attempts
exec 9>"lock-$(echo $POOL_JOB | tr / -)-$POOL_RANK"; flock -n 9 || echo $POOL_JOB >>double
cat "$POOL_WORK_DIR/data" >/dev/null && sleep 0.0$((POOL_INDEX % 10)) && echo $POOL_JOB >>finished`

func TestNoJobIsLostOrStartedTwiceUnderFaults(t *testing.T) {
	s := &jobStress{lab: newLab(t), commands: map[*command]bool{}, accepted: map[string]int{}, counts: map[string]int{}}
	s.build(t)
	var masters sync.WaitGroup
	for i := range 3 {
		masters.Go(func() {
			for random := rand.New(rand.NewPCG(*stressSeed, uint64(i)+1)); s.goesOn(); {
				s.operate(random)
			}
		})
	}
	for random := rand.New(rand.NewPCG(*stressSeed, 0)); s.goesOn(); {
		s.fault(random)
	}
	masters.Wait()
	s.check()
	t.Logf("%d commands: %v", s.calls, s.counts)
}

func (s *jobStress) build(t *testing.T) {
	s.ssh["timeout"] = "1s"
	s.write(s.path("data"), "shipped", 0o644)
	require.NoError(t, os.Mkdir(s.path("notes"), 0o755))
	s.cuttable = t.Run("power cuts", func(t *testing.T) { mounted(t, "true"); s.counts["power cut"] = 0 }) && len(s.counts) > 0
	for _, name := range []string{"a", "b", "c"} {
		declared, options := keys{"cpu": 2}, sshdlab.Options{}
		if name == "a" && s.cuttable {
			dir, mount := s.ext4("state", "256M", "commit=300")
			declared["state_dir"], options = dir, mounted(t, mount+"; "+s.ownBoot("boot"))
		}
		options.Env = append(options.Env, s.markOf(name))
		s.add(name, declared, options)
		s.proxy(name)
	}
	s.pool("status")
}

// markOf is in the environment of every process that came through a host's server.
func (s *jobStress) markOf(host string) string { return "STRESS=" + s.path(host) }

// goesOn gives each command the weight of ten of the other stress run's operations.
func (s *jobStress) goesOn() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.calls < *stressOps/10 && !s.t.Failed()
}

func (s *jobStress) operate(random *rand.Rand) {
	size, args := 1+random.IntN(12), []string{"balance"}
	if random.IntN(2) == 0 {
		args = []string{"submit", "--no-login-shell", "--retries", "20", "--file", "data"}
		if random.IntN(4) == 0 {
			size, args = 1+size/6, append(args, "-n", "2")
		}
		args = append(args, "--array", fmt.Sprint("1-", size), "--", "sh", "-c", notingWorker, "sh", s.path("notes"))
	}
	c := s.command(args...).begin()
	s.mu.Lock()
	s.commands[c] = true
	s.calls++
	s.mu.Unlock()
	// A balancer is killed sooner or later.
	if args[0] == "balance" {
		defer time.AfterFunc(time.Duration(random.IntN(1500))*time.Millisecond, func() { _ = c.Process.Kill() }).Stop()
	}
	got := c.end()
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.commands, c)
	s.counts[fmt.Sprint(args[0], " ", map[int]string{-1: "killed", 0: "ok", 1: "failed"}[got.code])]++
	assert.LessOrEqual(s.t, got.code, 1, got.stderr)
	if id := strings.TrimSpace(got.stdout); id != "" {
		s.accepted[id] = size
	}
}

// fault does one thing, and lets a command begin before the next.
func (s *jobStress) fault(random *rand.Rand) {
	h, n := s.hosts[random.IntN(len(s.hosts))], random.IntN(1<<20)
	kind := []string{"master", "master", "dispatcher", "dispatcher", "cut", "cut", "cut", "power cut"}[random.IntN(8)]
	// It comes at any point of a command's work.
	time.Sleep(time.Duration(random.IntN(150)) * time.Millisecond)
	switch {
	case kind == "master":
		s.mu.Lock()
		for c := range s.commands {
			_ = c.Process.Kill()
			break
		}
		s.mu.Unlock()
	case kind == "dispatcher":
		for _, dispatcher := range h.dispatchers() {
			dispatcher.signal(syscall.SIGKILL)
		}
	case kind == "cut":
		h.proxy.CutAfter(sshdlab.Direction(n%2), n/2%12000)
	case s.cuttable && n%2 == 0:
		// The disk is kept open, or the last process to die would unmount it, and so sync it.
		disk, err := os.Open(s.host("a").Root() + s.path("state"))
		require.NoError(s.t, err)
		s.killAllOn("a")
		s.cutPower()
		require.NoError(s.t, disk.Close())
	default:
		return
	}
	s.mu.Lock()
	s.counts[kind]++
	calls := s.calls
	s.mu.Unlock()
	s.await("another command has begun", func() bool {
		s.mu.Lock()
		begun := s.calls > calls
		s.mu.Unlock()
		return begun || !s.goesOn()
	})
}

// killAllOn stops them all first, so that none sees another die.
func (s *jobStress) killAllOn(host string) {
	s.host(host).Stop()
	frozen := map[process]bool{}
	for more := true; more; {
		more = false
		paths, _ := filepath.Glob("/proc/[0-9]*/environ")
		for _, path := range paths {
			pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(path)))
			stat := statOf(pid)
			environ, _ := os.ReadFile(path)
			if len(stat) > 19 && strings.Contains(string(environ), s.markOf(host)+"\x00") && !frozen[process{pid, stat[19]}] {
				frozen[process{pid, stat[19]}], more = true, true
				process{pid, stat[19]}.signal(syscall.SIGSTOP)
			}
		}
	}
	for p := range frozen {
		p.signal(syscall.SIGKILL)
	}
	for p := range frozen {
		s.await("it has died", func() bool { return !p.alive() })
	}
}

func (s *jobStress) check() {
	s.set(s.ssh, "timeout", "10s")
	pool := s.direct()
	backlog, cancel := context.WithTimeout(s.t.Context(), 10*patience)
	defer cancel()
	require.NoError(s.t, pool.Balance(backlog, nil))
	sweeps, err := pool.Sweeps(s.ctx())
	require.NoError(s.t, err)
	finished := map[string]bool{}
	for _, job := range s.lines("notes/finished") {
		finished[job] = true
	}
	for _, sweep := range sweeps {
		list, err := pool.Jobs(s.ctx(), sweep.ID)
		require.NoError(s.t, err)
		for _, job := range list.Jobs {
			assert.Equal(s.t, sshpool.JobDone, job.State, "%s: %s", job.ID, job.Reason)
			assert.True(s.t, finished[string(job.ID)], "%s is said to be done", job.ID)
		}
		if size, accepted := s.accepted[string(sweep.ID)]; accepted {
			assert.Len(s.t, list.Jobs, size)
			delete(s.accepted, string(sweep.ID))
		}
		s.counts["jobs"] += len(list.Jobs)
	}
	assert.Empty(s.t, s.accepted, "these were acknowledged, and are gone")
	attempts := slices.Sorted(slices.Values(s.lines("notes/attempts")))
	s.counts["nodes of attempts"] = len(attempts)
	assert.Len(s.t, slices.Compact(attempts), len(attempts), "an attempt started twice")
	assert.NoFileExists(s.t, s.path("notes/double"), "two attempts of a job ran at once")
	for _, h := range s.hosts {
		s.await("the dispatcher has gone", func() bool { return len(h.dispatchers()) == 0 })
	}
}
