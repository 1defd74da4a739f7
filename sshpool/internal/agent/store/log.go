//go:build linux

package store

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/pool/pool/sshpool/internal/agent/wire"
)

// A log is a run of chunks: a byte for the stream (1 or 2), three for the length, then the
// data. It is cut into segments named for their offset, and the oldest is dropped.
const (
	chunkHead    = 4
	segmentSize  = 4 << 20
	keptSegments = 4
	readSize     = 1 << 20
	tailSize     = 2 << 10

	// MaxChunk is the most that one Append takes.
	MaxChunk = 64 << 10
)

// Log is the writing end of a log. It is not safe for concurrent use.
type Log struct {
	dir      string
	file     *os.File
	segments []int64
	// End is the offset after the last chunk.
	End int64
}

// OpenLog continues the log in a folder, or begins it.
func OpenLog(dir string) *Log {
	log := &Log{dir: dir, segments: segments(dir)}
	if len(log.segments) > 0 {
		last := log.segments[len(log.segments)-1]
		// One unused offset keeps the next segment from taking the name of an empty one.
		log.End = last + 1
		if info, err := os.Stat(segmentPath(dir, last)); err == nil {
			log.End += info.Size()
		}
	}
	return log
}

func segmentPath(dir string, offset int64) string {
	return filepath.Join(dir, fmt.Sprintf("%016d", offset))
}

func segments(dir string) []int64 {
	entries, _ := os.ReadDir(dir)
	var offsets []int64
	for _, entry := range entries {
		if offset, err := strconv.ParseInt(entry.Name(), 10, 64); err == nil {
			offsets = append(offsets, offset)
		}
	}
	return offsets
}

func (l *Log) segmentFull() bool {
	return l.file == nil || l.End-l.segments[len(l.segments)-1] >= segmentSize
}

// WouldDrop reports whether the next Append would drop anything from the offset on.
func (l *Log) WouldDrop(offset int64) bool {
	return l.segmentFull() && len(l.segments) >= keptSegments && l.segments[len(l.segments)-keptSegments+1] > offset
}

// Append adds a chunk whole or not at all. With spare, the log may grow to twice its cap.
func (l *Log) Append(chunk wire.Chunk, spare bool) error {
	if l.segmentFull() {
		if err := l.rotate(spare); err != nil {
			return err
		}
	}
	head := uint32(1<<24 | len(chunk.Data))
	if chunk.Stderr {
		head += 1 << 24
	}
	framed := append(binary.BigEndian.AppendUint32(make([]byte, 0, chunkHead+len(chunk.Data)), head), chunk.Data...)
	at := l.End - l.segments[len(l.segments)-1]
	if _, err := l.file.WriteAt(framed, at); err != nil {
		return errors.Join(err, l.file.Truncate(at))
	}
	l.End += int64(len(framed))
	return nil
}

func (l *Log) rotate(spare bool) error {
	keep := keptSegments
	if spare {
		keep *= 2
	}
	for ; len(l.segments) >= keep; l.segments = l.segments[1:] {
		_ = os.Remove(segmentPath(l.dir, l.segments[0]))
	}
	if err := os.MkdirAll(l.dir, 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(segmentPath(l.dir, l.End), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	if l.file != nil {
		_ = l.file.Close()
	}
	l.file, l.segments = file, append(l.segments, l.End)
	return nil
}

// ReadLog returns chunks from an offset on, or the last few for wire.Tail. None means
// that there are no more for now.
func ReadLog(dir string, offset int64) (wire.ReadReply, error) {
	offsets := segments(dir)
	if offset == wire.Tail {
		return readTail(dir, offsets)
	}
	reply := wire.ReadReply{Next: offset}
	for i, start := range offsets {
		if i+1 < len(offsets) && offsets[i+1] <= offset {
			continue
		}
		from := max(start, offset)
		chunks, size, err := readSegment(segmentPath(dir, start), from-start, readSize)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return reply, err
		}
		if len(chunks) > 0 {
			reply.Chunks, reply.Next = chunks, from+size
			if from > offset+1 {
				reply.Skipped = from - offset
			}
			break
		}
	}
	return reply, nil
}

func readSegment(path string, at, limit int64) ([]wire.Chunk, int64, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, 0, err
	}
	defer func() { _ = file.Close() }()
	content, err := io.ReadAll(io.NewSectionReader(file, at, limit))
	var chunks []wire.Chunk
	rest := content
	for len(rest) >= chunkHead {
		end := chunkHead + int(binary.BigEndian.Uint32(rest)&0xffffff)
		if end > len(rest) {
			break
		}
		chunks, rest = append(chunks, wire.Chunk{Stderr: rest[0] == 2, Data: rest[chunkHead:end]}), rest[end:]
	}
	return chunks, int64(len(content) - len(rest)), err
}

func readTail(dir string, offsets []int64) (wire.ReadReply, error) {
	var tail []byte
	for _, start := range offsets[max(len(offsets)-2, 0):] {
		chunks, _, err := readSegment(segmentPath(dir, start), 0, 2*segmentSize)
		if err != nil {
			return wire.ReadReply{}, err
		}
		for _, chunk := range chunks {
			tail = append(tail, chunk.Data...)
			tail = slices.Delete(tail, 0, max(len(tail)-tailSize, 0))
		}
	}
	return wire.ReadReply{Chunks: []wire.Chunk{{Data: tail}}}, nil
}
