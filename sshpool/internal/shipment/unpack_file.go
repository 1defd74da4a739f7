package shipment

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"strings"

	"github.com/pool/pool/sshpool/internal/agent/wire"
)

// incoming is a file on its way. It goes into a draft, and takes its place only when it is whole,
// so that a cut transfer spoils no older copy.
type incoming struct {
	// place has no link at its end, unless that is to be replaced.
	place string
	// to is nil once the file has failed, or if it has nowhere to go.
	to  *os.File
	err error
	// direct is set if to is no draft but the place itself: a device or a pipe.
	direct bool
	// inPlace is set if the draft cannot be renamed to the place.
	inPlace bool
}

func (u *Unpacker) begin(ctx context.Context, place string, piece wire.Piece) *incoming {
	in := &incoming{place: place}
	if place == "" {
		return in
	}
	if exists(place) && !u.yields(place) {
		in.err = u.prepareOver(ctx, in)
	}
	if in.err != nil || in.direct {
		return in
	}
	in.to, in.err = os.OpenFile(draftBeside(in.place), os.O_RDWR|os.O_CREATE|os.O_EXCL, piece.Mode.Perm())
	if errors.Is(in.err, fs.ErrPermission) && exists(in.place) && !u.yields(in.place) {
		// The file may be writable although its folder is not.
		in.to, in.err = os.CreateTemp("", ".pool-")
		in.inPlace = true
	}
	return in
}

// prepareOver is for a place that is taken.
func (u *Unpacker) prepareOver(ctx context.Context, in *incoming) error {
	if leadsThroughHostLink(in.place) {
		return errThroughHostLink
	}
	old, err := os.Stat(in.place)
	switch {
	case err != nil:
		return errDangling
	case old.IsDir():
		return errors.New("it is a file on the host, and a folder here")
	case old.Mode().IsRegular():
		// Behind /dev/stdout is a file that the shell holds open, and that a rename would take from it.
		in.inPlace = strings.HasPrefix(in.place, "/dev/std") || strings.Contains(in.place, "/fd/")
		in.place = realPath(in.place)
		return nil
	case u.passedOn[in.place]:
		return errors.New("it changed on the host when a part had already been passed on")
	}
	in.direct, u.passedOn[in.place] = true, true
	in.to, err = unlessCancelled(ctx, func() (*os.File, error) { return os.OpenFile(in.place, os.O_WRONLY, 0) })
	return err
}

// unlessCancelled leaves behind a call that waits for the other end of a pipe.
func unlessCancelled[T any](ctx context.Context, call func() (T, error)) (T, error) {
	var result, none T
	done := make(chan error, 1)
	go func() {
		var err error
		result, err = call()
		done <- err
	}()
	select {
	case err := <-done:
		return result, err
	case <-ctx.Done():
		return none, ctx.Err()
	}
}

func (in *incoming) write(ctx context.Context, data []byte) {
	switch to := in.to; {
	case to == nil:
	case in.direct:
		_, in.err = unlessCancelled(ctx, func() (int, error) { return to.Write(data) })
	default:
		_, in.err = to.Write(data)
	}
	if in.err != nil {
		in.discard()
	}
}

// discard leaves no draft.
func (in *incoming) discard() {
	if in.to == nil {
		return
	}
	_ = in.to.Close()
	if !in.direct {
		_ = os.Remove(in.to.Name())
	}
	in.to = nil
}

func (u *Unpacker) takeData(ctx context.Context, piece wire.Piece) error {
	in, end := u.file, piece.Offset+int64(len(piece.Data))
	if piece.Offset != u.progress.Offset || end > piece.Size {
		return errors.New("the host sent the parts of a file out of order")
	}
	in.write(ctx, piece.Data)
	if end < piece.Size {
		u.progress = wire.Progress{Name: piece.Name, Offset: end, Size: piece.Size, ModTime: piece.ModTime}
		return nil
	}
	u.file, u.progress = nil, wire.Progress{Name: piece.Name}
	if in.to != nil {
		// Over NFS, a full disk may show only at the close.
		in.err = in.to.Close()
		if in.err == nil && !in.direct {
			in.err = u.settle(in, piece)
		}
		in.discard()
		if piece.Changed && in.err == nil {
			u.Changing = append(u.Changing, u.shown(piece.Name))
		}
	}
	u.miss(piece.Name, in.err)
	return nil
}
