//go:build linux

package store

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/pool/pool/sshpool/internal/agent/wire"
)

const (
	partSize = 256 << 10
	// idleAfter is how much is hashed between two signs of life.
	idleAfter = 64 << 20
)

// sender walks a tree that a worker may be changing. Its errors are those of the connection:
// an entry that cannot be read is a piece that says so.
type sender struct {
	args   wire.FetchArgs
	emit   func(wire.Piece) error
	buffer []byte
	hashed int64
}

// Send passes a file or a tree to emit, piece by piece. A symlink at the path is followed;
// those below it are kept.
func Send(path string, args wire.FetchArgs, emit func(wire.Piece) error) error {
	s := &sender{args: args, emit: emit, buffer: make([]byte, partSize)}
	top, err := filepath.EvalSymlinks(path)
	if err != nil {
		err = s.miss(".", err)
	} else {
		err = filepath.WalkDir(top, func(path string, entry fs.DirEntry, unread error) error {
			name, _ := filepath.Rel(top, path)
			if unread != nil {
				return s.miss(name, unread)
			}
			return s.visit(path, name, entry)
		})
	}
	if err != nil {
		return err
	}
	return emit(wire.Piece{Kind: wire.PieceEnd})
}

func (s *sender) miss(name string, why error) error {
	text := cause(why).Error()
	if errors.Is(why, fs.ErrNotExist) {
		text = "it was deleted during the copy"
	}
	return s.emit(wire.Piece{Kind: wire.PieceMissed, Name: name, Why: text})
}

func (s *sender) visit(path, name string, entry fs.DirEntry) error {
	if after := s.args.After; after.Name != "" {
		switch order := compareNames(name, after.Name); {
		case order > 0 || (order == 0 && after.Offset > 0):
		case entry.IsDir() && order < 0 && name != "." && !strings.HasPrefix(after.Name, name+"/"):
			return fs.SkipDir
		default:
			return nil
		}
	}
	switch entry.Type() {
	case 0:
		return s.file(path, name)
	case fs.ModeDir:
		info, err := entry.Info()
		if err != nil {
			// The walk fails to read it next, and that is reported.
			return nil
		}
		return s.emit(wire.Piece{Kind: wire.PieceFolder, Name: name, Mode: info.Mode().Perm()})
	case fs.ModeSymlink:
		link, err := os.Readlink(path)
		if err != nil {
			return s.miss(name, err)
		}
		return s.emit(wire.Piece{Kind: wire.PieceLink, Name: name, Link: link})
	}
	return s.emit(wire.Piece{Kind: wire.PieceSpecial, Name: name})
}

// compareNames gives the order of a walk, in which a folder's contents come before its next sibling.
func compareNames(a, b string) int {
	parts := func(name string) []string {
		if name == "." {
			return nil
		}
		return strings.Split(name, "/")
	}
	return slices.Compare(parts(a), parts(b))
}

func (s *sender) file(path, name string) error {
	// It may have become a link or a pipe since its folder was read.
	file, err := os.OpenFile(path, os.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0)
	if err != nil {
		return s.miss(name, err)
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	if err != nil {
		return s.miss(name, err)
	}
	if unwanted, err := s.matches(file, info, s.args.Unless[name]); unwanted || err != nil {
		return err
	}
	piece := wire.Piece{Kind: wire.PieceData, Name: name, Mode: info.Mode().Perm(), ModTime: info.ModTime(), Size: info.Size()}
	if after := s.args.After; after.Name == name && after.Size == piece.Size && after.ModTime.Equal(piece.ModTime) {
		piece.Offset = after.Offset
	}
	// A file that a live worker appends to is copied as far as it went.
	for last := false; !last; piece.Offset += int64(len(piece.Data)) {
		piece.Data = s.buffer[:min(piece.Size-piece.Offset, partSize)]
		if _, err := file.ReadAt(piece.Data, piece.Offset); errors.Is(err, io.EOF) {
			return s.miss(name, errors.New("it was cut short during the copy"))
		} else if err != nil {
			return s.miss(name, err)
		}
		if last = piece.Offset+int64(len(piece.Data)) == piece.Size; last {
			now, err := file.Stat()
			piece.Changed = err == nil && !now.ModTime().Equal(piece.ModTime)
		}
		if err := s.emit(piece); err != nil {
			return err
		}
	}
	return nil
}

// matches reports whether a file is as it was shipped. One that cannot be read is not.
func (s *sender) matches(file *os.File, info fs.FileInfo, shipped wire.File) (bool, error) {
	blob, size := shipped.Blob, info.Size()
	if blob.Hash == "" || blob.Size != size || shipped.Mode.Perm() != info.Mode().Perm() {
		return false, nil
	}
	hash := sha256.New()
	for offset := int64(0); offset < size; offset += idleAfter {
		n, _ := io.CopyBuffer(hash, io.NewSectionReader(file, offset, idleAfter), s.buffer)
		// A file costs a read of the disk, however small it is.
		if s.hashed += max(n, partSize); s.hashed >= idleAfter {
			s.hashed = 0
			if err := s.emit(wire.Piece{Kind: wire.PieceIdle}); err != nil {
				return false, err
			}
		}
	}
	return hex.EncodeToString(hash.Sum(nil)) == blob.Hash, nil
}
