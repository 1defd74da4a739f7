package elastic

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"
)

// tick orders what the Scaler learns. Lists, events and the results of calls overtake each
// other, and a clock may not move between two of them.
type tick int

const (
	// youth is how long a node that has had no work must live for its end not to count as a failed start.
	youth = 10 * time.Second
	// assumedExpiry stands in while no node has shown its own.
	assumedExpiry = 5 * time.Minute
)

// roster is the Scaler's picture of its nodes. Only the goroutine of Run uses it.
type roster struct {
	policy Policy
	clock  tick

	nodes map[NodeID]*entry
	// creates are the members that have no ID.
	creates []*entry
	// ended keeps late news from bringing a node back.
	ended    map[NodeID]ending
	setbacks map[shape]setback
	// lastStep, clearings, futility and starvation are as in a situation.
	lastStep   tick
	clearings  []*clearing
	futility   futility
	starvation starvation
	// worked is set once any node has been seen running.
	worked bool
	// failures have yet to be given to Policy.OnFailure.
	failures []Failure
	// unlisted holds the latest result of hidden.
	unlisted []member

	// silent holds the hosts that the latest list lacked.
	silent           []string
	starts, rangeCPU int
	expiry           time.Duration
}

// entry is a member with what only the bookkeeping needs.
type entry struct {
	member
	// heard is the latest news of it.
	heard tick
	// cleared holds the clearings that had settled when a Create began.
	cleared []*clearing
	// failing is set if the latest call about the node failed.
	failing *Failure
}

type ending struct {
	// known is when the node was first heard of, and heard when its end was.
	known, heard tick
	at           time.Time
	// err says how it ended.
	err error
}

func newRoster(policy Policy) *roster {
	return &roster{
		policy:   policy,
		nodes:    map[NodeID]*entry{},
		ended:    map[NodeID]ending{},
		setbacks: map[shape]setback{},
	}
}

func (r *roster) tick() tick {
	r.clock++
	return r.clock
}

// listed takes in a list that was asked for at began. Whatever was heard since is newer.
func (r *roster) listed(nodes []Node, silent []string, began tick) {
	if slices.ContainsFunc(r.silent, func(host string) bool { return !slices.Contains(silent, host) }) {
		r.hostReturned()
	}
	r.silent = silent
	shown := map[NodeID]bool{}
	for _, node := range nodes {
		shown[node.ID] = true
		if e := r.nodes[node.ID]; (e == nil || e.heard < began) && r.ended[node.ID].heard < began {
			r.saw(node)
		}
	}
	for _, id := range slices.Sorted(maps.Keys(r.nodes)) {
		switch e := r.nodes[id]; {
		case shown[id] || e.heard > began:
		case slices.Contains(silent, e.Host):
			lost := e.Node
			lost.State = Unknown
			r.saw(lost)
		default:
			r.gone(e.Node)
		}
	}
	if len(silent) == 0 {
		r.creates = slices.DeleteFunc(r.creates, func(c *entry) bool { return c.State == Unknown && c.heard < began })
	}
}

// hostReturned forgets the refusals that the host's silence may have caused.
func (r *roster) hostReturned() {
	r.roomMayHaveFreed()
	// The length of the rest is kept, so that a host which comes and goes resets no back-off.
	r.futility.until = time.Now()
}

func (r *roster) happened(event Event) {
	if _, ended := r.ended[event.Node.ID]; ended {
		return
	}
	e := r.nodes[event.Node.ID]
	if e != nil && !event.Node.Started.IsZero() && event.Node.Started.Before(e.Started) {
		// It is late news of an earlier node that had the same id.
		return
	}
	if event.Kind == NodeExited {
		r.gone(event.Node)
	} else if e == nil || event.Kind != NodeStarted {
		r.saw(event.Node)
	}
}

func (r *roster) saw(node Node) *entry {
	e, now := r.nodes[node.ID], time.Now()
	if e == nil {
		e = &entry{member: member{seq: r.tick()}}
		r.nodes[node.ID] = e
		delete(r.ended, node.ID)
	}
	if node.State != e.State {
		e.absentSince, e.idleSince, e.lostAt = now, now, now
		if node.State == Unknown {
			r.policy.Logger.Warn("lost contact with node", "node", node.ID, "expiry", node.Expiry)
			r.noteFailure(Failure{Kind: FailedHost, Node: node.ID, Err: fmt.Errorf("the host of node %s does not answer", node.ID)})
		}
	}
	r.worked = r.worked || node.State == Running
	e.Node, e.heard, r.expiry = node, r.tick(), max(r.expiry, node.Expiry)
	return e
}

// gone records the end of a node, whoever caused it.
func (r *roster) gone(node Node) {
	e := r.nodes[node.ID]
	delete(r.nodes, node.ID)
	end := ending{heard: r.tick(), at: time.Now(), err: endError(node)}
	end.known = cmp.Or(r.ended[node.ID].known, end.heard)
	if e != nil {
		end.known = e.seq
	}
	r.ended[node.ID] = end
	if e == nil || (e.order == nil && r.mayBeCreating(e)) {
		return
	}
	// What it held may be just what a request lacked.
	r.roomMayHaveFreed()
	if e.going() {
		return
	}
	r.policy.Logger.Warn("a node has ended", describeEnd(node)...)
	if e.order != nil && e.busyAt.IsZero() && time.Since(e.createdAt) < youth {
		r.blame(e, Failure{Kind: FailedEarly, Node: node.ID, Err: endError(node)})
	} else if e.State != Starting {
		// A node that never became ready is that of a Create, whose own error tells of it.
		r.noteFailure(Failure{Kind: FailedNode, Node: node.ID, Err: endError(node)})
	}
}

func describeEnd(node Node) []any {
	attrs := []any{"node", node.ID}
	if node.Cause != "" {
		attrs = append(attrs, "cause", node.Cause)
	}
	if node.ExitCode != nil {
		attrs = append(attrs, "code", *node.ExitCode)
	}
	return attrs
}

// launched records the beginning of a Create.
func (r *roster) launched(o order) *entry {
	c := &entry{member: member{Node: Node{State: Starting, Resources: o.expected}, seq: r.tick(), order: &o}}
	c.cleared, c.createdAt = r.settledClearings(), time.Now()
	r.creates, r.starts = append(r.creates, c), r.starts+1
	return c
}

func (r *roster) created(c *entry, node Node) {
	if earlier := r.nodes[node.ID]; earlier != nil && earlier.seq < c.seq {
		// The id has recurred, and nothing that is known of its last owner holds for this node.
		r.gone(earlier.Node)
	}
	r.forget(c)
	r.startedFor(c, node.Host)
	if ask := c.order.ask; ask.MaxCPU > ask.CPU {
		r.rangeCPU = node.Resources.CPU
	}
	key := shapeOf(c.order.reason)
	if s, ok := r.setbacks[key]; ok && s.at < c.seq {
		s.probing = false
		if s.full {
			delete(r.setbacks, key)
		} else {
			r.setbacks[key] = s
		}
	}
	if r.ended[node.ID].known > c.seq {
		r.policy.Logger.Warn("a node ended as soon as it was ready", "node", node.ID)
		r.blame(c, Failure{Kind: FailedEarly, Node: node.ID, Err: r.ended[node.ID].err})
		return
	}
	e := r.nodes[node.ID]
	if e == nil || e.State == Starting || e.State == Queued {
		e = r.saw(node)
	}
	e.seq, e.order, e.createdAt = c.seq, c.order, time.Now()
}

// failed records a Create's error, and reports whether that is news.
func (r *roster) failed(c *entry, err error) bool {
	if errors.Is(err, ErrOutcomeUnknown) {
		c.State, c.lostAt, c.Expiry, c.heard = Unknown, time.Now(), cmp.Or(r.expiry, assumedExpiry), r.tick()
	} else {
		r.forget(c)
	}
	if errors.Is(err, ErrNoCapacity) || errors.Is(err, ErrUnsatisfiable) || errors.Is(err, ErrUnusable) {
		r.starts--
	}
	if !errors.Is(err, ErrNoCapacity) {
		r.noteFailure(Failure{Kind: FailedStart, Request: new(c.order.reason), Err: err})
	}
	r.failedFor(c, err)
	before := r.setbacks[shapeOf(c.order.reason)]
	after := r.setBack(c, err)
	return after.at != before.at && (!before.full || !after.full)
}

// shrunk records that a Create now asks for less, so that the requests which no longer fit on
// its node get their own.
func (r *roster) shrunk(c *entry, ask Request, refusal error) {
	o := *c.order
	o.ask, o.expected = ask, expectedOf(ask, r.rangeCPU)
	o.stopgap = errors.Is(refusal, ErrNoCapacity)
	c.order, c.Resources = &o, o.expected
}

func (r *roster) forget(c *entry) {
	r.creates = slices.DeleteFunc(r.creates, func(other *entry) bool { return other == c })
}

func (r *roster) setBack(e *entry, err error) setback {
	key := shapeOf(e.order.reason)
	r.setbacks[key] = r.setbacks[key].after(e.order.reason, err, e.seq, r.tick(), time.Now(), r.policy.Backoff)
	return r.setbacks[key]
}

// blame notes a node's failure, and counts it against the request that the node was started for.
func (r *roster) blame(e *entry, failure Failure) {
	if e.order != nil {
		failure.Request = new(e.order.reason)
		r.setBack(e, failure.Err)
	}
	r.noteFailure(failure)
}

func (r *roster) noteFailure(failure Failure) Failure {
	failure.At = time.Now()
	r.failures = append(r.failures, failure)
	return failure
}

func (r *roster) takeFailures() []Failure {
	failures := r.failures
	r.failures = nil
	return failures
}

// mayBeCreating reports whether a node that nobody has claimed may be that of a Create under
// way. The Create then stands for it, so that it is not counted twice.
func (r *roster) mayBeCreating(e *entry) bool {
	return slices.ContainsFunc(r.creates, func(c *entry) bool { return c.State == Starting && c.seq < e.seq })
}
