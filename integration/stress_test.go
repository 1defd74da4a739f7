//go:build linux

package integration

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/pool/pool/internal/sshdlab"
	"github.com/pool/pool/sshpool"
)

var (
	stressOps  = flag.Int("stress.ops", 600, "operations in the stress run")
	stressSeed = flag.Uint64("stress.seed", 1, "seed of the masters' choices and of the faults")
)

const (
	stressHosts   = 3
	stressCPUs    = 4
	stressMasters = 4
	// isolatedVariable is set once the test runs in mount and network namespaces of its own.
	isolatedVariable = "POOL_TEST_ISOLATED"
)

// stress is four masters at work while everything around them fails.
type stress struct {
	*lab
	isolated   bool
	bystanders []process

	mu      sync.Mutex
	history []operation
	masters [stressMasters]*exec.Cmd
	faults  map[string]int
}

func TestFourMastersKeepThePromisesUnderFaults(t *testing.T) {
	isolated := os.Getenv(isolatedVariable) != ""
	if !isolated && rerunIsolated(t) {
		return
	}
	s := &stress{lab: newLab(t), isolated: isolated, faults: map[string]int{}}
	s.build()
	var masters sync.WaitGroup
	for i := range stressMasters {
		masters.Go(func() { s.keepMaster(i) })
	}
	for random := rand.New(rand.NewPCG(*stressSeed, 0)); s.operations() < *stressOps && !t.Failed(); {
		s.fault(random)
	}
	masters.Wait()

	outcomes := map[string]int{}
	for _, op := range s.history {
		outcomes[op.Kind+" "+cmp.Or(op.Outcome, "cut short")]++
	}
	t.Logf("%d operations: %v", len(s.history), outcomes)
	t.Logf("faults: %v", s.faults)
	assert.NoError(t, checkHistory(s.history))
	assert.NoFileExists(t, s.path("double"), "a worker found its CPU or GPU in use")
	s.checkHosts()
	if !isolated {
		sshdlab.NotTried(t, "dropped packets and a full disk in the stress run (needs root, ip and nft)")
	}
}

func rerunIsolated(t *testing.T) bool {
	if _, err := exec.LookPath("nft"); err != nil || os.Geteuid() != 0 || exec.Command("unshare", "--mount", "--net", "ip", "link").Run() != nil {
		return false
	}
	inner := exec.CommandContext(t.Context(), "unshare", "--mount", "--net", "sh", "-c", `ip link set lo up && exec "$@"`, "sh", os.Args[0],
		"-test.run=^"+t.Name()+"$", "-test.v", "-test.timeout=2h", fmt.Sprint("-stress.ops=", *stressOps), fmt.Sprint("-stress.seed=", *stressSeed))
	inner.Env = append(os.Environ(), isolatedVariable+"=1", binaryVariable+"="+poolBinary)
	inner.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	output, err := inner.CombinedOutput()
	t.Logf("%s", output)
	require.NoError(t, err)
	return true
}

func (s *stress) build() {
	s.ssh["timeout"] = "1s"
	for i := range stressHosts {
		name := string(rune('a' + i))
		state := s.path("state-" + name)
		require.NoError(s.t, errors.Join(os.Mkdir(s.path(name), 0o755), os.Mkdir(state, 0o755)))
		if s.isolated {
			require.NoError(s.t, unix.Mount("tmpfs", state, "tmpfs", 0, "size=64m"))
			s.t.Cleanup(func() { _ = unix.Unmount(state, unix.MNT_DETACH) })
		}
		s.add(name, keys{"cpu": stressCPUs, "gpus": 2, "state_dir": state, "data_dir": s.path("data-" + name)}, sshdlab.Options{Env: []string{s.mark()}})
		s.proxy(name)
		bystander := exec.CommandContext(s.t.Context(), "sleep", "100000")
		require.NoError(s.t, bystander.Start())
		s.t.Cleanup(func() { _ = bystander.Wait() })
		s.bystanders = append(s.bystanders, s.process(bystander.Process.Pid))
	}
}

// mark is in the environment of every process that came through this lab's servers.
func (s *stress) mark() string { return "STRESS=" + s.Dir }

func (s *stress) operations() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.history)
}

// keepMaster runs one master after another. Each ends by itself, and checks for leaks, unless it is killed first.
func (s *stress) keepMaster(slot int) {
	for life := 0; s.operations() < *stressOps && !s.t.Failed(); life++ {
		orders, _ := json.Marshal(masterOrders{Config: s.config, Dir: s.Dir, Seed: *stressSeed, Life: life*stressMasters + slot, Stranger: s.bystanders[life%stressHosts].pid})
		master, complaints := exec.CommandContext(s.t.Context(), os.Args[0], string(orders)), &buffer{}
		master.Env, master.Stderr = append(os.Environ(), roleVariable+"=master", "GORACE=atexit_sleep_ms=0"), complaints
		reports, err := master.StdoutPipe()
		s.mu.Lock()
		if err == nil {
			err, s.masters[slot] = master.Start(), master
		}
		s.mu.Unlock()
		if !assert.NoError(s.t, err) {
			return
		}
		s.note(reports)
		if err := master.Wait(); err != nil && master.ProcessState.Exited() {
			s.t.Errorf("a master failed: %v\n%s", err, complaints)
		}
	}
}

// note records each operation when it is called, and again when it has returned.
func (s *stress) note(reports io.Reader) {
	at := 0
	for decoder := json.NewDecoder(reports); ; {
		var op operation
		if decoder.Decode(&op) != nil {
			return
		}
		s.mu.Lock()
		if op.Return == 0 {
			at, s.history = len(s.history), append(s.history, op)
		}
		s.history[at] = op
		s.mu.Unlock()
	}
}

// processes finds this lab's by their mark and name, with their node ids if they have them.
func (s *stress) processes(name string) map[process]string {
	found := map[process]string{}
	dirs, _ := filepath.Glob("/proc/[0-9]*")
	for _, dir := range dirs {
		pid, _ := strconv.Atoi(filepath.Base(dir))
		stat := statOf(pid)
		if comm, _ := os.ReadFile(dir + "/comm"); string(comm) != name+"\n" || len(stat) < 20 {
			continue
		}
		environ, _ := os.ReadFile(dir + "/environ")
		if bytes.Contains(environ, []byte(s.mark()+"\x00")) {
			_, id, _ := strings.Cut(string(environ), "POOL_NODE_ID=")
			found[process{pid, stat[19]}], _, _ = strings.Cut(id, "\x00")
		}
	}
	return found
}

// fault does one thing, lets a few operations pass, and mends it.
func (s *stress) fault(random *rand.Rand) {
	h, mend := s.hosts[random.IntN(stressHosts)], func() {}
	kinds := []string{"master", "pool-agent", "pool-node", "pool-node", "sshd", "cut", "cut", "cut", "cut", "silence", "disk"}
	kind, n := kinds[random.IntN(len(kinds))], random.IntN(1<<20)
	switch kind {
	case "master":
		s.mu.Lock()
		if master := s.masters[n%stressMasters]; master != nil && master.Process != nil {
			_ = master.Process.Kill()
		}
		s.mu.Unlock()
	case "pool-agent", "pool-node":
		if all := slices.Collect(maps.Keys(s.processes(kind))); len(all) > 0 {
			all[n%len(all)].signal(syscall.SIGKILL)
		}
	case "sshd":
		h.Stop()
		mend = h.Restart
	case "cut":
		h.proxy.CutAfter(sshdlab.Direction(n%2), n/2%8000)
	case "silence":
		mend = s.silence(h)
	case "disk":
		if !s.isolated {
			return
		}
		mend = s.fill(h)
	}
	s.faults[kind]++
	target := min(s.operations()+4+random.IntN(30), *stressOps)
	for limit := time.Now().Add(3 * time.Second); s.operations() < target && time.Now().Before(limit); {
		time.Sleep(5 * time.Millisecond)
	}
	mend()
}

func (s *stress) silence(h *host) (mend func()) {
	if !s.isolated {
		h.proxy.Silence()
		return func() {
			h.proxy.Resume()
			h.proxy.Cut()
		}
	}
	nft := func(rules string) {
		output, err := exec.Command("nft", rules).CombinedOutput()
		require.NoError(s.t, err, "%s", output)
	}
	nft(fmt.Sprintf("add table inet lab; add chain inet lab in { type filter hook input priority 0; }; add rule inet lab in tcp dport %d drop; add rule inet lab in tcp sport %[1]d drop", h.proxy.Port))
	return func() { nft("delete table inet lab") }
}

func (s *stress) fill(h *host) (mend func()) {
	path := filepath.Join(filepath.Dir(h.ledger()), "filler")
	filler, err := os.Create(path)
	require.NoError(s.t, err)
	defer filler.Close()
	for block := make([]byte, 1<<20); err == nil; {
		_, err = filler.Write(block)
	}
	require.ErrorIs(s.t, err, syscall.ENOSPC)
	return func() { require.NoError(s.t, os.Remove(path)) }
}

// checkHosts holds the real process tables against the ledgers, before and after all is stopped.
func (s *stress) checkHosts() {
	s.set(s.ssh, "timeout", "10s")
	pool := s.direct()
	var listed, running []string
	defer func() {
		if s.t.Failed() {
			s.t.Logf("listed %v, running %v", listed, running)
		}
	}()
	s.await("the ledgers list exactly the workers that run", func() bool {
		listed, running = nil, slices.Sorted(maps.Values(s.processes("sleep")))
		for _, node := range s.live(pool) {
			listed = append(listed, string(node.ID))
		}
		return slices.Equal(slices.Sorted(slices.Values(listed)), running)
	})
	_, err := pool.StopAll(s.ctx(), sshpool.StopOptions{}, sshpool.Filter{})
	require.NoError(s.t, err)
	assert.Empty(s.t, s.processes("sleep"), "orphans")
	s.await("all capacity is back, and no supervisor is left", func() bool {
		return len(s.processes("pool-node")) == 0 && !slices.ContainsFunc(slices.Collect(maps.Values(s.status(pool))), func(h sshpool.HostStatus) bool {
			return h.Free.CPU != stressCPUs || len(h.Free.GPUs) != 2
		})
	})
	for _, bystander := range s.bystanders {
		assert.True(s.t, bystander.alive(), "a stranger was signalled")
	}
}
