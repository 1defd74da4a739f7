package sshdlab

import (
	"net/netip"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

// reservePort holds a free port until the test ends, with a socket that is bound but does not
// listen. Linux lets a server that sets SO_REUSEADDR listen there, and gives the port to nobody else.
func reservePort(tb testing.TB, host string) int {
	tb.Helper()
	addr, err := netip.ParseAddr(host)
	require.NoError(tb, err)
	var (
		family                  = syscall.AF_INET
		local  syscall.Sockaddr = &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}} // for a host in another namespace
	)
	switch {
	case addr.IsLoopback() && addr.Is4():
		local = &syscall.SockaddrInet4{Addr: addr.As4()}
	case addr.IsLoopback():
		family, local = syscall.AF_INET6, &syscall.SockaddrInet6{Addr: addr.As16()}
	}

	syscall.ForkLock.RLock()
	fd, err := syscall.Socket(family, syscall.SOCK_STREAM, 0)
	if err == nil {
		syscall.CloseOnExec(fd)
		tb.Cleanup(func() { _ = syscall.Close(fd) })
	}
	syscall.ForkLock.RUnlock()
	if err == nil {
		err = syscall.Bind(fd, local)
	}
	if err != nil && family == syscall.AF_INET6 {
		NotTried(tb, "IPv6 (no ::1 here)")
	}
	require.NoError(tb, err)
	require.NoError(tb, syscall.SetsockoptInt(fd, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1))

	bound, err := syscall.Getsockname(fd)
	require.NoError(tb, err)
	if v6, ok := bound.(*syscall.SockaddrInet6); ok {
		return v6.Port
	}
	return bound.(*syscall.SockaddrInet4).Port
}
