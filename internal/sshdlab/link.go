package sshdlab

import (
	"bytes"
	"net"
	"sync"
	"time"
)

// link is one connection through a proxy.
type link struct {
	client, server net.Conn // server is nil if the link was silent from the start
	silent         bool     // guarded by the proxy's mutex
	closed         chan struct{}
	closing        sync.Once
}

// chunk is data on its way. The last one ends the link.
type chunk struct {
	data []byte
	due  time.Time
	last bool
}

// chunksInFlight is more than an SSH window's worth, so that latency never throttles.
const chunksInFlight = 4096

func (l *link) close() {
	l.closing.Do(func() { close(l.closed) })
	_ = l.client.Close()
	if l.server != nil {
		_ = l.server.Close()
	}
}

func (p *Proxy) serve(client net.Conn) {
	l := &link{client: client, closed: make(chan struct{})}
	p.locked(func() { p.accepted++; l.silent = p.silent })
	if !l.silent {
		server, err := net.Dial("tcp", p.backend)
		if err != nil {
			l.close()
			return
		}
		l.server = server
	}
	p.locked(func() {
		p.links[l] = struct{}{}
		l.silent = l.silent || p.silent
		if p.closed {
			l.close()
		}
	})
	if l.server == nil {
		return
	}

	var wg sync.WaitGroup
	relay := func(d Direction, from, to net.Conn) {
		queue := make(chan chunk, chunksInFlight)
		wg.Go(func() { p.receive(l, d, from, queue) })
		wg.Go(func() { l.deliver(queue, to) })
	}
	relay(ToServer, l.client, l.server)
	relay(ToClient, l.server, l.client)
	wg.Wait()
	l.close()
	p.locked(func() { delete(p.links, l) })
}

func (p *Proxy) receive(l *link, d Direction, from net.Conn, queue chan<- chunk) {
	defer close(queue)
	buf := make([]byte, 64<<10)
	for {
		n, err := from.Read(buf)
		c := chunk{last: err != nil}
		var silent bool
		p.locked(func() {
			if silent = l.silent; silent {
				return
			}
			if p.cutAt != nil && n > 0 {
				if n, c.last = p.cutAt(d, buf[:n]); c.last {
					p.cutAt = nil
				}
			}
			p.passed[d] += int64(n)
			c.due = time.Now().Add(p.latency[d])
		})
		if !silent {
			c.data = bytes.Clone(buf[:n])
			queue <- c
		}
		if c.last {
			return
		}
	}
}

func (l *link) deliver(queue <-chan chunk, to net.Conn) {
	for c := range queue {
		if wait := time.Until(c.due); wait > 0 {
			select {
			case <-time.After(wait):
			case <-l.closed:
			}
		}
		select {
		case <-l.closed:
			// The sockets may not be closed yet, and what was held back must not slip through.
		default:
			if _, err := to.Write(c.data); err != nil || c.last {
				l.close()
			}
		}
	}
}
