package wire

import (
	"bytes"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestPiecesArriveAsTheyWereSentAndACutOneDoesNot(t *testing.T) {
	pieces := []Piece{
		{Kind: PieceData, Name: "not utf-8 \xff", Mode: 0o640, ModTime: time.Unix(1, 2).UTC(), Offset: 3, Size: 5, Data: []byte("45"), Changed: true},
		{Kind: PieceIdle},
		{Kind: PieceEnd},
	}
	var stream bytes.Buffer
	w := NewCodec(nil, &stream)
	for _, piece := range pieces {
		require.NoError(t, w.SendPiece(piece))
	}
	stream.Truncate(stream.Len() - 1)
	r := NewCodec(&stream, nil)
	for _, want := range pieces[:2] {
		got, err := r.ReceivePiece()
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
	_, err := r.ReceivePiece()
	assert.Error(t, err)
}
