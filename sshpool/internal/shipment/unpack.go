package shipment

import (
	"context"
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
	guard *Guard
	// folders has the real place of each folder that has come, or nothing for one that was refused.
	folders map[string]string
	// putOff has the folders that are made only if something comes that belongs in them.
	putOff map[string]wire.Piece
	// passedOn has the devices and pipes that were written to, which cannot take a file back.
	passedOn map[string]bool
	file     *incoming
	progress wire.Progress
}

// Report is what the user should know of a copy. Paths are as the user would write them.
type Report struct {
	// Folder is set if the path is one.
	Folder bool
	// Replaced are local files that had other content.
	Replaced  []string
	Conflicts []Conflict
	// Changing were written to on the host as they were read. Special are no files, folders or links.
	Changing, Special []string
	// Missed are the entries that are not there as the host has them, each with the reason.
	Missed []string
}

// Conflict is a local file that was changed here too, and where the host's went instead.
type Conflict struct{ Kept, Beside string }

// NewUnpacker settles the landing place now, so that a copy that is resumed lands where it began.
// The guard may be nil.
func NewUnpacker(source, dest string, guard *Guard) *Unpacker {
	u := &Unpacker{
		Landing:  dest,
		dest:     dest,
		guard:    guard,
		folders:  map[string]string{},
		putOff:   map[string]wire.Piece{},
		passedOn: map[string]bool{},
	}
	info, err := os.Stat(dest)
	intoFolder := (err == nil && info.IsDir()) || strings.HasSuffix(dest, "/")
	name := path.Base(source)
	hasName := name != "." && name != ".." && name != "/" && path.Clean(source) != "~"
	if intoFolder && hasName {
		u.Landing, u.Nested = u.shown(name), true
	}
	return u
}

// Progress is where the next fetch is to go on.
func (u *Unpacker) Progress() wire.Progress { return u.progress }

// Take writes one piece. It fails only for a piece that an honest host would not send.
func (u *Unpacker) Take(ctx context.Context, piece wire.Piece) error {
	if piece.Kind == wire.PieceIdle {
		return nil
	}
	if u.file != nil && piece.Kind == wire.PieceData && piece.Name == u.progress.Name && piece.Offset > 0 {
		return u.takeData(ctx, piece)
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
	u.Folder = u.Folder || piece.Kind == wire.PieceFolder
	if u.guard.bringsNothingNew(place, piece) {
		if piece.Kind == wire.PieceFolder {
			u.folders[piece.Name], u.putOff[piece.Name] = place, piece
		}
		return nil
	}
	if place != "" && piece.Name != "." {
		place = u.makePlace(piece.Name)
	}
	switch piece.Kind {
	case wire.PieceFolder:
		delete(u.putOff, piece.Name)
		u.folders[piece.Name], err = u.makeFolder(place, piece)
	case wire.PieceLink:
		err = u.makeLink(place, piece)
	case wire.PieceData:
		u.file = u.begin(ctx, place, piece)
		return u.takeData(ctx, piece)
	case wire.PieceSpecial:
		err = u.leaveOut(place, piece.Name)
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

// makePlace is placeOf for a name that has been checked, once the folders above it are really there.
func (u *Unpacker) makePlace(name string) string {
	if name == "." {
		return u.Landing
	}
	parent := path.Dir(name)
	if piece, due := u.putOff[parent]; due {
		delete(u.putOff, parent)
		var err error
		u.folders[parent], err = u.makeFolder(u.makePlace(parent), piece)
		u.miss(parent, err)
	}
	if u.folders[parent] == "" {
		return ""
	}
	return filepath.Join(u.folders[parent], path.Base(name))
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

func (u *Unpacker) noteReplaced(name string) { u.Replaced = append(u.Replaced, u.shown(name)) }

func (u *Unpacker) leaveOut(place, name string) error {
	if name == "." {
		return errors.New("it is neither a file nor a folder on the host")
	}
	if place != "" {
		u.Special = append(u.Special, u.shown(name))
	}
	return nil
}

// makeFolder returns the folder's real place, or nothing if its contents have nowhere to go.
func (u *Unpacker) makeFolder(place string, piece wire.Piece) (string, error) {
	if place == "" {
		return "", nil
	}
	// The destination itself is the user's word, whoever made it.
	if piece.Name != "." || u.Nested {
		if u.yields(place) {
			if err := os.Remove(place); err != nil {
				return "", err
			}
			u.noteReplaced(piece.Name)
		} else if leadsThroughHostLink(place) {
			return "", errThroughHostLink
		}
	}
	if err := os.Mkdir(place, piece.Mode.Perm()|0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return "", err
	}
	info, err := os.Stat(place)
	if errors.Is(err, fs.ErrNotExist) {
		return "", errDangling
	} else if err != nil {
		return "", err
	}
	if !info.IsDir() {
		return "", errors.New("it is a folder on the host, and a file here")
	}
	return realPath(place), nil
}
