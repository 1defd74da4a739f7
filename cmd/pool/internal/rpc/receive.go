package rpc

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"sync"
)

// maxBatch bounds the messages of a batch, each of which takes a goroutine.
const maxBatch = 10_000

// answer does what a message asks for, and returns the response, or nil if none is due.
type answer func() *message

// receive never waits for the peer. It notes a request before it returns, so that the next line can cancel that.
func (c *Conn) receive(ctx context.Context, line []byte, whole bool, handle Handler) {
	var batch []json.RawMessage
	var single answer
	switch {
	case !whole:
		single = c.reject(line, Errorf(CodeInvalid, "the message is longer than the limit of %d MiB", MaxMessage>>20))
	case len(line) == 0:
		return
	case line[0] != '[' || json.Unmarshal(line, &batch) != nil:
		single = c.accept(ctx, line, handle)
	case len(batch) == 0 || len(batch) > maxBatch:
		single = c.reject(line, Errorf(CodeInvalid, "a batch holds from 1 to %d messages", maxBatch))
	default:
		c.receiveBatch(ctx, batch, handle)
		return
	}
	c.handlers.Go(func() {
		if response := single(); response != nil {
			_ = c.out.send(ctx, response) // Serve reports an output that has failed.
		}
	})
}

func (c *Conn) receiveBatch(ctx context.Context, batch []json.RawMessage, handle Handler) {
	responses := make([]*message, len(batch))
	var answering sync.WaitGroup
	for i, text := range batch {
		each := c.accept(ctx, text, handle)
		answering.Go(func() { responses[i] = each() })
	}
	c.handlers.Go(func() {
		answering.Wait()
		responses = slices.DeleteFunc(responses, func(m *message) bool { return m == nil })
		if len(responses) > 0 {
			_ = c.out.send(ctx, responses)
		}
	})
}

func silence() *message { return nil }

// reject fails whichever call the message belongs to: the peer's, or one that this end made.
func (c *Conn) reject(text []byte, cause *Error) answer {
	id, isResponse := salvage(text)
	if isResponse {
		c.deliver(*failure(id, cause))
		// Under its own id the error would pass for the response to one of the peer's requests.
		id = unknownID
	}
	return func() *message { return failure(id, cause) }
}

func (c *Conn) accept(ctx context.Context, text []byte, handle Handler) answer {
	m, malformed := decode(text)
	call := Call{ID: m.ID, Method: m.Method, Params: m.Params}
	switch {
	case malformed != nil:
		return c.reject(text, malformed)
	case m.isResponse():
		// One that nothing waits for has come after its request was given up.
		c.deliver(m)
		return silence
	case m.ID == "":
		return func() *message {
			_, _ = handle(ctx, call)
			return nil
		}
	}
	running, finish := c.begin(ctx, m.ID)
	if running == nil {
		return func() *message {
			return failure(unknownID, Errorf(CodeInvalid, "the id %s is in use by a call that is running", m.ID))
		}
	}
	return func() *message {
		defer finish()
		result, err := handle(running, call)
		return responseTo(m.ID, result, err)
	}
}

// begin returns nil if the id is taken.
func (c *Conn) begin(ctx context.Context, id ID) (_ context.Context, finish func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.running[id] != nil {
		return nil, nil
	}
	ctx, cancel := context.WithCancel(ctx)
	c.running[id] = cancel
	return ctx, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.running, id)
		cancel()
	}
}

func responseTo(id ID, result any, err error) *message {
	var encoded []byte
	if err == nil {
		encoded, err = json.Marshal(result)
	}
	if known, ok := errors.AsType[*Error](err); ok {
		return failure(id, known)
	}
	if err != nil {
		return failure(id, Errorf(CodeInternal, "%v", err))
	}
	return &message{Version: version, ID: id, Result: encoded}
}
