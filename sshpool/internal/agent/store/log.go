//go:build linux

package store

import (
	"errors"
	"io"
	"io/fs"
	"math"
	"os"
	"slices"

	"github.com/pool/pool/sshpool/internal/agent/disk"
	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/wire"
)

// A log is cut into segments that are named for their offset. When one is full, the oldest are
// dropped for as long as keptSize is left without them.
const (
	segmentSize = 4 << 20
	keptSize    = 3 * segmentSize
	// mostSegments bounds the short ones that a disk leaves if it is full again and again.
	mostSegments = 64
	// backlogSize is how much output waits in memory for a disk that takes none.
	backlogSize = 4 << 20
	// mostUnread is how far a worker may get ahead of its reader.
	mostUnread = 15 << 20
	// spareFactor stretches keptSize and backlogSize for unread output of a process that cannot be held up.
	spareFactor = 2

	// NoReader as a log's Consumed lets it drop any output that is past its cap.
	NoReader = math.MaxInt64
)

// Log is the writing end of a log. Offsets count all output, so that what the disk did not
// take shows as a gap. It is not safe for concurrent use.
type Log struct {
	// End is the offset after the last chunk.
	End int64
	// Consumed is how far the log's one reader has come.
	Consumed int64

	fsys     disk.FS
	dir      string
	segments []segment
	// backlog is the chunks before End that the disk has not taken.
	backlog []byte
	trouble error
	dropped bool
}

// segment keeps its file open, so that its content outlasts a cleaner.
type segment struct {
	start, size int64
	file        disk.File
}

func (s segment) end() int64 { return s.start + s.size }

// OpenLog continues the log in a folder, or begins it.
func OpenLog(fsys disk.FS, dir string) *Log {
	log := &Log{fsys: fsys, dir: dir, Consumed: NoReader}
	for _, s := range listSegments(fsys, dir) {
		// One unused offset makes the next chunk begin a segment, as this one may end in half a chunk.
		log.End = s.end() + 1
		if file, err := disk.Open(fsys, segmentPath(dir, s.start)); err == nil {
			s.file = file
			log.segments = append(log.segments, s)
		}
	}
	return log
}

func (l *Log) backlogStart() int64 { return l.End - int64(len(l.backlog)) }

// Full reports whether more output would soon push out some that the reader has not had.
func (l *Log) Full() bool {
	unread := l.End - l.Consumed
	return unread >= mostUnread || min(unread, int64(len(l.backlog))) >= backlogSize
}

// UnreadInMemory reports whether the reader has yet to read output that is in memory only.
func (l *Log) UnreadInMemory() bool { return len(l.backlog) > 0 && l.Consumed < l.End }

// Trouble is why some output is not in the files, or nil if all is that the cap allows.
func (l *Log) Trouble() error {
	if len(l.backlog) == 0 && !l.dropped {
		return nil
	}
	return l.trouble
}

// Append adds a chunk. If the disk does not take it, it waits in memory.
func (l *Log) Append(chunk wire.Chunk) {
	l.backlog = appendChunk(l.backlog, chunk)
	l.End += int64(chunkHead + len(chunk.Data))
	l.flush()
	for len(l.backlog) > backlogSize {
		if l.backlogStart() >= l.Consumed && len(l.backlog) <= spareFactor*backlogSize {
			break
		}
		l.backlog, l.dropped = l.backlog[chunkSize(l.backlog):], true
	}
}

func (l *Log) flush() {
	for len(l.backlog) > 0 {
		size := chunkSize(l.backlog)
		if err := l.write(l.backlogStart(), l.backlog[:size]); err != nil {
			l.trouble = cause(err)
			return
		}
		l.backlog = l.backlog[size:]
	}
	l.backlog = nil
}

// write stores a chunk whole or not at all.
func (l *Log) write(offset int64, framed []byte) error {
	if n := len(l.segments); n > 0 && l.segments[n-1].end() == offset && l.segments[n-1].size < segmentSize {
		last := &l.segments[n-1]
		if _, err := last.file.WriteAt(framed, last.size); err != nil {
			// If this fails too, readers still pass over half a chunk at the end of a file.
			_ = last.file.Truncate(last.size)
			return err
		}
		last.size += int64(len(framed))
		return nil
	}
	l.dropOldest()
	file, err := l.create(offset, func(file disk.File) error {
		_, err := file.Write(framed)
		return err
	})
	if err == nil {
		l.segments = append(l.segments, segment{start: offset, size: int64(len(framed)), file: file})
	}
	return err
}

// create leaves no file if it cannot be filled.
func (l *Log) create(offset int64, fill func(disk.File) error) (disk.File, error) {
	if err := disk.MkdirAll(l.fsys, l.dir, 0o700); err != nil {
		return nil, err
	}
	file, err := l.fsys.OpenFile(segmentPath(l.dir, offset), os.O_RDWR|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return nil, err
	}
	if err := fill(file); err != nil {
		_, _ = file.Close(), l.fsys.Remove(segmentPath(l.dir, offset))
		return nil, err
	}
	return file, nil
}

func (l *Log) dropOldest() {
	for len(l.segments) > 0 {
		oldest, keep := l.segments[0], int64(keptSize)
		if oldest.end() > l.Consumed {
			keep *= spareFactor
		}
		if totalSize(l.segments[1:]) < keep && len(l.segments) < mostSegments {
			return
		}
		_, _ = oldest.file.Close(), l.fsys.Remove(segmentPath(l.dir, oldest.start))
		l.segments = l.segments[1:]
	}
}

// Repair writes again the files that were deleted, and the output that the disk had refused.
func (l *Log) Repair() {
	for i := range l.segments {
		s := &l.segments[i]
		if _, err := l.fsys.Lstat(segmentPath(l.dir, s.start)); !errors.Is(err, fs.ErrNotExist) {
			continue
		}
		file, err := l.create(s.start, func(file disk.File) error {
			_, err := io.Copy(file, io.NewSectionReader(s.file, 0, s.size))
			return err
		})
		if err == nil {
			_ = s.file.Close()
			s.file = file
		}
	}
	l.flush()
}

// From returns the first output that is left from the offset on, wherever it is.
func (l *Log) From(offset int64) record.Excerpt {
	excerpt := l.Unwritten()
	for _, s := range l.segments {
		from := max(s.start, offset)
		if data, _ := readChunks(s.file, from-s.start, min(s.end()-from, readSize)); len(data) > 0 {
			excerpt.Offset, excerpt.Data = from, data
			return excerpt
		}
	}
	from := min(max(excerpt.Offset, offset), l.End)
	rest := excerpt.Data[from-excerpt.Offset:]
	excerpt.Offset, excerpt.Data = from, slices.Clone(wholeChunks(rest[:min(len(rest), readSize)]))
	return excerpt
}

// Unwritten is the end of the log, from where the files stop. It is valid until the log is next used.
func (l *Log) Unwritten() record.Excerpt {
	excerpt := record.Excerpt{Offset: l.backlogStart(), Data: l.backlog}
	if err := l.Trouble(); err != nil {
		excerpt.Trouble = err.Error()
	}
	return excerpt
}

// cause leaves out the path, which the user did not choose.
func cause(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}
