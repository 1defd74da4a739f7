package shipment

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"syscall"

	"github.com/pool/pool/sshpool/internal/agent/wire"
)

// arrival is a file on its way. It goes into a draft, and takes its place only when it is whole,
// so that a cut transfer spoils no older copy.
type arrival struct {
	place string
	// to is nil once the file has failed, or if it has nowhere to go.
	to  *os.File
	err error
	// direct is set if to is no draft but the place itself: a device or a pipe.
	direct bool
	// apart is set if the draft is not in the place's folder, which could not take it.
	apart bool
}

func (u *Unpacker) begin(place string, piece wire.Piece) *arrival {
	a := &arrival{place: place}
	if place == "" {
		return a
	}
	link, err := os.Lstat(place)
	info, unreachable := os.Stat(place)
	taken := err == nil && !fromAHost(link)
	switch {
	case taken && unreachable != nil:
		a.err = errDangling
	case taken && info.IsDir():
		a.err = errors.New("it is a file on the host, and a folder here")
	case taken && !info.Mode().IsRegular():
		a.direct = true
		if a.err = errors.New("it changed on the host while a part had already been passed on"); !u.passedOn[place] {
			a.to, a.err = os.OpenFile(place, os.O_WRONLY, 0)
		}
		u.passedOn[place] = true
	default:
		beside := place
		if taken {
			// The user's link may lead to the one disk that has room.
			beside = realPath(place)
		}
		a.to, a.err = os.OpenFile(draftBeside(beside), os.O_RDWR|os.O_CREATE|os.O_EXCL, piece.Mode.Perm())
		if a.apart = taken && errors.Is(a.err, fs.ErrPermission); a.apart {
			a.to, a.err = os.CreateTemp("", ".pool-")
		}
	}
	return a
}

// discard leaves no draft.
func (a *arrival) discard() {
	if a.to == nil {
		return
	}
	_ = a.to.Close()
	if !a.direct {
		_ = os.Remove(a.to.Name())
	}
	a.to = nil
}

func (u *Unpacker) takeData(piece wire.Piece) error {
	a, end := u.file, piece.Offset+int64(len(piece.Data))
	if piece.Offset != u.progress.Offset || end > piece.Size {
		return errors.New("the host sent the parts of a file out of order")
	}
	if a.to != nil {
		if _, a.err = a.to.Write(piece.Data); a.err != nil {
			a.discard()
		}
	}
	if end < piece.Size {
		u.progress = wire.Progress{Name: piece.Name, Offset: end, Size: piece.Size, ModTime: piece.ModTime}
		return nil
	}
	u.file, u.progress = nil, wire.Progress{Name: piece.Name}
	if a.to != nil {
		a.err = u.settle(a, piece)
		a.discard()
		if piece.Changed && a.err == nil {
			u.Changing = append(u.Changing, u.shown(piece.Name))
		}
	}
	u.miss(piece.Name, a.err)
	return nil
}

// settle gives a file that is whole its place.
func (u *Unpacker) settle(a *arrival, piece wire.Piece) error {
	// Over NFS, a full disk may show only now.
	if err := a.to.Close(); err != nil || a.direct {
		return err
	}
	draft := a.to.Name()
	rename := func(to string) error {
		// Some file systems let only a file's owner set its times, which is no reason to lose it.
		_ = os.Chtimes(draft, piece.ModTime, piece.ModTime)
		return os.Rename(draft, to)
	}
	link, err := os.Lstat(a.place)
	if err != nil {
		return rename(a.place)
	}
	old := link
	if !fromAHost(link) {
		if old, err = os.Stat(a.place); err != nil {
			return err
		}
	}
	switch {
	case old.Mode().IsRegular() && old.Size() == piece.Size && sameContent(draft, a.place):
		_ = os.Chtimes(a.place, piece.ModTime, piece.ModTime)
		return nil
	case u.guard.changedHere(a.place, old):
		beside := a.place
		if isLink(link) && !fromAHost(link) {
			beside = realPath(a.place)
		}
		return u.keepBoth(beside, piece.Name, rename)
	case fromAHost(link):
		err = rename(a.place)
	case syscall.Access(a.place, writable) != nil:
		return errors.New("it is read-only here")
	case isLink(link) || a.apart || !standsIn(draft, old):
		err = writeThrough(draft, a.place)
		_ = os.Chtimes(a.place, piece.ModTime, piece.ModTime)
	default:
		// A file system with no modes may refuse this.
		_ = os.Chmod(draft, old.Mode())
		err = rename(a.place)
	}
	if err == nil && old.Size() > 0 {
		u.Replaced = append(u.Replaced, u.shown(piece.Name))
	}
	return err
}

// writable is W_OK.
const writable = 2

// standsIn reports whether a draft can take an old file's name with nobody seeing a difference:
// the old one has no second name, and the same owner and group.
func standsIn(draft string, old fs.FileInfo) bool {
	info, err := os.Stat(draft)
	if err != nil {
		return false
	}
	ours, _ := info.Sys().(*syscall.Stat_t)
	theirs, _ := old.Sys().(*syscall.Stat_t)
	return theirs.Nlink == 1 && ours.Uid == theirs.Uid && ours.Gid == theirs.Gid
}

// writeThrough puts a draft's content into the file that is there, as cp does.
func writeThrough(draft, place string) error {
	from, err := os.Open(draft)
	if err != nil {
		return err
	}
	defer from.Close()
	to, err := os.OpenFile(place, os.O_WRONLY|os.O_TRUNC, 0)
	if err != nil {
		return err
	}
	_, err = io.Copy(to, from)
	return errors.Join(err, to.Close())
}

// sameContent is false of what cannot be read.
func sameContent(a, b string) bool {
	hash := hashOf(a)
	return hash != "" && hash == hashOf(b)
}
