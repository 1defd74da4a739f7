//go:build linux

package proc

import (
	"errors"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"github.com/pool/pool/sshpool/internal/agent/record"
)

// Children starts processes and reaps every child of this process, adopted ones too.
// A program that has one starts no process by other means.
type Children struct {
	mu      sync.Mutex
	running map[int]*Child
	// Reaped gets a value after children have ended.
	Reaped chan struct{}
}

// Child is a process that Children started.
type Child struct {
	record.Process
	// Done is closed when the child has ended. Code is then its exit code, or 128+N for signal N.
	Done chan struct{}
	Code int
}

// NewChildren begins reaping, for as long as the program runs.
func NewChildren() *Children {
	c := &Children{running: map[int]*Child{}, Reaped: make(chan struct{}, 1)}
	ended := make(chan os.Signal, 1)
	signal.Notify(ended, syscall.SIGCHLD)
	go func() {
		for range ended {
			c.Any()
			select {
			case c.Reaped <- struct{}{}:
			default:
			}
		}
	}()
	return c
}

// Command is a program to start in a session of its own.
type Command struct {
	Path string
	Args []string
	Env  []string
	Dir  string
	// Files are the child's descriptors from 0 on; nil is /dev/null.
	Files []*os.File
	// Terminal makes descriptor 0 the controlling terminal.
	Terminal bool
}

// Start returns once the program has been executed.
func (c *Children) Start(cmd Command) (*Child, error) {
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	defer func() { _ = null.Close() }()
	attr := &syscall.ProcAttr{Dir: cmd.Dir, Env: cmd.Env, Sys: &syscall.SysProcAttr{Setsid: true, Setctty: cmd.Terminal}}
	for i := range max(len(cmd.Files), 3) {
		file := null
		if i < len(cmd.Files) && cmd.Files[i] != nil {
			file = cmd.Files[i]
		}
		attr.Files = append(attr.Files, file.Fd())
	}
	// A program that was just written is busy until every process that had it open has let go.
	for pause := time.Millisecond; ; pause *= 2 {
		child, err := c.fork(cmd, attr)
		if !errors.Is(err, syscall.ETXTBSY) || pause > time.Second {
			return child, err
		}
		time.Sleep(pause)
	}
}

func (c *Children) fork(cmd Command, attr *syscall.ProcAttr) (*Child, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	pid, err := syscall.ForkExec(cmd.Path, cmd.Args, attr)
	if err != nil {
		return nil, err
	}
	// Nothing is reaped while the lock is held, so the pid is still this child's.
	stat, _ := Read(pid)
	child := &Child{Process: record.Process{PID: pid, Start: stat.Start}, Done: make(chan struct{})}
	c.running[pid] = child
	return child, nil
}

// Any reaps what has ended and reports whether a child is left. In a subreaper, none
// left proves that no descendant is.
func (c *Children) Any() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, syscall.WNOHANG|syscall.WALL, nil)
		if errors.Is(err, syscall.EINTR) {
			continue
		}
		if pid <= 0 {
			return !errors.Is(err, syscall.ECHILD)
		}
		if child := c.running[pid]; child != nil {
			delete(c.running, pid)
			if child.Code = status.ExitStatus(); status.Signaled() {
				child.Code = 128 + int(status.Signal())
			}
			close(child.Done)
		}
	}
}

// SignalGroup signals the child's process group, as a terminal would. The group is proven
// ours for as long as the child that leads it has not been reaped.
func (c *Children) SignalGroup(child *Child, signal syscall.Signal) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.running[child.PID] == child && child.PID > 1 {
		_ = syscall.Kill(-child.PID, signal)
	}
}
