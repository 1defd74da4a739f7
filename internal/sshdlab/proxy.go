package sshdlab

import (
	"net"
	"sync"
	"time"

	"github.com/stretchr/testify/require"
)

// Direction is one way through a proxy.
type Direction int

// The directions.
const (
	ToServer Direction = iota
	ToClient
)

// Proxy relays connections to a server, and breaks them on request.
// It is safe for concurrent use.
type Proxy struct {
	Host string
	Port int

	backend string
	wg      sync.WaitGroup

	mu       sync.Mutex
	links    map[*link]struct{}
	accepted int
	silent   bool
	closed   bool
	latency  [2]time.Duration
	passed   [2]int64
	// cutAt says how much of a chunk may pass, and whether its connection is then cut.
	cutAt func(d Direction, chunk []byte) (pass int, cut bool)
}

// Proxy starts a proxy in front of a server. known_hosts trusts it as far as it does the server.
func (l *Lab) Proxy(s *Server) *Proxy {
	l.tb.Helper()
	p := l.listen(&Proxy{backend: s.Addr()})
	if !s.options.Untrusted {
		l.trust(p.Host, p.Port, s.HostKeys)
	}
	return p
}

// Silent starts a listener that accepts connections and says nothing.
func (l *Lab) Silent() *Proxy {
	l.tb.Helper()
	return l.listen(&Proxy{silent: true})
}

func (l *Lab) listen(p *Proxy) *Proxy {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	require.NoError(l.tb, err)
	p.Host, p.Port = "127.0.0.1", listener.Addr().(*net.TCPAddr).Port
	p.links = map[*link]struct{}{}
	p.wg.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			p.wg.Go(func() { p.serve(client) })
		}
	})
	l.tb.Cleanup(func() {
		_ = listener.Close()
		p.locked(func() { p.closed = true })
		p.Cut()
		p.wg.Wait()
	})
	return p
}

// Accepted is the number of connections so far.
func (p *Proxy) Accepted() (n int) {
	p.locked(func() { n = p.accepted })
	return n
}

// Passed is the number of bytes relayed in one direction so far.
func (p *Proxy) Passed(d Direction) (n int64) {
	p.locked(func() { n = p.passed[d] })
	return n
}

// Cut drops every connection now. New ones are served.
func (p *Proxy) Cut() {
	p.locked(func() {
		for l := range p.links {
			l.close()
		}
	})
}

// CutAfter lets n more bytes pass in one direction, and drops the connection that carries the
// next. So CutAfter(ToClient, 0) lets a request through and loses its reply. It acts once.
func (p *Proxy) CutAfter(d Direction, n int) {
	p.locked(func() {
		p.cutAt = func(way Direction, chunk []byte) (int, bool) {
			if way != d {
				return len(chunk), false
			}
			pass := min(n, len(chunk))
			n -= pass
			return pass, pass < len(chunk)
		}
	})
}

// CutWhen drops a connection, in place of relaying a chunk, the first time that when says so.
// Calls of when do not overlap, and it must not call the proxy.
func (p *Proxy) CutWhen(when func(d Direction, chunk []byte) bool) {
	p.locked(func() {
		p.cutAt = func(d Direction, chunk []byte) (int, bool) {
			if when(d, chunk) {
				return 0, true
			}
			return len(chunk), false
		}
	})
}

// Silence makes every connection, new ones too, carry nothing: no data, and no word that it has closed.
func (p *Proxy) Silence() {
	p.locked(func() {
		p.silent = true
		for l := range p.links {
			l.silent = true
		}
	})
}

// Resume serves new connections again. Those that went silent stay so until they are cut.
func (p *Proxy) Resume() { p.locked(func() { p.silent = false }) }

// Delay holds back what goes in one direction, without limiting throughput.
func (p *Proxy) Delay(d Direction, latency time.Duration) {
	p.locked(func() { p.latency[d] = latency })
}

func (p *Proxy) locked(f func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	f()
}
