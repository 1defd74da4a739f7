//go:build linux

package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"

	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/wire"
)

func (s *server) liveNode(ctx context.Context, ref wire.Ref) (record.Node, error) {
	node, err := s.find(ctx, ref)
	if err == nil && node.End != nil {
		err = errors.New("the node has ended")
	}
	return node, err
}

func (s *server) dial(ctx context.Context, stream wire.Stream, args wire.DialArgs) error {
	node, err := s.liveNode(ctx, args.Ref)
	if err != nil {
		return err
	}
	port := cmp.Or(args.Port, node.Grant.Port)
	if port == 0 {
		return errors.New("the node has no port of its own; name one")
	}
	dialer := net.Dialer{Timeout: wire.Poll / 3}
	// The worker may have bound either loopback, or only the address that it was told.
	for _, address := range []string{"127.0.0.1", "::1", s.site().Address} {
		if conn, err := dialer.DialContext(ctx, "tcp", net.JoinHostPort(address, strconv.Itoa(port))); err == nil {
			return join(ctx, stream, wire.None(false), conn)
		}
	}
	return fmt.Errorf("nothing listens on port %d", port)
}

func (s *server) accept(ctx context.Context, stream wire.Stream, ref wire.Ref) error {
	node, err := s.liveNode(ctx, ref)
	if err != nil {
		return err
	}
	conn, err := s.linkTo(node.Claim).Accept(ctx)
	if err != nil {
		return err
	}
	if conn == nil {
		return stream.Reply(false)
	}
	return join(ctx, stream, true, conn)
}

// join replies, and then makes the stream one with the connection.
func join(ctx context.Context, stream wire.Stream, reply any, conn net.Conn) error {
	if err := stream.Reply(reply); err != nil {
		return errors.Join(err, conn.Close())
	}
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	wire.Splice(stream.Conn, conn)
	return nil
}
