//go:build linux

package server

import (
	"bufio"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/pool/pool/sshpool/internal/agent/store"
	"github.com/pool/pool/sshpool/internal/agent/wire"
)

func (s *server) missing(ctx context.Context, blobs []wire.Blob) ([]wire.Blob, error) {
	return store.CacheIn(s.sys.Disk, s.data()).Missing(ctx, blobs, s.sys.Clock.Uptime())
}

// widener is a link that can take in more at a time.
type widener interface{ Widen() }

func (s *server) put(ctx context.Context, stream wire.Stream, args wire.PutArgs) error {
	if link, ok := s.link.(widener); ok && args.Size() > wire.MaxPack {
		link.Widen()
	}
	cache := store.CacheIn(s.sys.Disk, s.data())
	cache.Trim(args.Size())
	stored := func(wire.Blob) {}
	if args.Token != "" {
		stored = s.fillAhead(ctx, cache, args).Arrived
	}
	err := cache.Put(args, stream.Conn, stored)
	// The reply goes out at once, and the master then stops sending.
	if err != nil {
		s.dropAhead(args.Token)
		_ = stream.Fail(withAdvice(err))
	} else {
		_ = stream.Reply(wire.None(false))
	}
	_, _ = io.Copy(io.Discard, stream.Conn)
	return nil
}

func (s *server) fetch(ctx context.Context, stream wire.Stream, args wire.FetchArgs) error {
	node, err := s.find(ctx, args.Ref)
	if err != nil {
		return err
	}
	path := s.expandHome(args.Path)
	if !filepath.IsAbs(path) {
		path = filepath.Join(node.Workdir, path)
	}
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		return &wire.Error{Code: wire.NoFile, Text: path + ": no such file or directory"}
	} else if err != nil {
		return err
	}
	if err := stream.Reply(wire.None(false)); err != nil {
		return err
	}
	go abandonAtEnd(stream)
	body := bufio.NewWriterSize(stream.Conn, 256<<10)
	pieces, flushed := wire.NewCodec(nil, body), time.Now()
	// An error here is the connection's, so there is nobody to tell of it.
	_ = store.Send(path, args, func(piece wire.Piece) error {
		err := pieces.SendPiece(piece)
		if err == nil && (piece.Kind == wire.PieceEnd || time.Since(flushed) > time.Second) {
			err, flushed = body.Flush(), time.Now()
		}
		return err
	})
	return nil
}

// abandonAtEnd ends the sending to a master that has given up: it closes its side, and reads no more.
func abandonAtEnd(stream wire.Stream) {
	_, _ = io.Copy(io.Discard, stream.Conn)
	wire.Abandon(stream.Conn)
}
