package transport

import (
	"net"
	"syscall"
)

// quickAckConn acknowledges what it reads without delay. After a login sshd sends two small
// packets with Nagle's algorithm on, so the second would wait 40 ms for the ACK of the first.
type quickAckConn struct {
	net.Conn
	raw syscall.RawConn
}

func ackAtOnce(conn net.Conn) net.Conn {
	if tcp, ok := conn.(*net.TCPConn); ok {
		if raw, err := tcp.SyscallConn(); err == nil {
			return quickAckConn{conn, raw}
		}
	}
	return conn
}

// Read sets the option each time, because the kernel clears it.
func (c quickAckConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	_ = c.raw.Control(func(fd uintptr) {
		_ = syscall.SetsockoptInt(int(fd), syscall.IPPROTO_TCP, syscall.TCP_QUICKACK, 1)
	})
	return n, err
}
