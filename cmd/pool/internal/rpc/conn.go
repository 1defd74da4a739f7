package rpc

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"io"
	"strconv"
	"sync"
)

// Call is a request or a notification from the peer.
type Call struct {
	ID     ID
	Method string
	Params json.RawMessage
}

// Handler answers a call. An error that is no [*Error] is an internal one.
type Handler func(ctx context.Context, call Call) (result any, err error)

// Conn is one end of a connection. It is safe for concurrent use.
type Conn struct {
	out *output
	// handlers are the goroutines that answer messages.
	handlers sync.WaitGroup
	// deaf is closed once nothing more will be read.
	deaf chan struct{}

	mu sync.Mutex
	// running ends each of the peer's requests that has no response yet.
	running map[ID]context.CancelFunc
	// asked takes the response to each of this end's requests.
	asked  map[ID]chan message
	lastID int
}

// New begins a connection that writes to w. [Conn.Close] ends it.
func New(w io.Writer) *Conn {
	return &Conn{out: newOutput(w), deaf: make(chan struct{}), running: map[ID]context.CancelFunc{}, asked: map[ID]chan message{}}
}

// Serve hands each call to a goroutine of its own, whose context comes from ctx. It returns at the
// end of the input, when the output fails, or when stop is closed, and the calls then run on.
// It does not wait for a Read that blocks.
func (c *Conn) Serve(ctx context.Context, stop <-chan struct{}, in io.Reader, handle Handler) error {
	defer close(c.deaf)
	type input struct {
		line  []byte
		whole bool
		err   error
	}
	inputs := make(chan input)
	go func() {
		var next input
		for lines := bufio.NewReader(in); next.err == nil; {
			next.line, next.whole, next.err = readLine(lines, MaxMessage)
			select {
			case inputs <- next:
			case <-c.deaf:
				return
			}
		}
	}()
	for {
		select {
		case <-stop:
			return nil
		case <-c.out.ended:
			return c.out.err
		case next := <-inputs:
			c.receive(ctx, next.line, next.whole, handle)
			if errors.Is(next.err, io.EOF) {
				return nil
			}
			if next.err != nil {
				return next.err
			}
		}
	}
}

// Wait returns once every call has been answered. Call it after Serve.
func (c *Conn) Wait() { c.handlers.Wait() }

// Close ends the output once all has been written, or the context has ended.
func (c *Conn) Close(ctx context.Context) error { return c.out.flush(ctx) }

// Cancel ends the context of one of the peer's requests, which is answered all the same. It reports whether that was running.
func (c *Conn) Cancel(id ID) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	cancel, running := c.running[id]
	if running {
		cancel()
	}
	return running
}

// Notify sends a notification. It waits only while the peer is far behind in reading.
func (c *Conn) Notify(ctx context.Context, method string, params any) error {
	return c.request(ctx, "", method, params)
}

// Refuse tells the peer that no call will be answered.
func (c *Conn) Refuse(ctx context.Context, cause *Error) error {
	return c.out.send(ctx, failure(unknownID, cause))
}

func (c *Conn) request(ctx context.Context, id ID, method string, params any) error {
	encoded, err := json.Marshal(params)
	if err != nil {
		return err
	}
	return c.out.send(ctx, message{Version: version, ID: id, Method: method, Params: encoded})
}

// Ask calls the peer. An error that it answers with is an [*Error].
func (c *Conn) Ask(ctx context.Context, method string, params any) (json.RawMessage, error) {
	response := make(chan message, 1)
	c.mu.Lock()
	c.lastID++
	id := ID(strconv.Quote("pool-" + strconv.Itoa(c.lastID)))
	c.asked[id] = response
	c.mu.Unlock()
	defer func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.asked, id)
	}()
	if err := c.request(ctx, id, method, params); err != nil {
		return nil, err
	}
	select {
	case m := <-response:
		if m.Error != nil {
			return nil, m.Error
		}
		return m.Result, nil
	case <-c.deaf:
		return nil, errGone
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// deliver hands a response to the request that waits for it.
func (c *Conn) deliver(response message) {
	c.mu.Lock()
	defer c.mu.Unlock()
	waiting, found := c.asked[response.ID]
	if found {
		delete(c.asked, response.ID)
		waiting <- response
	}
}
