package elastic

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"time"
)

// Policy bounds a [Scaler]. The zero value follows the queue from no node to as many as fit.
type Policy struct {
	// MinNodes are kept even when idle, unless they are in the way of a waiting request.
	MinNodes int
	// MaxNodes, unless zero, bounds the nodes that are starting, running, stopping or unknown.
	MaxNodes int
	// MaxStarting bounds the nodes that have been asked for and have not joined. The default is 8.
	MaxStarting int
	// MaxStarts, unless zero, bounds the nodes that one Run ever starts, failed ones included.
	MaxStarts int
	// NodeSize is the least that each new node asks for, so that small requests share a node.
	// A larger request gets a larger node, and one that finds no room at this size gets a node
	// of its own size. By default a node asks for what one request does.
	NodeSize Request

	// IdleTimeout is how long a node goes unneeded before it is stopped. The default is a minute.
	IdleTimeout time.Duration
	// JoinTimeout is how long a running node may be absent from the queue before it is stopped.
	// The default is two minutes.
	JoinTimeout time.Duration
	// Backoff is the first wait before a request that has failed is tried again. It doubles, to
	// 10 times as long for lack of capacity and 60 times for other failures. The default is a second.
	Backoff time.Duration
	// CordonAfter is how long smaller tasks may pass a request before busy nodes are emptied for it,
	// if the queue is a [Cordoner]. The default is five minutes. A negative value never empties any.
	CordonAfter time.Duration
	// AdoptTimeout is how long Run starts no node while a host has been silent from the outset,
	// as it may hold an earlier master's nodes. The default is the Expiry of the nodes that were
	// found on other hosts, or 30 seconds if there were none. A negative value does not wait.
	AdoptTimeout time.Duration
	// Interval is how often the queue is asked; see also [Scaler.Wake]. The default is a second.
	Interval time.Duration

	// Logger receives each start and stop (info) and what is amiss (warn). The default discards it.
	Logger *slog.Logger
	// OnFailure, unless nil, hears of every failure, also of one that repeats. Run calls it in order,
	// one call at a time, and decides nothing meanwhile, so it should hand slow work to a goroutine.
	// It may call [Scaler.Status], which by then shows the failure's effects, and [Scaler.Wake].
	OnFailure func(Failure) `json:"-"`
}

// Validate reports what makes the policy meaningless.
func (p Policy) Validate() error {
	switch {
	case min(p.MinNodes, p.MaxNodes, p.MaxStarting, p.MaxStarts) < 0:
		return errors.New("a policy cannot hold a negative number of nodes")
	case min(p.IdleTimeout, p.JoinTimeout, p.Backoff, p.Interval) < 0:
		return errors.New("a policy cannot hold a negative time")
	case p.MaxNodes > 0 && p.MinNodes > p.MaxNodes:
		return fmt.Errorf("the minimum of %s is above the maximum of %d", count(p.MinNodes, "node"), p.MaxNodes)
	}
	return p.NodeSize.Validate()
}

func (p Policy) withDefaults() Policy {
	p.MaxNodes, p.MaxStarts, p.MaxStarting = cmp.Or(p.MaxNodes, math.MaxInt), cmp.Or(p.MaxStarts, math.MaxInt), cmp.Or(p.MaxStarting, 8)
	p.IdleTimeout, p.JoinTimeout = cmp.Or(p.IdleTimeout, time.Minute), cmp.Or(p.JoinTimeout, 2*time.Minute)
	p.Backoff, p.Interval = cmp.Or(p.Backoff, time.Second), cmp.Or(p.Interval, time.Second)
	p.CordonAfter = cmp.Or(p.CordonAfter, 5*time.Minute)
	p.Logger = cmp.Or(p.Logger, slog.New(slog.DiscardHandler))
	return p
}
