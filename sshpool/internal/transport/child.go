package transport

import (
	"bufio"
	"context"
	"errors"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/pool/pool/sshpool/internal/agent/wait"
)

// childMode says how a child stands to the user's terminal.
type childMode int

const (
	// detached has a session of its own: it cannot prompt, and Ctrl-C does not reach it.
	detached childMode = iota
	// interactive shares the terminal, and begins with Ctrl-C ignored.
	interactive
)

// lastWords is how long a child's stderr is waited for, when something else may hold it open.
const lastWords = time.Second

// child is a local process, read at its stdout and written at its stdin. It is reaped only by
// Close, so until then its pid and process group cannot become anyone else's.
type child struct {
	cmd                   *exec.Cmd
	mode                  childMode
	stdin, stdout, stderr *os.File
	drained               chan struct{} // closed when stderr has ended
	spare                 atomic.Bool
	closing               sync.Once
}

// startChild runs argv, and passes each line of its stderr to heard until Close returns.
func startChild(argv []string, mode childMode, heard func(line string)) (*child, error) {
	if mode == interactive {
		argv = append([]string{"/bin/sh", "-c", `trap '' INT QUIT; exec "$@"`, "sh"}, argv...)
	}
	c := &child{cmd: exec.Command(argv[0], argv[1:]...), mode: mode, drained: make(chan struct{})}
	c.cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: mode == detached}

	in, stdin, errIn := os.Pipe()
	stdout, out, errOut := os.Pipe()
	stderr, log, errLog := os.Pipe()
	defer closeFiles(in, out, log)
	c.stdin, c.stdout, c.stderr = stdin, stdout, stderr
	c.cmd.Stdin, c.cmd.Stdout, c.cmd.Stderr = in, out, log
	err := errors.Join(errIn, errOut, errLog)
	if err == nil {
		err = c.cmd.Start()
	}
	if err != nil {
		closeFiles(stdin, stdout, stderr)
		return nil, err
	}

	go func() {
		defer close(c.drained)
		lines := bufio.NewReader(stderr)
		for {
			line, err := lines.ReadSlice('\n') // An endless line comes in pieces.
			if len(line) > 0 {
				heard(strings.TrimRight(string(line), "\r\n"))
			}
			if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
				return
			}
		}
	}()
	return c, nil
}

func closeFiles(files ...*os.File) {
	for _, f := range files {
		_ = f.Close() // They are pipes, and may be nil.
	}
}

func (c *child) Read(p []byte) (int, error)  { return c.stdout.Read(p) }
func (c *child) Write(p []byte) (int, error) { return c.stdin.Write(p) }

// spareOffspring makes Close kill the child alone, not its process group.
func (c *child) spareOffspring() { c.spare.Store(true) }

// awaitLastWords waits for the end of a command's stderr, but not for long.
func awaitLastWords(drained <-chan struct{}) { wait.For(context.Background(), drained, lastWords) }

// Close kills the child and waits for it.
func (c *child) Close() error {
	c.closing.Do(func() {
		closeFiles(c.stdin, c.stdout)
		switch {
		case c.mode == interactive:
			_ = c.cmd.Process.Signal(syscall.SIGTERM) // At a prompt, it has the terminal's echo to restore.
			awaitLastWords(c.drained)
		case !c.spare.Load():
			_ = syscall.Kill(-c.cmd.Process.Pid, syscall.SIGKILL)
		}
		_ = c.cmd.Process.Kill()
		_ = c.cmd.Wait()
		awaitLastWords(c.drained)
		closeFiles(c.stderr)
		<-c.drained
	})
	return nil
}
