//go:build linux

package supervisor

import (
	"bytes"
	"errors"
	"os"
	"regexp"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/store"
	"github.com/pool/pool/sshpool/internal/agent/wire"
)

const logLacks = "its log lacks some output: "

// output carries what the node's processes print into its log.
type output struct {
	attached bool

	mu  sync.Mutex
	log *store.Log
	// changed is closed when the log grows, its reader moves on, or the node ends.
	changed chan struct{}
	// An attached node's worker is held up rather than lose what its reader has not seen.
	holding bool
	pattern *regexp.Regexp
	matched chan struct{}
	pumps   map[*os.File]chan struct{}
}

func newOutput(dir string, attached bool) *output {
	log := store.OpenLog(dir)
	if attached {
		log.Consumed = 0
	}
	return &output{attached: attached, holding: attached, log: log, changed: make(chan struct{}), pumps: map[*os.File]chan struct{}{}}
}

// wake is called with the lock held.
func (o *output) wake() {
	close(o.changed)
	o.changed = make(chan struct{})
}

// pipe returns the end for a process to write to.
func (o *output) pipe(stderr, watched bool) (*os.File, error) {
	from, to, err := os.Pipe()
	if err == nil {
		o.pump(from, stderr, watched)
	}
	return to, err
}

func (o *output) pump(from *os.File, stderr, watched bool) {
	done := make(chan struct{})
	o.mu.Lock()
	o.pumps[from] = done
	o.mu.Unlock()
	go func() {
		defer close(done)
		var line []byte
		deliver := func(data []byte) {
			o.write(wire.Chunk{Stderr: stderr, Data: data})
			if watched {
				line = o.match(append(line, data...))
			}
		}
		buffer := make([]byte, store.MaxChunk)
		var small smallReads
		for {
			n, err := from.Read(buffer)
			if n > 0 {
				deliver(buffer[:n])
				small.pace(n)
			}
			if errors.Is(err, os.ErrDeadlineExceeded) {
				readRest(from, buffer, deliver)
			}
			if err != nil {
				return
			}
		}
	}()
}

// smallReads counts the latest reads that brought only a few bytes.
type smallReads struct {
	count int
	since time.Time
}

// pace lets output gather in the pipe while a worker writes a word at a time, as Python does with
// no buffer. To wake for each word would slow the worker down many times over.
func (s *smallReads) pace(size int) {
	const (
		small  = 16 << 10
		many   = 32
		window = 100 * time.Millisecond
	)
	if time.Since(s.since) > window {
		s.count, s.since = 0, time.Now()
	}
	if size >= small {
		return
	}
	s.count++
	if s.count > many {
		time.Sleep(time.Millisecond)
	}
}

// readRest takes what a pipe holds now, and no more than a pipe can hold.
func readRest(from *os.File, buffer []byte, deliver func([]byte)) {
	raw, err := from.SyscallConn()
	if err != nil {
		return
	}
	_ = raw.Control(func(fd uintptr) {
		for total := 0; total <= 1<<20; {
			n, _ := unix.Read(int(fd), buffer)
			if n <= 0 {
				return
			}
			deliver(buffer[:n])
			total += n
		}
	})
}

func (o *output) write(chunk wire.Chunk) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for o.holding && o.log.Full() {
		changed := o.changed
		o.mu.Unlock()
		<-changed
		o.mu.Lock()
	}
	o.log.Append(chunk)
	o.wake()
}

// note puts a line of pool's own in the log.
func (o *output) note(text string) {
	o.write(wire.Chunk{Stderr: true, Data: []byte("pool: " + text[:min(len(text), 4096)] + "\n")})
}

func (o *output) holdForReader() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.holding = o.attached
}

// drain logs the rest of every pipe, once the node's processes are gone. It does not wait
// for a pipe's end, which a process outside the node may have been handed.
func (o *output) drain() {
	o.mu.Lock()
	pumps := o.pumps
	o.pumps, o.holding = map[*os.File]chan struct{}{}, false
	o.wake()
	o.mu.Unlock()
	for from, done := range pumps {
		_ = from.SetReadDeadline(time.Unix(1, 0))
		<-done
		_ = from.Close()
	}
}

// catchUp gives the pumps a moment to reach the end of a worker that has exited.
func (o *output) catchUp() {
	o.mu.Lock()
	var pumps []chan struct{}
	for _, done := range o.pumps {
		pumps = append(pumps, done)
	}
	o.mu.Unlock()
	enough := time.After(time.Second)
	for _, done := range pumps {
		select {
		case <-done:
		case <-enough:
			return
		}
	}
}

// watchFor returns a channel that is closed when a line of the worker's output matches.
func (o *output) watchFor(pattern string) <-chan struct{} {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.pattern, o.matched = nil, make(chan struct{})
	if pattern != "" {
		o.pattern, _ = regexp.Compile(pattern)
	}
	return o.matched
}

// match returns the unfinished last line, which is tried again when more of it has come.
func (o *output) match(text []byte) []byte {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.pattern == nil {
		return nil
	}
	for line := range bytes.Lines(text) {
		if o.pattern.Match(bytes.TrimRight(line, "\r\n")) {
			o.pattern = nil
			close(o.matched)
			return nil
		}
	}
	return text[max(bytes.LastIndexByte(text, '\n')+1, len(text)-store.MaxChunk):]
}

// past returns nil if the log goes on after the offset, and else a channel to wait on.
func (o *output) past(offset int64, consume bool) <-chan struct{} {
	o.mu.Lock()
	defer o.mu.Unlock()
	if consume && offset > o.log.Consumed {
		o.log.Consumed = offset
		o.wake()
	}
	if o.log.End > offset {
		return nil
	}
	return o.changed
}

// from returns the output from the offset on, also that which is in no file.
func (o *output) from(offset int64) record.Excerpt {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.log.From(offset)
}

// mend puts into the log's files what they lack, and returns why that cannot be done.
func (o *output) mend() error {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.log.Mend()
	return o.log.Trouble()
}

// lastWords is the end of the log, with up to that many bytes of what the files lack there.
func (o *output) lastWords(limit int) record.Excerpt {
	o.mu.Lock()
	defer o.mu.Unlock()
	return store.Shorten(o.log.Unwritten(), limit)
}

// unreadInMemory returns nil unless the reader has yet to read output that is in no file. The channel
// is closed when the reader moves on.
func (o *output) unreadInMemory() <-chan struct{} {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.log.UnreadInMemory() {
		return nil
	}
	return o.changed
}
