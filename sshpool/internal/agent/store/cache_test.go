//go:build linux

package store

import (
	"crypto/sha256"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pool/pool/sshpool/internal/agent/disk"
	"github.com/pool/pool/sshpool/internal/agent/wire"
)

func blobOf(content string) wire.Blob {
	return wire.Blob{Hash: fmt.Sprintf("%x", sha256.Sum256([]byte(content))), Size: int64(len(content))}
}

func TestOnlyWholeAndRightContentEntersTheCache(t *testing.T) {
	cache, blob := CacheIn(disk.OS(), t.TempDir()), blobOf("content")
	require.Error(t, cache.Put(blob, strings.NewReader("cont"), nil))
	require.ErrorContains(t, cache.Put(blob, strings.NewReader("CONTENT"), nil), "changed")
	files := disk.List(disk.OS(), cache.Dir)
	assert.Empty(t, files)
	require.NoError(t, cache.Put(blob, strings.NewReader("content and the next file"), nil))
	assert.Empty(t, cache.Missing([]wire.Blob{blob}))
}

func TestTheCacheShedsWhatWasUsedLongestAgoButNothingInUse(t *testing.T) {
	cache := CacheIn(disk.OS(), t.TempDir())
	blobs := []wire.Blob{blobOf("oldest"), blobOf("old"), blobOf("new")}
	for i, content := range []string{"oldest", "old", "new"} {
		require.NoError(t, cache.Put(blobs[i], strings.NewReader(content), nil))
		used := time.Now().Add(time.Duration(i-2) * time.Hour)
		require.NoError(t, os.Chtimes(cache.path(blobs[i]), used, used))
	}
	files := disk.List(disk.OS(), cache.Dir)
	cache.trim(files, 1)
	assert.NoFileExists(t, cache.path(blobs[0]))
	assert.FileExists(t, cache.path(blobs[1]))
	cache.Trim(maxCache)
	assert.Equal(t, blobs[:2], cache.Missing(slices.Clone(blobs)))
}
