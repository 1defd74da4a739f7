package shipment

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/pool/pool/sshpool/internal/agent/wire"
)

// Unpacker writes the pieces of one path from a host, as cp -r would: into the destination if
// that is a folder, and else as it. It follows the user's own links, and never one that a host sent.
//
// An entry that cannot be written is noted in the Report, and the rest goes on. Pieces may come
// from several fetches, each asked to go on from Progress.
type Unpacker struct {
	// Landing is where the path itself goes. Nested is set if that is inside the destination.
	Landing string
	Nested  bool
	Report

	dest  string
	guard guard
	// folders has the real place of each folder that has come, or nothing for one that was refused.
	folders map[string]string
	// passedOn has the devices and pipes that were written to, which cannot take a file back.
	passedOn map[string]bool
	file     *arrival
	progress wire.Progress
}

// Report is what the user should know of a copy. Paths are as the user would write them.
type Report struct {
	// Folder is set if the path is one.
	Folder bool
	// Replaced are local files that had other content.
	Replaced []string
	// Doubled are local files that were changed here too, each with where the host's went.
	Doubled [][2]string
	// Changing were written to on the host as they were read. Special are no files, folders or links.
	Changing, Special []string
	// Missed are the entries that are not there as the host has them, each with the reason.
	Missed []string
}

// NewUnpacker settles the landing place now, so that a copy that is resumed lands where it began.
func NewUnpacker(source, dest string) *Unpacker {
	u := &Unpacker{Landing: dest, dest: dest, folders: map[string]string{}, passedOn: map[string]bool{}}
	info, err := os.Stat(dest)
	if name := path.Base(source); (err == nil && info.IsDir()) || strings.HasSuffix(dest, "/") {
		if u.Nested = name != "." && name != ".." && name != "/" && source != "~" && source != "~/"; u.Nested {
			u.Landing = strings.TrimPrefix(strings.TrimSuffix(dest, "/")+"/"+name, "./")
		}
	}
	return u
}

// Progress is where the next fetch is to go on.
func (u *Unpacker) Progress() wire.Progress { return u.progress }

// Begun reports whether anything has arrived.
func (u *Unpacker) Begun() bool { return u.progress.Name != "" }

// Take writes one piece. It fails only for a piece that an honest host would not send.
func (u *Unpacker) Take(piece wire.Piece) error {
	if piece.Kind == wire.PieceIdle {
		return nil
	}
	if u.file != nil && piece.Kind == wire.PieceData && piece.Name == u.progress.Name && piece.Offset > 0 {
		return u.takeData(piece)
	}
	if u.file != nil && piece.Name == u.progress.Name {
		// The file begins again, or is missed.
		u.file.discard()
		u.file = nil
	}
	u.Close()
	place, err := u.placeOf(piece)
	if err != nil {
		return err
	}
	u.progress = wire.Progress{Name: piece.Name}
	switch piece.Kind {
	case wire.PieceFolder:
		u.Folder = true
		u.folders[piece.Name], err = u.makeFolder(place, piece)
	case wire.PieceLink:
		err = u.makeLink(place, piece)
	case wire.PieceData:
		u.file = u.begin(place, piece)
		return u.takeData(piece)
	case wire.PieceSpecial:
		err = u.leaveOut(piece.Name)
	default:
		err = errors.New(piece.Why)
	}
	u.miss(piece.Name, err)
	return nil
}

// Close gives up a file that has not arrived whole.
func (u *Unpacker) Close() {
	if u.file != nil {
		u.file.discard()
		u.file = nil
		u.miss(u.progress.Name, errors.New("it did not arrive whole"))
	}
}

// placeOf is where an entry goes, or nothing for one inside a folder that was refused. Only a folder
// that has come can hold entries, so no name leads through a link of the host's.
func (u *Unpacker) placeOf(piece wire.Piece) (string, error) {
	if piece.Kind == wire.PieceMissed {
		return "", nil
	}
	if piece.Name == "." {
		if piece.Kind == wire.PieceLink {
			return "", errors.New("the host sent something else than was asked for")
		}
		if strings.HasSuffix(u.dest, "/") {
			if err := os.MkdirAll(u.dest, 0o777); err != nil {
				return "", err
			}
		}
		return u.Landing, nil
	}
	parent, known := u.folders[path.Dir(piece.Name)]
	if !known || !filepath.IsLocal(piece.Name) || path.Clean(piece.Name) != piece.Name {
		return "", fmt.Errorf("the host sent the name %q, which is outside the destination", piece.Name)
	}
	if parent == "" {
		return "", nil
	}
	return filepath.Join(parent, path.Base(piece.Name)), nil
}

func (u *Unpacker) shown(name string) string {
	if name == "." {
		return u.Landing
	}
	return strings.TrimPrefix(strings.TrimSuffix(u.Landing, "/")+"/"+name, "./")
}

func (u *Unpacker) miss(name string, why error) {
	if why != nil {
		u.Missed = append(u.Missed, fmt.Sprintf("%s: %v", u.shown(name), cause(why)))
	}
}

func (u *Unpacker) leaveOut(name string) error {
	if name == "." {
		return errors.New("it is neither a file nor a folder on the host")
	}
	u.Special = append(u.Special, u.shown(name))
	return nil
}

// makeFolder returns the folder's real place, or nothing if its contents have nowhere to go.
func (u *Unpacker) makeFolder(place string, piece wire.Piece) (string, error) {
	if place == "" {
		return "", nil
	}
	info, err := os.Lstat(place)
	// The destination itself is the user's word, whoever made it.
	if err == nil && fromAHost(info) && (piece.Name != "." || u.Nested) {
		if err := os.Remove(place); err != nil {
			return "", err
		}
		u.Replaced = append(u.Replaced, u.shown(piece.Name))
	}
	if err := os.Mkdir(place, piece.Mode.Perm()|0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return "", err
	}
	if info, err = os.Stat(place); errors.Is(err, fs.ErrNotExist) {
		return "", errDangling
	} else if err != nil {
		return "", err
	}
	if !info.IsDir() {
		return "", errors.New("it is a folder on the host, and a file here")
	}
	return realPath(place), nil
}
