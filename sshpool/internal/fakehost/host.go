//go:build linux

package fakehost

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/crypto/ssh"
)

// What starting a process and syncing a file take. Other calls take no time.
const (
	defaultExecTime = 3 * time.Millisecond
	syncTime        = 300 * time.Microsecond
)

// Pids are few, so that they recur.
const firstPID, lastPID = 100, 6000

// Host is one machine.
type Host struct {
	Name string

	lab     *Lab
	latency atomic.Int64

	// mu is the kernel's one lock. Nothing waits while it is held.
	mu        sync.Mutex
	on        bool
	boots     int
	bootedAt  time.Time
	uptime    time.Duration
	nextPID   int
	processes map[int]*Process
	listeners map[string]*listener
	root      *inode
	inodes    uint64
	space     Space
	key       ssh.Signer
	// trap is called by the process that makes the trapAfter'th system call from now.
	trap      func(*Process)
	trapAfter int
}

// SetExecTime sets how long it takes to start a process.
func (h *Host) SetExecTime(d time.Duration) { h.latency.Store(int64(d)) }

// Trap calls fault just before that many more system calls have been made, with the process that
// makes the last of them. That is how a fault comes in the middle of something.
func (h *Host) Trap(calls int, fault func(*Process)) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.trap, h.trapAfter = fault, calls
}

// PowerOn boots the host, unless it is on.
func (h *Host) PowerOn() {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.on {
		return
	}
	h.on, h.boots, h.bootedAt, h.uptime = true, h.boots+1, time.Now().Add(-time.Second), 0
	h.nextPID, h.processes, h.listeners = firstPID, map[int]*Process{}, map[string]*listener{}
}

// PowerOff ends every process at once, and loses nothing that they wrote.
func (h *Host) PowerOff() { h.powerOff(func() bool { return true }) }

// PowerCut is PowerOff and PowerOn, but the disk forgets what was not synced. Lucky, unless nil,
// is asked whether each file and folder reached the disk all the same.
func (h *Host) PowerCut(lucky func() bool) {
	if lucky == nil {
		lucky = func() bool { return false }
	}
	h.powerOff(lucky)
	h.PowerOn()
}

func (h *Host) powerOff(lucky func() bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.on = false
	for _, p := range h.processes {
		p.die(syscall.SIGKILL)
	}
	h.root.forget(lucky)
}

// Processes lists the live ones, by pid.
func (h *Host) Processes() []*Process {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.SortedFunc(maps.Values(h.processes), func(a, b *Process) int { return a.PID - b.PID })
}

// Process finds a live one, or returns nil.
func (h *Host) Process(pid int) *Process {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.processes[pid]
}

// Login starts a process of the account that does nothing by itself. A test can use its System,
// or leave it as a bystander. It returns nil if the host is off.
func (h *Host) Login(user string) *Process {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.on {
		return nil
	}
	return h.newProcess(nil, uidOf(user), Bystander, []string{"sh"}, []string{"USER=" + cmp.Or(user, "ann"), "HOME=/home"})
}

// now is called with the lock held. No two calls see the same time.
func (h *Host) now() time.Duration {
	h.uptime = max(h.uptime+time.Microsecond, time.Since(h.bootedAt))
	return h.uptime
}
