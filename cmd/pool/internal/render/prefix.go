package render

import (
	"bytes"
	"errors"
	"io"
	"sync"
)

// maxPending bounds what is held back for a worker that never ends its line.
const maxPending = 64 << 10

// Prefixer merges several workers' output, whole line by whole line, each after its worker's
// prefix. A line that redraws itself with a carriage return is shown as it goes, with the prefix
// after each return. What a line holds passes unchanged. The zero value is ready for use.
type Prefixer struct {
	mu      sync.Mutex
	writers []*prefixWriter
	// drawing, unless nil, has shown a line and not ended it.
	drawing *prefixWriter
}

// Writer returns a writer whose lines reach out after "[name] ".
func (p *Prefixer) Writer(out io.Writer, name string) io.Writer {
	p.mu.Lock()
	defer p.mu.Unlock()
	w := &prefixWriter{Prefixer: p, out: out, prefix: "[" + Text(name) + "] "}
	p.writers = append(p.writers, w)
	return w
}

// Flush ends and writes the lines that are unfinished.
func (p *Prefixer) Flush() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	var err error
	for _, w := range p.writers {
		err = errors.Join(err, w.show(w.pending))
		w.pending = nil
	}
	return errors.Join(err, p.endLine())
}

// endLine makes way for another writer.
func (p *Prefixer) endLine() error {
	w := p.drawing
	if w == nil {
		return nil
	}
	p.drawing, w.prefixed, w.endedEarly = nil, false, true
	_, err := io.WriteString(w.out, "\n")
	return err
}

type prefixWriter struct {
	*Prefixer
	out     io.Writer
	prefix  string
	pending []byte
	// prefixed is set while the cursor is behind the prefix.
	prefixed bool
	// endedEarly is set if the line was ended for another writer's sake, so that its own end is no new line.
	endedEarly bool
}

func (w *prefixWriter) Write(data []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.pending = append(w.pending, data...)
	whole := bytes.LastIndexByte(w.pending, '\n') + 1
	rest := w.pending[whole:]
	redraws := bytes.IndexByte(rest, '\r') >= 0 || (whole == 0 && w.drawing == w)
	if redraws || len(rest) >= maxPending {
		whole = len(w.pending)
	}
	err := w.show(w.pending[:whole])
	w.pending = append(w.pending[:0], w.pending[whole:]...)
	if err != nil {
		return 0, err
	}
	return len(data), nil
}

func (w *prefixWriter) show(text []byte) error {
	if w.endedEarly && len(text) > 0 {
		text, w.endedEarly = bytes.TrimPrefix(bytes.TrimLeft(text, "\r"), []byte("\n")), false
	}
	if len(text) == 0 {
		return nil
	}
	if w.drawing != w {
		if err := w.endLine(); err != nil {
			return err
		}
	}
	var batch []byte
	for inLine := w.drawing == w; len(text) > 0; {
		end := bytes.IndexAny(text, "\r\n") + 1
		if end == 0 {
			end = len(text)
		}
		// A return with nothing before it needs no prefix, nor does the newline that ends a line which was shown.
		bare := text[0] == '\r' && !bytes.HasPrefix(text, []byte("\r\n")) || (inLine && (text[0] == '\r' || text[0] == '\n'))
		if !w.prefixed && !bare {
			batch = append(batch, w.prefix...)
		}
		last := text[end-1]
		batch, text = append(batch, text[:end]...), text[end:]
		inLine, w.prefixed = last != '\n', last != '\n' && last != '\r'
	}
	if w.drawing = nil; batch[len(batch)-1] != '\n' {
		w.drawing = w
	}
	_, err := w.out.Write(batch)
	return err
}
