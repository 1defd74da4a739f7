//go:build linux

package store

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/pool/pool/sshpool/internal/agent/disk"
	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/wire"
)

// readSize is the most that one read returns.
const readSize = 1 << 20

const capped = "the log is capped"

func segmentPath(dir string, offset int64) string {
	return filepath.Join(dir, fmt.Sprintf("%016d", offset))
}

// listSegments opens none of them.
func listSegments(fsys disk.FS, dir string) (segments []segment) {
	for _, info := range disk.List(fsys, dir) {
		if start, err := strconv.ParseInt(info.Name(), 10, 64); err == nil {
			segments = append(segments, segment{start: start, size: info.Size()})
		}
	}
	return segments
}

func totalSize(segments []segment) (size int64) {
	for _, s := range segments {
		size += s.size
	}
	return size
}

// ReadLog returns chunks from an offset on. None means that the files have no more for now.
// Of a gap it gives the cause only if that is the cap.
func ReadLog(fsys disk.FS, dir string, offset int64) (wire.ReadReply, error) {
	segments := listSegments(fsys, dir)
	for i, s := range segments {
		from := max(s.start, offset)
		if from >= s.end() {
			continue
		}
		data, err := readSegment(fsys, segmentPath(dir, s.start), from-s.start)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return wire.ReadReply{Next: offset}, err
		}
		if len(data) == 0 {
			continue
		}
		reply := ReadExcerpt(record.Excerpt{Offset: from, Data: data}, offset)
		if reply.Skipped > 0 && i == 0 && totalSize(segments) >= keptSize {
			reply.Why = capped
		}
		return reply, nil
	}
	return wire.ReadReply{Next: offset}, nil
}

func readSegment(fsys disk.FS, path string, at int64) ([]byte, error) {
	file, err := disk.Open(fsys, path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	return readChunks(file, at, readSize)
}

// ReadExcerpt returns what an excerpt has from the offset on.
func ReadExcerpt(excerpt record.Excerpt, offset int64) wire.ReadReply {
	end := excerpt.Offset + int64(len(excerpt.Data))
	reply := wire.ReadReply{Next: max(end, offset)}
	if offset < end {
		reply.Chunks = splitChunks(excerpt.Data[max(offset-excerpt.Offset, 0):])
	}
	// A gap of one is the offset that OpenLog leaves unused.
	if excerpt.Offset > offset+1 {
		reply.Skipped = excerpt.Offset - offset
	}
	return reply
}

// LastLines makes one reply of the end of several that follow each other. It has the gaps that
// lie within those lines, and no earlier one. Limit is the most bytes that it may hold.
func LastLines(replies []wire.ReadReply, lines, limit int) wire.ReadReply {
	last := replies[len(replies)-1]
	tail := wire.ReadReply{Next: last.Next, Ended: last.Ended}
	for _, reply := range slices.Backward(replies) {
		for _, chunk := range slices.Backward(reply.Chunks) {
			from := len(chunk.Data)
			if len(tail.Chunks) == 0 && lines > 0 {
				// The last byte belongs to the last line, whether or not it is a newline.
				from = max(from-1, 0)
			}
			for lines > 0 && from >= 0 {
				if from = bytes.LastIndexByte(chunk.Data[:from], '\n'); from >= 0 {
					lines--
				}
			}
			chunk.Data = chunk.Data[min(max(from+1, len(chunk.Data)-limit), len(chunk.Data)):]
			limit -= len(chunk.Data)
			if len(chunk.Data) > 0 {
				tail.Chunks = append(tail.Chunks, chunk)
			}
		}
		if lines > 0 && limit > 0 && reply.Skipped > 0 {
			tail.Skipped, tail.Why = tail.Skipped+reply.Skipped, reply.Why
		}
	}
	slices.Reverse(tail.Chunks)
	return tail
}
