// Package api serves the library to other languages as JSON-RPC; docs/api.md is its reference.
package api

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/pool/pool/cmd/pool/internal/rpc"
	"github.com/pool/pool/sshpool"
)

const (
	// timeToFinish is what the calls have left once the input has ended. It covers the agent's first build.
	timeToFinish = time.Minute
	// timeToFlush bounds the wait for a client that no longer reads.
	timeToFlush = 5 * time.Second
	// mostReading bounds the logs that are read at once. Thousands would keep a host from answering any in time.
	mostReading = 32
)

// Options are what the command line gives to a Server.
type Options struct {
	Pool *sshpool.Pool
	// Config returns the config that the Pool has now.
	Config  func() sshpool.Config
	Version string
	// PinJobs keeps jobs on today's hosts. It is for a part of an inventory, as a later master has all of it.
	PinJobs bool
}

// Server is the session of one client.
type Server struct {
	Options
	conn    *rpc.Conn
	methods map[string]method
	log     *logFeed
	leased  leasedNodes
	scalers scalers
	reading *semaphore.Weighted
	// inputEnded is closed once the client can ask for nothing more.
	inputEnded chan struct{}
}

// New returns a Server that writes to out. Call one of [Server.Serve] and [Server.Refuse].
func New(out io.Writer, level slog.Level) *Server {
	conn := rpc.New(out)
	return &Server{
		conn: conn, methods: methods(), log: newLogFeed(conn, level),
		reading: semaphore.NewWeighted(mostReading), inputEnded: make(chan struct{}),
	}
}

// Logger passes records to the client, and never waits for it.
func (s *Server) Logger() *slog.Logger { return slog.New(logHandler{feed: s.log}) }

// Refuse tells the client why there will be no session.
func (s *Server) Refuse(ctx context.Context, cause error) error {
	return errors.Join(s.conn.Refuse(ctx, wireError(cause)), s.close(ctx))
}

// Serve answers calls until the input or the context ends, and then stops the nodes that have a lease.
func (s *Server) Serve(ctx context.Context, in io.Reader, options Options) error {
	s.Options = options
	afterwards := context.WithoutCancel(ctx)
	calls, cancelCalls := context.WithCancel(ctx)
	defer cancelCalls()
	err := s.conn.Serve(calls, ctx.Done(), in, s.handle)
	close(s.inputEnded)
	if err != nil {
		cancelCalls()
	}
	defer time.AfterFunc(timeToFinish, cancelCalls).Stop()
	err = errors.Join(err, s.leased.stop(afterwards, s.Pool))
	s.conn.Wait()
	// A start may have ended well just as it was cancelled.
	err = errors.Join(err, s.leased.stop(afterwards, s.Pool))
	return errors.Join(err, s.close(afterwards))
}

func (s *Server) close(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, timeToFlush)
	defer cancel()
	s.log.close(ctx)
	return s.conn.Close(ctx)
}

// method answers one kind of call.
type method func(*Server, context.Context, json.RawMessage) (any, error)

func methods() map[string]method {
	return map[string]method{
		"version":   withParams((*Server).version),
		"cancel":    withParams((*Server).cancel),
		"status":    withParams((*Server).status),
		"check":     withParams((*Server).check),
		"start":     withParams((*Server).start),
		"nodes":     withParams((*Server).nodes),
		"watch":     withParams((*Server).watch),
		"stop":      withParams((*Server).stop),
		"wait":      withParams((*Server).wait),
		"logs":      withParams((*Server).logs),
		"copy":      withParams((*Server).copy),
		"submit":    withParams((*Server).submit),
		"jobs":      withParams((*Server).jobs),
		"retry":     withParams((*Server).retry),
		"balance":   withParams((*Server).balance),
		"autoscale": withParams((*Server).autoscale),
		"wake":      withParams((*Server).wake),
		"scaler":    withParams((*Server).scaler),
	}
}

// withParams refuses a parameter that it does not know, as that is most likely misspelt.
func withParams[P any](do func(*Server, context.Context, P) (any, error)) method {
	return func(s *Server, ctx context.Context, text json.RawMessage) (any, error) {
		var params P
		if err := decodeStrictly(text, &params); err != nil {
			return nil, rpc.Errorf(rpc.CodeInvalidParams, "params: %v", err)
		}
		return do(s, ctx, params)
	}
}

func decodeStrictly(text json.RawMessage, into any) error {
	if text == nil {
		return nil
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(into)
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return typeError(mismatch)
	}
	return err
}

func (s *Server) handle(ctx context.Context, call rpc.Call) (any, error) {
	do, known := s.methods[call.Method]
	if !known {
		return nil, rpc.Errorf(rpc.CodeNoMethod, "pool %s has no method %.100q", s.Version, call.Method)
	}
	result, err := do(s, context.WithValue(ctx, callKey{}, call.ID), call.Params)
	if err != nil {
		return nil, wireError(err)
	}
	return result, nil
}

type callKey struct{}

// callOf is the id of the call that a context belongs to, if any.
func callOf(ctx context.Context) rpc.ID {
	id, _ := ctx.Value(callKey{}).(rpc.ID)
	return id
}

// whileAttended ends with the input too. It is for what could wait for ever, or is of no use without a client.
func (s *Server) whileAttended(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		select {
		case <-s.inputEnded:
			cancel()
		case <-ctx.Done():
		}
	}()
	return ctx, cancel
}

func (s *Server) version(context.Context, noParams) (any, error) {
	return map[string]string{"version": s.Version, "owner": s.Pool.Owner()}, nil
}

func (s *Server) cancel(_ context.Context, p callParams) (any, error) {
	return s.conn.Cancel(p.Call), nil
}

func (s *Server) status(ctx context.Context, _ noParams) (any, error) { return s.Pool.Status(ctx) }
