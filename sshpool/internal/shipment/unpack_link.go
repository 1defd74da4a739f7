package shipment

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/pool/pool/sshpool/internal/agent/wire"
)

// hostLinkTime is the modification time of every link that a host sent: 2000-01-01T00:00:02Z.
// A later copy tells such a link from the user's own by it. No other mark can be put on a link.
const hostLinkTime = 946684802

var errDangling = errors.New("it is a link here that leads nowhere")

func isLink(info fs.FileInfo) bool { return info.Mode()&fs.ModeSymlink != 0 }

func fromAHost(info fs.FileInfo) bool { return isLink(info) && info.ModTime().Unix() == hostLinkTime }

func draftBeside(place string) string {
	dir, _ := filepath.Split(place)
	return dir + ".pool-" + rand.Text()
}

func (u *Unpacker) makeLink(place string, piece wire.Piece) error {
	if place == "" || u.guard.shippedLink(place) == piece.Link {
		return nil
	}
	old, err := os.Lstat(place)
	if err != nil {
		return putLink(place, piece.Link)
	}
	if link, _ := os.Readlink(place); link == piece.Link {
		return nil
	}
	if old.IsDir() {
		return errors.New("it is a link on the host, and a folder here")
	}
	if u.guard.changedHere(place, old) {
		return u.keepBoth(place, piece.Name, func(other string) error { return putLink(other, piece.Link) })
	}
	if err := putLink(place, piece.Link); err != nil {
		return err
	}
	u.Replaced = append(u.Replaced, u.shown(piece.Name))
	return nil
}

// putLink gives the link its name only once it has its mark.
func putLink(place, target string) error {
	draft := draftBeside(place)
	if err := os.Symlink(target, draft); err != nil {
		return err
	}
	mark := unix.NsecToTimeval(int64(hostLinkTime * time.Second))
	err := unix.Lutimes(draft, []unix.Timeval{mark, mark})
	if err == nil {
		err = os.Rename(draft, place)
	}
	if err != nil {
		_ = os.Remove(draft)
	}
	return err
}
