package shipment

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/pool/pool/sshpool/internal/agent/wire"
)

// hostLinkTime is the modification time of every link that a host sent: 2000-01-01T00:00:02Z.
// A later copy tells such a link from the user's own by it. No other mark can be put on a link.
const hostLinkTime = 946684802

var (
	errDangling        = errors.New("it is a link here that leads nowhere")
	errThroughHostLink = errors.New("it is a link here that leads through one which a host sent")
)

func isLink(info fs.FileInfo) bool { return info.Mode()&fs.ModeSymlink != 0 }

func fromAHost(info fs.FileInfo) bool { return isLink(info) && info.ModTime().Unix() == hostLinkTime }

// yields reports whether a place holds a link that is to be replaced, and not followed.
func (u *Unpacker) yields(place string) bool {
	info, err := os.Lstat(place)
	return err == nil && (fromAHost(info) || (isLink(info) && u.guard.linksWithinShipment(place)))
}

// leadsThroughHostLink follows a place's links step by step, as a link of the user's may lead to
// one that a host has just sent.
func leadsThroughHostLink(place string) bool {
	// The kernel gives up sooner than this.
	const mostLinks = 255
	dir, name := filepath.Split(place)
	if info, err := os.Lstat(place); err != nil || !isLink(info) {
		return false
	}
	at, rest := realPath(dir), []string{name}
	for links := 0; len(rest) > 0 && links < mostLinks; {
		next := filepath.Join(at, rest[0])
		rest = rest[1:]
		target, err := os.Readlink(next)
		if err != nil {
			at = next
			continue
		}
		if info, err := os.Lstat(next); err != nil || fromAHost(info) {
			return true
		}
		if filepath.IsAbs(target) {
			at = "/"
		}
		rest = append(strings.Split(target, "/"), rest...)
		links++
	}
	return false
}

func draftBeside(place string) string {
	dir, _ := filepath.Split(place)
	return dir + ".pool-" + rand.Text()
}

func (u *Unpacker) makeLink(place string, piece wire.Piece) error {
	if place == "" {
		return nil
	}
	old, err := os.Lstat(place)
	if err != nil {
		u.guard.wrote(place)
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
	u.guard.wrote(place)
	u.noteReplaced(piece.Name)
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
