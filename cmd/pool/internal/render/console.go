package render

import (
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"github.com/pool/pool/elastic"
	"github.com/pool/pool/sshpool"
)

const (
	eraseLine        = "\x1b[2K"
	lineUp           = "\x1b[A"
	progressInterval = 100 * time.Millisecond
)

// Console is standard error: messages, and on a terminal the progress below them.
// It is safe for concurrent use.
type Console struct {
	out io.Writer

	mu        sync.Mutex
	transfers map[string]transfer
	drawn     time.Time // zero while no progress is on the screen
	// above counts the lines of progress above the cursor's.
	above int
	raw   bool
}

type transfer struct{ sent, total elastic.Bytes }

// NewConsole returns a Console that writes to out.
func NewConsole(out io.Writer) *Console {
	return &Console{out: out, transfers: map[string]transfer{}}
}

// Say prints a message from the program, which may have several lines.
func (c *Console) Say(format string, args ...any) {
	text := "pool: " + Message(fmt.Sprintf(format, args...)) + "\n"
	c.mu.Lock()
	defer c.mu.Unlock()
	c.erase()
	if c.raw {
		text = strings.ReplaceAll(text, "\n", "\r\n")
	}
	fmt.Fprint(c.out, text)
}

// SetRaw tells the Console whether the terminal is in raw mode, where a newline does not
// return the cursor.
func (c *Console) SetRaw(raw bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.raw = raw
}

// Progress draws all transfers as one line, which goes when they are done. It is
// [sshpool.Config.Progress], for a Console on a terminal.
func (c *Console) Progress(host string, sent, total elastic.Bytes) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.transfers[host] = transfer{sent, total}
	var sum transfer
	for _, t := range c.transfers {
		sum.sent, sum.total = sum.sent+t.sent, sum.total+t.total
	}
	if sum.sent >= sum.total {
		c.erase()
		clear(c.transfers)
		return
	}
	if time.Since(c.drawn) < progressInterval {
		return
	}
	if len(c.transfers) > 1 {
		host = Count(len(c.transfers), "host")
	}
	style := StyleOf(c.out)
	l := join(bar(float64(sum.sent), float64(sum.total), 20),
		paint(plain, fmt.Sprintf(" %3d%%  %s of %s to %s", percent(sum.sent, sum.total), sum.sent, sum.total, host)))
	if c.above > 0 {
		c.erase()
	}
	fmt.Fprint(c.out, "\r"+eraseLine+strings.TrimSuffix(style.print([]line{l.cut(style.width() - 1)}), "\n"))
	c.drawn = time.Now()
}

// Sweeps draws how some sweeps stand, in the place of what it drew before. It is for a Console on a terminal.
func (c *Console) Sweeps(sweeps []sshpool.Sweep) {
	c.mu.Lock()
	defer c.mu.Unlock()
	style := StyleOf(c.out)
	var lines []line
	if len(sweeps) > 0 {
		lines = sweepLines(sweeps, time.Now(), style.width()-1)
	}
	// What has scrolled away, or wrapped, could not be erased.
	if style.Height > 0 {
		lines = lines[:min(len(lines), max(style.Height-1, 1))]
	}
	for i := range lines {
		lines[i] = lines[i].trimmed().cut(style.width() - 1)
	}
	c.erase()
	fmt.Fprint(c.out, strings.TrimSuffix(style.print(lines), "\n"))
	c.drawn, c.above = time.Now(), max(len(lines)-1, 0)
}

// EndProgress removes the progress that is on the screen.
func (c *Console) EndProgress() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.erase()
	clear(c.transfers)
}

func (c *Console) erase() {
	if !c.drawn.IsZero() {
		fmt.Fprint(c.out, "\r"+eraseLine+strings.Repeat(lineUp+eraseLine, c.above))
		c.drawn, c.above = time.Time{}, 0
	}
}
