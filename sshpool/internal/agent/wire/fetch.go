package wire

import (
	"bytes"
	"encoding/gob"
	"fmt"
	"io"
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

// PieceWriter sends each piece as a frame, and a file's data as another. One gob stream runs through
// the first kind, and so describes its type once.
type PieceWriter struct {
	to      io.Writer
	buffer  bytes.Buffer
	encoder *gob.Encoder
}

// NewPieceWriter begins a stream of pieces.
func NewPieceWriter(to io.Writer) *PieceWriter {
	w := &PieceWriter{to: to}
	w.encoder = gob.NewEncoder(&w.buffer)
	return w
}

// Write sends one piece.
func (w *PieceWriter) Write(piece Piece) error {
	data := piece.Data
	piece.Data = nil
	w.buffer.Reset()
	if err := w.encoder.Encode(piece); err != nil {
		return err
	}
	if err := WriteFrame(w.to, w.buffer.Bytes()); err != nil || piece.Kind != PieceData {
		return err
	}
	return WriteFrame(w.to, data)
}

// PieceReader reads what a PieceWriter sent.
type PieceReader struct {
	from    io.Reader
	frame   bytes.Reader
	decoder *gob.Decoder
}

// NewPieceReader begins to read a stream of pieces.
func NewPieceReader(from io.Reader) *PieceReader {
	r := &PieceReader{from: from}
	r.decoder = gob.NewDecoder(&r.frame)
	return r
}

// Read returns the next piece.
func (r *PieceReader) Read() (piece Piece, err error) {
	payload, err := ReadFrame(r.from)
	if err != nil {
		return piece, err
	}
	r.frame.Reset(payload)
	if err := r.decoder.Decode(&piece); err != nil {
		return piece, fmt.Errorf("a message makes no sense: %w", err)
	}
	if piece.Kind == PieceData {
		piece.Data, err = ReadFrame(r.from)
	}
	return piece, err
}
