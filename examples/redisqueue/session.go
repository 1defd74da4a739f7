package main

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"strings"

	"github.com/gomodule/redigo/redis"

	"github.com/pool/pool/elastic"
)

var errDropped = errors.New("this worker was silent for too long, and its task has been given back")

type result struct {
	Command string         `json:"command"`
	Node    elastic.NodeID `json:"node"`
	Output  string         `json:"output"`
	Error   string         `json:"error,omitempty"`
}

// session is a worker's side of the queue. Every call renews it.
type session struct {
	queue *queue
	node  elastic.NodeID
	token string
}

// join gives back the task of any earlier session of the node.
func (q *queue) join(ctx context.Context, node elastic.NodeID) (session, error) {
	s := session{queue: q, node: node, token: rand.Text()}
	_, err := s.run(ctx, joinScript)
	return s, err
}

func (s session) run(ctx context.Context, script string, more ...any) (any, error) {
	reply, err := s.queue.run(ctx, script, append([]any{s.node, s.token, s.queue.silence.Milliseconds()}, more...)...)
	if refusal, ok := errors.AsType[redis.Error](err); ok && strings.Contains(string(refusal), "DROPPED") {
		return nil, errDropped
	}
	return reply, err
}

func (s session) renew(ctx context.Context) error {
	_, err := s.run(ctx, renewScript)
	return err
}

// take returns the same command until that is finished.
func (s session) take(ctx context.Context) (command string, found bool, err error) {
	command, err = redis.String(s.run(ctx, takeScript))
	if errors.Is(err, redis.ErrNil) {
		return "", false, nil
	}
	return command, err == nil, err
}

func (s session) finish(ctx context.Context, r result) error {
	text, err := json.Marshal(r)
	if err != nil {
		return err
	}
	_, err = s.run(ctx, finishScript, text)
	return err
}

// leave gives the task back now, where a crash leaves that to the silence.
func (s session) leave(ctx context.Context) error {
	_, err := s.run(ctx, leaveScript)
	return err
}
