//go:build linux

package system

import (
	"context"
	"net"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/pool/pool/sshpool/internal/agent/proc"
	"github.com/pool/pool/sshpool/internal/agent/wait"
)

// Network is the host's own sockets.
type Network interface {
	Listen(network, address string) (net.Listener, error)
	Dial(network, address string) (net.Conn, error)
	// Peer is the process at the other end of a Unix socket. Both numbers are -1 if that is not known.
	Peer(conn net.Conn) (pid, uid int)
	// Listeners lists the addresses of the Unix sockets that listen, of all accounts.
	Listeners() []string
}

type network struct{}

func (network) Listen(network, address string) (net.Listener, error) {
	return net.Listen(network, address)
}

func (network) Dial(network, address string) (net.Conn, error) { return net.Dial(network, address) }

func (network) Peer(conn net.Conn) (pid, uid int) {
	socket, ok := conn.(*net.UnixConn)
	if !ok {
		return -1, -1
	}
	var peer *unix.Ucred
	err := proc.WithDescriptor(socket, func(fd int) (err error) {
		peer, err = unix.GetsockoptUcred(fd, unix.SOL_SOCKET, unix.SO_PEERCRED)
		return err
	})
	if err != nil {
		return -1, -1
	}
	return int(peer.Pid), int(peer.Uid)
}

func (network) Listeners() (addresses []string) {
	const listens = "00010000"
	table, _ := os.ReadFile("/proc/net/unix")
	for line := range strings.Lines(string(table)) {
		// Num RefCount Protocol Flags Type St Inode Path
		if fields := strings.Fields(line); len(fields) == 8 && fields[3] == listens {
			addresses = append(addresses, fields[7])
		}
	}
	return addresses
}

// AcceptAll passes on a listener's connections until the context ends, and then closes it.
// It outlasts a shortage of descriptors.
func AcceptAll(ctx context.Context, listener net.Listener, take func(net.Conn)) {
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	for {
		conn, err := listener.Accept()
		if err == nil {
			take(conn)
		} else if !wait.Pause(ctx, 100*time.Millisecond) {
			return
		}
	}
}
