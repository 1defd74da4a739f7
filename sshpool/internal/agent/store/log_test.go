//go:build linux

package store

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pool/pool/sshpool/internal/agent/disk"
	"github.com/pool/pool/sshpool/internal/agent/wire"
)

func textOf(chunks []wire.Chunk) string {
	var text strings.Builder
	for _, chunk := range chunks {
		text.Write(chunk.Data)
	}
	return text.String()
}

// readAll reads to the end, and returns the text and how much was skipped.
func readAll(read func(offset int64) wire.ReadReply) (text string, skipped int64) {
	var chunks []wire.Chunk
	for offset := int64(0); ; {
		reply := read(offset)
		chunks, skipped, offset = append(chunks, reply.Chunks...), skipped+reply.Skipped, reply.Next
		if len(reply.Chunks) == 0 {
			return textOf(chunks), skipped
		}
	}
}

func fromFiles(t *testing.T, dir string) (string, int64) {
	return readAll(func(offset int64) wire.ReadReply {
		reply, err := ReadLog(disk.OS(), dir, offset)
		require.NoError(t, err)
		return reply
	})
}

func fromWriter(log *Log) (string, int64) {
	return readAll(func(offset int64) wire.ReadReply { return ReadExcerpt(log.From(offset), offset) })
}

// blockedLog has a file where its folder should be, until unblock is called.
func blockedLog(t *testing.T) (log *Log, unblock func()) {
	dir := filepath.Join(t.TempDir(), "log")
	require.NoError(t, os.WriteFile(dir, nil, 0o600))
	return OpenLog(disk.OS(), dir), func() { require.NoError(t, os.Remove(dir)) }
}

var fullChunk = wire.Chunk{Data: []byte(strings.Repeat("x", MaxChunk))}

func TestALogGoesOnAfterItsWriterWasKilledMidChunk(t *testing.T) {
	dir := t.TempDir()
	OpenLog(disk.OS(), dir).Append(wire.Chunk{Data: []byte("first")})
	require.NoError(t, os.Truncate(segmentPath(dir, 0), chunkHead+5+2))
	OpenLog(disk.OS(), dir).Append(wire.Chunk{Stderr: true, Data: []byte("second")})
	first, err := ReadLog(disk.OS(), dir, 0)
	require.NoError(t, err)
	second, err := ReadLog(disk.OS(), dir, first.Next)
	require.NoError(t, err)
	assert.Equal(t, []wire.Chunk{{Data: []byte("first")}, {Stderr: true, Data: []byte("second")}}, append(first.Chunks, second.Chunks...))
}

func TestACappedLogSaysSo(t *testing.T) {
	log := OpenLog(disk.OS(), t.TempDir())
	for range 5 * segmentSize / MaxChunk {
		log.Append(fullChunk)
	}
	reply, err := ReadLog(disk.OS(), log.dir, 0)
	require.NoError(t, err)
	assert.Equal(t, capped, reply.Why)
	assert.InDelta(t, segmentSize, reply.Skipped, MaxChunk)
	assert.NoError(t, log.Trouble())
}

func TestWhatADiskRefusesIsReadFromMemoryAndWrittenLater(t *testing.T) {
	log, unblock := blockedLog(t)
	log.Append(wire.Chunk{Data: []byte("one ")})
	log.Append(wire.Chunk{Data: []byte("two")})
	require.Error(t, log.Trouble())
	text, _ := fromWriter(log)
	assert.Equal(t, "one two", text)

	unblock()
	log.Repair()
	text, skipped := fromFiles(t, log.dir)
	assert.Equal(t, "one two", text)
	assert.Zero(t, skipped)
	assert.NoError(t, log.Trouble())
}

func TestWhatMemoryCannotHoldLeavesAGapOfItsSize(t *testing.T) {
	log, unblock := blockedLog(t)
	const chunks = 2 * backlogSize / MaxChunk
	for range chunks {
		log.Append(fullChunk)
	}
	assert.False(t, log.Full(), "nobody is held up for a log with no reader")
	unblock()
	log.Repair()
	text, skipped := fromFiles(t, log.dir)
	assert.Equal(t, chunks, len(text)/MaxChunk+int(skipped)/(MaxChunk+chunkHead))
	assert.Positive(t, skipped)
	assert.Error(t, log.Trouble(), "the loss is remembered")
}

func TestAReaderMissesNothingIfTheWriterHeedsFull(t *testing.T) {
	blocked, _ := blockedLog(t)
	for name, log := range map[string]*Log{"on disk": OpenLog(disk.OS(), t.TempDir()), "in memory": blocked} {
		log.Consumed = 0
		written, read := 0, 0
		for range 3 {
			for ; !log.Full(); written += MaxChunk {
				log.Append(fullChunk)
			}
			assert.Equal(t, name == "in memory", log.UnreadInMemory())
			for log.Consumed < log.End {
				reply := ReadExcerpt(log.From(log.Consumed), log.Consumed)
				require.Zero(t, reply.Skipped, name)
				read, log.Consumed = read+len(textOf(reply.Chunks)), reply.Next
			}
			assert.False(t, log.UnreadInMemory())
		}
		assert.Equal(t, written, read, name)
	}
}

func TestADeletedLogIsWrittenAgain(t *testing.T) {
	log := OpenLog(disk.OS(), filepath.Join(t.TempDir(), "log"))
	log.Append(wire.Chunk{Data: []byte("one ")})
	require.NoError(t, os.RemoveAll(log.dir))
	log.Append(wire.Chunk{Data: []byte("two ")})
	text, _ := fromWriter(log)
	assert.Equal(t, "one two ", text)
	log.Repair()
	log.Append(wire.Chunk{Data: []byte("three")})
	text, _ = fromFiles(t, log.dir)
	assert.Equal(t, "one two three", text)
}

func TestShortenedLastWordsEndWhereTheLogDoes(t *testing.T) {
	log, _ := blockedLog(t)
	log.Append(wire.Chunk{Data: []byte("0123456789")})
	log.Append(wire.Chunk{Stderr: true, Data: []byte("abcde")})
	for limit, want := range map[int]string{0: "", 4: "", 6: "de", 9: "abcde", 13: "abcde", 15: "89abcde", 99: "0123456789abcde"} {
		short := Shorten(log.Unwritten(), limit)
		reply := ReadExcerpt(short, 0)
		assert.Equal(t, want, textOf(reply.Chunks), limit)
		assert.Equal(t, log.End, reply.Next, limit)
		assert.LessOrEqual(t, len(short.Data), limit)
		assert.Equal(t, limit < 99, reply.Skipped > 0, limit)
	}
}

func TestLastLinesAreTailsHoweverTheOutputWasCut(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 2000 {
		var text string
		var replies []wire.ReadReply
		for range 1 + random.IntN(3) {
			var reply wire.ReadReply
			for range random.IntN(4) {
				data := []byte{"a\n"[random.IntN(2)], "b\n"[random.IntN(2)], "c\n"[random.IntN(2)]}[:1+random.IntN(3)]
				reply.Chunks, text = append(reply.Chunks, wire.Chunk{Data: data}), text+string(data)
			}
			replies = append(replies, reply)
		}
		n, limit, lines := random.IntN(6), 1+random.IntN(20), slices.Collect(strings.Lines(text))
		want := strings.Join(lines[max(len(lines)-n, 0):], "")
		require.Equal(t, want[max(len(want)-limit, 0):], textOf(LastLines(replies, n, limit).Chunks), "%d lines, %d bytes of %q", n, limit, text)
	}
}

func TestLastLinesReportOnlyAGapWithinThem(t *testing.T) {
	replies := []wire.ReadReply{{Skipped: 9, Why: capped, Chunks: []wire.Chunk{{Data: []byte("a\nb\n")}}}}
	assert.Zero(t, LastLines(replies, 1, 99).Skipped)
	assert.EqualValues(t, 9, LastLines(replies, 3, 99).Skipped)
}
