//go:build linux

package store

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/pool/pool/sshpool/internal/agent/wire"
)

func tree(t *testing.T, files map[string]string) string {
	dir := t.TempDir()
	for name, content := range files {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755))
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644))
	}
	return dir
}

// sent has a word for each piece. Meanwhile is called after each.
func sent(t *testing.T, dir string, args wire.FetchArgs, meanwhile func(wire.Piece)) (words []string, pieces []wire.Piece) {
	require.NoError(t, Send(dir, args, func(piece wire.Piece) error {
		word := piece.Name + map[wire.PieceKind]string{wire.PieceFolder: "/", wire.PieceMissed: "!", wire.PieceSpecial: "|", wire.PieceEnd: "end"}[piece.Kind]
		if piece.Offset > 0 {
			word += "+"
		}
		if piece.Changed {
			word += "*"
		}
		words, pieces = append(words, word), append(pieces, piece)
		if meanwhile != nil {
			meanwhile(piece)
		}
		return nil
	}))
	return words, pieces
}

func TestAFetchGoesOnAfterAnyPiece(t *testing.T) {
	// "a-b" sorts before "a/x" as text, and comes after it in a walk.
	dir := tree(t, map[string]string{"a/x": "1", "a/y/z": strings.Repeat("2", partSize+1), "a-b": "", "b/c": "3"})
	all, pieces := sent(t, dir, wire.FetchArgs{}, nil)
	require.Equal(t, []string{"./", "a/", "a/x", "a/y/", "a/y/z", "a/y/z+", "a-b", "b/", "b/c", "end"}, all)
	for i, piece := range pieces[:len(pieces)-1] {
		after := wire.Progress{Name: piece.Name}
		if end := piece.Offset + int64(len(piece.Data)); end < piece.Size {
			after = wire.Progress{Name: piece.Name, Offset: end, Size: piece.Size, ModTime: piece.ModTime}
		}
		rest, _ := sent(t, dir, wire.FetchArgs{After: after}, nil)
		assert.Equal(t, all[i+1:], rest)
	}
	rest, _ := sent(t, dir, wire.FetchArgs{After: wire.Progress{Name: "a/y/z", Offset: partSize, Size: partSize + 1}}, nil)
	assert.Equal(t, all[4:], rest, "a file with another time begins again")
}

func TestATreeThatChangesIsSentAsFarAsItCanBe(t *testing.T) {
	large := strings.Repeat("x", partSize+1)
	dir := tree(t, map[string]string{"a": "", "deleted": "", "gone/x": "", "grown": large, "shrunk": large, "z": ""})
	require.NoError(t, unix.Mkfifo(filepath.Join(dir, "pipe"), 0o600))
	words, _ := sent(t, dir, wire.FetchArgs{}, func(piece wire.Piece) {
		path := filepath.Join(dir, piece.Name)
		switch piece.Name {
		case "a":
			require.NoError(t, errors.Join(os.Remove(filepath.Join(dir, "deleted")), os.RemoveAll(filepath.Join(dir, "gone"))))
		case "grown":
			require.NoError(t, errors.Join(os.Truncate(path, 2*partSize), os.Chtimes(path, time.Time{}, time.Unix(1, 0))))
		case "shrunk":
			require.NoError(t, os.Truncate(path, 0))
		}
	})
	assert.Equal(t, []string{"./", "a", "deleted!", "gone!", "grown", "grown+*", "pipe|", "shrunk", "shrunk!", "z", "end"}, words)
}

func TestAFileWithTheContentThatTheMasterNamesIsNotSent(t *testing.T) {
	dir := tree(t, map[string]string{"same": "old", "edited": "new", "runs": "old"})
	require.NoError(t, errors.Join(os.Chmod(filepath.Join(dir, "same"), 0o644), os.Chmod(filepath.Join(dir, "runs"), 0o755)))
	old := wire.File{Mode: 0o644, Blob: wire.Blob{Hash: fmt.Sprintf("%x", sha256.Sum256([]byte("old"))), Size: 3}}
	words, _ := sent(t, dir, wire.FetchArgs{Unless: map[string]wire.File{"runs": old, "same": old, "edited": old}}, nil)
	assert.Equal(t, []string{"./", "edited", "runs", "end"}, words)
}
