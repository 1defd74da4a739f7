package rpc

import (
	"bytes"
	"context"
	"errors"
	"io"

	"github.com/pool/pool/cmd/pool/internal/render"
)

// backlog is how many messages may wait for a peer that does not read.
const backlog = 256

var errGone = errors.New("the other end has gone")

// output writes whole lines in the order in which they were sent.
type output struct {
	// queue has the lines, and a nil to end them.
	queue chan []byte
	// ended is closed once nothing more will be written; err then says why.
	ended chan struct{}
	err   error
}

func newOutput(w io.Writer) *output {
	o := &output{queue: make(chan []byte, backlog), ended: make(chan struct{})}
	go func() {
		defer close(o.ended)
		for o.err == nil {
			line := <-o.queue
			if line == nil {
				return
			}
			_, o.err = w.Write(line)
		}
	}()
	return o
}

func encode(v any) ([]byte, error) {
	var line bytes.Buffer
	err := render.JSON(&line, v, false)
	return line.Bytes(), err
}

// send waits for room in the backlog, if there is none.
func (o *output) send(ctx context.Context, v any) error {
	line, err := encode(v)
	if err != nil {
		return err
	}
	return o.enqueue(ctx, line)
}

func (o *output) enqueue(ctx context.Context, line []byte) error {
	select {
	case o.queue <- line:
		return nil
	default:
	}
	select {
	case o.queue <- line:
		return nil
	case <-o.ended:
		return errGone
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// flush ends the output once all that was sent has been written.
func (o *output) flush(ctx context.Context) error {
	_ = o.enqueue(ctx, nil) // Its failures show below.
	select {
	case <-o.ended:
		return o.err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
