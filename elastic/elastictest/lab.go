package elastictest

import (
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/pool/pool/elastic"
)

// Expiry is that of every node in a [Lab]: a node ends when its host has been down for this long.
const Expiry = 5 * time.Minute

// Lab is imaginary hosts with the nodes of one worker. It is safe for concurrent use.
// A method that is given the name of no host panics.
type Lab struct {
	mu    sync.Mutex
	hosts []*machine
	// live is in the order of starting.
	live    []*record
	records map[elastic.NodeID]*record

	startDelay time.Duration
	startErr   error
	// holders have started or adopted nodes since the last adoption.
	holders map[*Factory]bool
	watches map[*watch]bool
}

type record struct {
	node elastic.Node
	host *machine
	// ended is closed when the node ends.
	ended chan struct{}
}

// NewLab returns a lab of empty hosts. A node goes to the first that has room.
func NewLab(hosts ...Host) *Lab {
	l := &Lab{records: map[elastic.NodeID]*record{}, holders: map[*Factory]bool{}, watches: map[*watch]bool{}}
	for _, host := range hosts {
		l.hosts = append(l.hosts, &machine{Host: host})
	}
	return l
}

// SetStartDelay makes each later node take that long to become ready.
func (l *Lab) SetStartDelay(delay time.Duration) {
	defer l.lock()()
	l.startDelay = delay
}

// FailStarts makes each later start fail with err after its delay, until it is called with nil.
func (l *Lab) FailStarts(err error) {
	defer l.lock()()
	l.startErr = err
}

// Kill ends a node as if its worker had crashed. It does nothing to one that is not live.
func (l *Lab) Kill(id elastic.NodeID) {
	defer l.lock()()
	if r := l.records[id]; r != nil {
		l.end(r, "exit")
	}
}

// Down cuts a host off from every master. Its nodes run on for [Expiry].
func (l *Lab) Down(host string) {
	defer l.lock()()
	if m := l.machine(host); !m.down {
		m.down, m.downSince = true, time.Now()
	}
}

// Up makes a host that is down answer again.
func (l *Lab) Up(host string) {
	defer l.lock()()
	l.machine(host).down = false
}

// Drain keeps new nodes off a host, and marks its nodes as Draining.
func (l *Lab) Drain(host string) {
	defer l.lock()()
	m := l.machine(host)
	m.draining = true
	for _, r := range l.on(m) {
		r.node.Draining = true
	}
}

// Upgrade marks the nodes that are live now as Outdated.
func (l *Lab) Upgrade() {
	defer l.lock()()
	for _, r := range l.live {
		r.node.Outdated = true
	}
}

// Nodes lists what truly runs, on hosts that are down too, oldest first.
func (l *Lab) Nodes() []elastic.Node {
	defer l.lock()()
	nodes := make([]elastic.Node, len(l.live))
	for i, r := range l.live {
		nodes[i] = r.snapshot()
	}
	return nodes
}

// lock brackets every access. Leases end on the way in, which saves a timer, as nobody can see
// a host that is down; watchers learn of changes on the way out.
func (l *Lab) lock() (unlock func()) {
	l.mu.Lock()
	for _, r := range slices.Clone(l.live) {
		if r.host.down && time.Since(r.host.downSince) >= Expiry {
			l.end(r, "lease")
		}
	}
	return func() {
		for w := range l.watches {
			w.update()
		}
		l.mu.Unlock()
	}
}

func (l *Lab) machine(name string) *machine {
	at := slices.IndexFunc(l.hosts, func(m *machine) bool { return m.Name == name })
	if at < 0 {
		panic(fmt.Sprintf("elastictest: the lab has no host %q", name))
	}
	return l.hosts[at]
}

func (l *Lab) on(m *machine) []*record {
	return slices.DeleteFunc(slices.Clone(l.live), func(r *record) bool { return r.host != m })
}

func (l *Lab) admit(req elastic.Request) (*record, error) {
	for _, m := range l.hosts {
		granted, fits := m.grant(req, l.on(m))
		if !fits || m.down || m.draining {
			continue
		}
		pid := len(l.records) + 1
		r := &record{host: m, ended: make(chan struct{}), node: elastic.Node{
			ID: elastic.NodeID(fmt.Sprintf("%s:%d", m.Name, pid)), Host: m.Name, PID: pid, State: elastic.Starting,
			Resources: granted, Started: time.Now(), Labels: m.Labels, Expiry: Expiry,
			Request: elastic.NodeRequest{
				CPU:       req.CPU,
				MaxCPU:    req.MaxCPU,
				Memory:    req.Memory,
				Scratch:   req.Scratch,
				GPU:       req.GPU,
				GPUMemory: req.GPUMemory,
				GPUShare:  req.GPUShare,
				Exclusive: req.Exclusive,
			},
		}}
		l.records[r.node.ID], l.live = r, append(l.live, r)
		return r, nil
	}
	return nil, l.refuse(req)
}

func (l *Lab) end(r *record, cause string) {
	if r.node.State == elastic.Exited {
		return
	}
	r.node.State, r.node.Cause, r.node.Ended = elastic.Exited, cause, new(time.Now())
	l.live = slices.DeleteFunc(l.live, func(other *record) bool { return other == r })
	close(r.ended)
}

// snapshot shares nothing that the caller could change.
func (r *record) snapshot() elastic.Node {
	node := r.node
	node.Labels, node.Resources.GPUs = maps.Clone(node.Labels), slices.Clone(node.Resources.GPUs)
	return node
}
