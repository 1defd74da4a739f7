//go:build linux

package tunnel

import (
	"errors"
	"net"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/pool/pool/sshpool/internal/agent/proc"
)

// shortestOutage is longer than an agent that works takes to ask for the next call.
const shortestOutage = 2 * time.Second

// outages notes when the tunnel last came back: when another agent took it over, or when an
// agent asked for a call after none had for too long.
type outages struct {
	mu sync.Mutex
	// agent is the pid of the last to ask, and servedAt is when it was last waiting for a call.
	agent    int
	servedAt time.Time
	endedAt  time.Time
}

// asked notes that an agent waits for a call, and returns when the last outage ended.
func (o *outages) asked(agent int) time.Time {
	o.mu.Lock()
	defer o.mu.Unlock()
	now := time.Now()
	if (o.agent != 0 && o.agent != agent) || now.Sub(o.servedAt) > shortestOutage {
		o.endedAt = now
	}
	o.agent = agent
	return o.endedAt
}

// served notes that the tunnel worked until now.
func (o *outages) served() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.servedAt = time.Now()
}

// givenUp reports whether a call was made before the time, and its client has closed it since.
// In any doubt it is false.
func givenUp(call net.Conn, madeBefore time.Time) bool {
	tcp, ok := call.(*net.TCPConn)
	if !ok || madeBefore.IsZero() {
		return false
	}
	var info *unix.TCPInfo
	err := proc.WithDescriptor(tcp, func(fd int) (err error) {
		info, err = unix.GetsockoptTCPInfo(fd, unix.IPPROTO_TCP, unix.TCP_INFO)
		return err
	})
	if err != nil {
		return false
	}
	// Nothing has been sent to the client yet, so this counts from when it connected.
	madeAt := time.Now().Add(-time.Duration(info.Last_data_sent) * time.Millisecond)
	if madeAt.After(madeBefore) {
		return false
	}
	return info.State == unix.BPF_TCP_CLOSE || clientHasClosed(tcp)
}

// clientHasClosed tells a client that has gone from one that has only finished writing and waits
// for its reply. Both look the same on the connection, but the client's socket is on this machine,
// and only in the second case does a process still have it.
func clientHasClosed(conn *net.TCPConn) bool {
	own, ownOK := conn.LocalAddr().(*net.TCPAddr)
	client, clientOK := conn.RemoteAddr().(*net.TCPAddr)
	if !ownOK || !clientOK {
		return false
	}
	// A kernel that cannot look sockets up says of each that it does not exist.
	if inode, err := socketInode(own.AddrPort(), client.AddrPort()); err != nil || inode == 0 {
		return false
	}
	inode, err := socketInode(client.AddrPort(), own.AddrPort())
	return errors.Is(err, unix.ENOENT) || (err == nil && inode == 0)
}
