//go:build linux

package supervisor

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/pool/pool/sshpool/internal/agent/proc"
	"github.com/pool/pool/sshpool/internal/agent/wire"
)

// console is the worker's stdin: a pipe or a terminal, for a node in the foreground.
type console struct {
	// feeding orders the writes, which may block; mu guards the rest.
	feeding sync.Mutex
	taken   int64

	mu       sync.Mutex
	input    *os.File
	terminal bool
	// ended is set once all input has come. A worker that restarts after that finds its end at once.
	ended bool
}

func (c *console) attach(input *os.File, terminal bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.input != nil && !c.terminal {
		_ = c.input.Close()
	}
	c.input, c.terminal = input, terminal
	if c.ended {
		c.endInput()
	}
}

// endInput is called with mu held.
func (c *console) endInput() {
	c.ended = true
	if !c.terminal {
		_ = c.input.Close()
		return
	}
	const endOfInput = 4
	_ = c.input.SetWriteDeadline(time.Now().Add(wire.Poll / 2))
	_, _ = c.input.Write([]byte{endOfInput})
}

func (c *console) current() (*os.File, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.input, c.terminal
}

// feed writes what the worker has not had yet, and returns how much it has had in all.
// Input that the worker will never read counts as taken.
func (c *console) feed(offset int64, data []byte, last bool) (int64, error) {
	c.feeding.Lock()
	defer c.feeding.Unlock()
	input, _ := c.current()
	if input == nil || offset > c.taken {
		return 0, errors.New("the worker takes no input")
	}
	if fresh := data[min(c.taken-offset, int64(len(data))):]; len(fresh) > 0 {
		_ = input.SetWriteDeadline(time.Now().Add(wire.Poll / 2))
		n, err := input.Write(fresh)
		if errors.Is(err, os.ErrDeadlineExceeded) {
			c.taken += int64(n)
			return c.taken, nil
		}
		c.taken += int64(len(fresh))
	}
	if last {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.endInput()
	}
	return c.taken, nil
}

func (c *console) resize(size wire.Terminal) error {
	if master, terminal := c.current(); terminal {
		return control(master, func(fd int) error {
			return unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Row: uint16(size.Rows), Col: uint16(size.Columns)})
		})
	}
	return nil
}

// control reaches the descriptor without File.Fd, which would end the file's deadlines.
func control(file *os.File, do func(fd int) error) error {
	raw, err := file.SyscallConn()
	if err != nil {
		return err
	}
	var failure error
	err = raw.Control(func(fd uintptr) { failure = do(int(fd)) })
	return errors.Join(err, failure)
}

func (n *node) startWorker() (*proc.Child, error) {
	files := make([]*os.File, 3)
	defer func() {
		for _, file := range files {
			_ = file.Close()
		}
	}()
	connect := n.connectPipes
	if n.spec.Terminal != nil {
		connect = n.connectTerminal
	}
	if err := connect(files); err != nil {
		return nil, err
	}
	return n.spawn(n.spec.Command, files, n.spec.Terminal != nil)
}

func (n *node) connectPipes(files []*os.File) (err error) {
	if n.spec.Stdin {
		var input *os.File
		if files[0], input, err = os.Pipe(); err != nil {
			return err
		}
		n.console.attach(input, false)
	}
	if files[1], err = n.output.pipe(false, true); err == nil {
		files[2], err = n.output.pipe(true, true)
	}
	return err
}

func (n *node) connectTerminal(files []*os.File) error {
	master, err := os.OpenFile("/dev/ptmx", os.O_RDWR|syscall.O_NOCTTY, 0)
	if err != nil {
		return fmt.Errorf("opening a terminal: %w", err)
	}
	var number int
	err = control(master, func(fd int) (err error) {
		number, err = unix.IoctlGetInt(fd, unix.TIOCGPTN)
		return errors.Join(err, unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0))
	})
	if err == nil {
		files[0], err = os.OpenFile("/dev/pts/"+strconv.Itoa(number), os.O_RDWR|syscall.O_NOCTTY, 0)
	}
	if err != nil {
		return fmt.Errorf("opening a terminal: %w", errors.Join(err, master.Close()))
	}
	files[1], files[2] = files[0], files[0]
	n.output.pump(master, false, true)
	n.console.attach(master, true)
	return errors.Join(syscall.SetNonblock(int(files[0].Fd()), false), n.console.resize(*n.spec.Terminal))
}
