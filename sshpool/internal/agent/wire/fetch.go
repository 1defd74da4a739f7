package wire

import (
	"io/fs"
	"time"
)

// FetchArgs names a path, taken from the folder that the node started in.
type FetchArgs struct {
	Ref  Ref
	Path string
	// Unless has files by name. One that still has that content and mode is not sent.
	Unless map[string]File
	// After is where an earlier fetch was cut.
	After Progress
}

// Progress is the last entry that arrived. Entries come in the order of filepath.WalkDir.
type Progress struct {
	Name string
	// Offset, unless zero, is how much arrived of a file that had that Size and ModTime.
	Offset, Size int64
	ModTime      time.Time
}

// PieceKind says what a Piece is.
type PieceKind int

// The kinds of piece.
const (
	// PieceIdle only shows that the host is at work.
	PieceIdle PieceKind = iota
	PieceFolder
	PieceLink
	// PieceData is a part of a file. The parts come in order, and begin again at 0 if the file has changed.
	PieceData
	// PieceMissed is an entry that could not be read, and voids the parts of it that came before.
	PieceMissed
	// PieceSpecial is a socket, a pipe or a device, which is left out.
	PieceSpecial
	// PieceEnd shows that the whole tree has been sent.
	PieceEnd
)

// Piece is one step of a fetch. Its Name is relative to the fetched path, which itself is ".".
type Piece struct {
	Kind    PieceKind
	Name    string
	Mode    fs.FileMode
	ModTime time.Time
	Link    string

	Offset, Size int64
	Data         []byte
	// Changed is set on the last part of a file that was written to while it was read.
	Changed bool

	// Why says why the entry was missed.
	Why string
}

// SendPiece sends a file's data as a frame of its own, which gob would copy twice more.
func (c *Codec) SendPiece(piece Piece) error {
	data := piece.Data
	piece.Data = nil
	if err := c.Send("piece", piece); err != nil || piece.Kind != PieceData {
		return err
	}
	return WriteFrame(c.to, data)
}

// ReceivePiece returns the next piece.
func (c *Codec) ReceivePiece() (Piece, error) {
	if _, err := c.Receive(); err != nil {
		return Piece{}, err
	}
	piece, err := Decode[Piece](c)
	if err == nil && piece.Kind == PieceData {
		piece.Data, err = ReadFrame(c.from)
	}
	return piece, err
}
