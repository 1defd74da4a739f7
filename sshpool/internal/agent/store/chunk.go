//go:build linux

package store

import (
	"encoding/binary"
	"io"

	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/wire"
)

// A log is a run of chunks: a byte for the stream (1 or 2), three for the length, then the data.
const (
	chunkHead = 4

	// MaxChunk is the most that one Append takes.
	MaxChunk = 64 << 10
)

func appendChunk(framed []byte, chunk wire.Chunk) []byte {
	head := uint32(1<<24 | len(chunk.Data))
	if chunk.Stderr {
		head += 1 << 24
	}
	return append(binary.BigEndian.AppendUint32(framed, head), chunk.Data...)
}

// chunkSize is that of the first chunk with its head, or 0 if there is no whole one. The zeros
// that a power cut can leave in a file are none.
func chunkSize(framed []byte) int {
	if len(framed) < chunkHead || framed[0] == 0 {
		return 0
	}
	size := chunkHead + int(binary.BigEndian.Uint32(framed)&0xffffff)
	if size > len(framed) {
		return 0
	}
	return size
}

// wholeChunks cuts off a last chunk that is incomplete.
func wholeChunks(framed []byte) []byte {
	end := 0
	for size := chunkSize(framed); size > 0; size = chunkSize(framed[end:]) {
		end += size
	}
	return framed[:end]
}

func splitChunks(framed []byte) (chunks []wire.Chunk) {
	for size := chunkSize(framed); size > 0; size = chunkSize(framed) {
		chunks = append(chunks, wire.Chunk{Stderr: framed[0] == 2, Data: framed[chunkHead:size]})
		framed = framed[size:]
	}
	return chunks
}

func readChunks(file io.ReaderAt, at, limit int64) ([]byte, error) {
	if limit <= 0 {
		return nil, nil
	}
	content, err := io.ReadAll(io.NewSectionReader(file, at, limit))
	return wholeChunks(content), err
}

// Shorten keeps the last bytes of an excerpt, up to the limit. Its end stays where it was.
func Shorten(excerpt record.Excerpt, limit int) record.Excerpt {
	end := excerpt.Offset + int64(len(excerpt.Data))
	excess := len(excerpt.Data) - limit
	var kept []byte
	for _, chunk := range splitChunks(excerpt.Data) {
		if excess < len(chunk.Data) {
			kept = appendChunk(kept, wire.Chunk{Stderr: chunk.Stderr, Data: chunk.Data[max(excess, 0):]})
		}
		excess -= chunkHead + len(chunk.Data)
	}
	excerpt.Offset, excerpt.Data = end-int64(len(kept)), kept
	return excerpt
}
