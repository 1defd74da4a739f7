package render

import (
	"bytes"
	"errors"
	"io"
	"sync"
)

// maxPending bounds what is held back for a worker that never ends its line.
const maxPending = 64 << 10

// Prefixer merges several workers' output, whole line by whole line, each after its
// worker's prefix. What a line holds passes unchanged. The zero value is ready for use.
type Prefixer struct {
	mu      sync.Mutex
	writers []*prefixWriter
}

// Writer returns a writer whose lines reach out after "[name] ".
func (p *Prefixer) Writer(out io.Writer, name string) io.Writer {
	p.mu.Lock()
	defer p.mu.Unlock()
	w := &prefixWriter{mu: &p.mu, out: out, prefix: "[" + Text(name) + "] "}
	p.writers = append(p.writers, w)
	return w
}

// Flush ends and writes the lines that are unfinished.
func (p *Prefixer) Flush() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	var err error
	for _, w := range p.writers {
		err = errors.Join(err, w.flush())
	}
	return err
}

type prefixWriter struct {
	mu      *sync.Mutex
	out     io.Writer
	prefix  string
	pending []byte
}

func (w *prefixWriter) Write(data []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	end := bytes.LastIndexByte(data, '\n') + 1
	if end > 0 {
		var batch []byte
		for line := range bytes.Lines(data[:end]) {
			batch = append(append(append(batch, w.prefix...), w.pending...), line...)
			w.pending = w.pending[:0]
		}
		if _, err := w.out.Write(batch); err != nil {
			return 0, err
		}
	}
	if w.pending = append(w.pending, data[end:]...); len(w.pending) >= maxPending {
		return len(data), w.flush()
	}
	return len(data), nil
}

func (w *prefixWriter) flush() error {
	if len(w.pending) == 0 {
		return nil
	}
	_, err := io.WriteString(w.out, w.prefix+string(w.pending)+"\n")
	w.pending = w.pending[:0]
	return err
}
