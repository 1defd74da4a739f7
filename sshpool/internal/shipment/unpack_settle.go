package shipment

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/pool/pool/sshpool/internal/agent/wire"
)

// settle gives a draft that is whole its place. Modes and times are set as far as the file system
// allows: some have none, which is no reason to lose the file.
func (u *Unpacker) settle(in *incoming, piece wire.Piece) (err error) {
	draft := in.to.Name()
	_ = os.Chtimes(draft, piece.ModTime, piece.ModTime)
	old, absent := os.Lstat(in.place)
	switch {
	case absent != nil:
		err = os.Rename(draft, in.place)
	case old.Mode().IsRegular() && old.Size() == piece.Size && sameContent(draft, in.place):
		u.touchUp(in.place, old, piece)
	case u.guard.changedHere(in.place, old):
		return u.keepBoth(in.place, piece.Name, func(beside string) error { return os.Rename(draft, beside) })
	default:
		err = u.replace(in, old, piece)
	}
	if err == nil {
		u.guard.wrote(in.place)
	}
	return err
}

func (u *Unpacker) replace(in *incoming, old fs.FileInfo, piece wire.Piece) (err error) {
	const ownerWrites = 0o200
	draft, writable := in.to.Name(), unix.Access(in.place, unix.W_OK) == nil
	switch {
	case isLink(old):
		err = os.Rename(draft, in.place)
	case !writable && piece.Mode&ownerWrites != 0:
		// If the host's is read-only too, this one is most likely an earlier copy, and not the user's wish.
		return errors.New("it is read-only here")
	case writable && (in.inPlace || u.mustStay(in.place, old, draft)):
		err = in.writeThrough()
	default:
		_ = os.Chmod(draft, old.Mode())
		err = os.Rename(draft, in.place)
	}
	if err != nil {
		return err
	}
	if !isLink(old) {
		u.touchUp(in.place, old, piece)
	}
	if old.Size() > 0 {
		u.noteReplaced(piece.Name)
	}
	return nil
}

// touchUp gives a file that was there the host's time. It keeps its mode, as under cp, but a
// program that a run has made can be executed.
func (u *Unpacker) touchUp(place string, old fs.FileInfo, piece wire.Piece) {
	_ = os.Chtimes(place, piece.ModTime, piece.ModTime)
	executableByReaders := (old.Mode() & 0o444) >> 2
	if gained := piece.Mode & executableByReaders &^ old.Mode(); gained != 0 && u.guard != nil {
		_ = os.Chmod(place, old.Mode()|gained)
	}
}

// mustStay reports whether a file has more to it than a draft could take over: a second name,
// another owner or group, or extended attributes such as an ACL. The names of a shipped file
// were separate files on the host, so there a change to one is none to the other.
func (u *Unpacker) mustStay(place string, old fs.FileInfo, draft string) bool {
	info, err := os.Stat(draft)
	if err != nil {
		return true
	}
	ours, _ := info.Sys().(*syscall.Stat_t)
	theirs, _ := old.Sys().(*syscall.Stat_t)
	ourAttributes, _ := unix.Listxattr(draft, nil)
	theirAttributes, _ := unix.Listxattr(place, nil)
	linked := theirs.Nlink > 1 && u.guard.shippedAt(place).Path == ""
	return linked || ours.Uid != theirs.Uid || ours.Gid != theirs.Gid || ourAttributes != theirAttributes
}

// writeThrough puts the draft's content into the file that is there, as cp does. If that fails
// half way, the draft is the only whole copy, and stays.
func (in *incoming) writeThrough() error {
	from, err := os.Open(in.to.Name())
	if err != nil {
		return err
	}
	defer from.Close()
	to, err := os.OpenFile(in.place, os.O_WRONLY|os.O_TRUNC, 0)
	if err != nil {
		return err
	}
	_, err = io.Copy(to, from)
	if err = cmp.Or(err, to.Close()); err != nil {
		in.to = nil
		return fmt.Errorf("it is now incomplete (%w); the whole of it is in %s", cause(err), from.Name())
	}
	return nil
}

// sameContent is for files of one size. It is false of what cannot be read.
func sameContent(a, b string) bool {
	first, err := os.Open(a)
	if err != nil {
		return false
	}
	defer first.Close()
	second, err := os.Open(b)
	if err != nil {
		return false
	}
	defer second.Close()
	for size := 4 << 10; ; size = min(4*size, 1<<20) {
		these, those := make([]byte, size), make([]byte, size)
		n, err := io.ReadFull(first, these)
		m, _ := io.ReadFull(second, those)
		if same := bytes.Equal(these[:n], those[:m]); !same || err != nil {
			return same && (errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF))
		}
	}
}
