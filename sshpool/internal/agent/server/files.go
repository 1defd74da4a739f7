//go:build linux

package server

import (
	"bufio"
	"context"
	"errors"
	"io"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/pool/pool/sshpool/internal/agent/store"
	"github.com/pool/pool/sshpool/internal/agent/wire"
)

func (s *server) missing(_ context.Context, blobs []wire.Blob) ([]wire.Blob, error) {
	return store.CacheIn(s.sys.Disk, s.data).Missing(blobs), nil
}

func (s *server) put(_ context.Context, stream net.Conn, blobs []wire.Blob) error {
	cache := store.CacheIn(s.sys.Disk, s.data)
	var incoming int64
	for _, blob := range blobs {
		incoming += blob.Size
	}
	cache.Trim(incoming)
	var err error
	buffer := make([]byte, 256<<10)
	for i := 0; i < len(blobs) && err == nil; i++ {
		err = cache.Put(blobs[i], stream, buffer)
	}
	// The reply goes out at once, and the master then stops sending.
	_ = wire.SendReply(stream, wire.None(false), withAdvice(err))
	_, _ = io.Copy(io.Discard, stream)
	return nil
}

func (s *server) fetch(ctx context.Context, stream net.Conn, args wire.FetchArgs) error {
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
	if err := wire.SendReply(stream, wire.None(false), nil); err != nil {
		return err
	}
	go func() {
		// A master that gives up closes its side, and reads no more.
		_, _ = io.Copy(io.Discard, stream)
		wire.Abandon(stream)
	}()
	body := bufio.NewWriterSize(stream, 256<<10)
	pieces, flushed := wire.NewPieceWriter(body), time.Now()
	// An error here is the connection's, so there is nobody to tell of it.
	_ = store.Send(path, args, func(piece wire.Piece) error {
		err := pieces.Write(piece)
		if err == nil && (piece.Kind == wire.PieceEnd || time.Since(flushed) > time.Second) {
			err, flushed = body.Flush(), time.Now()
		}
		return err
	})
	return nil
}
