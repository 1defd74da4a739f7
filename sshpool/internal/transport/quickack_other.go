//go:build !linux

package transport

import "net"

// ackAtOnce has nothing to set: TCP_QUICKACK is Linux's.
func ackAtOnce(conn net.Conn) net.Conn { return conn }
