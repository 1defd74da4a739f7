//go:build linux

package disk

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func TestAWatcherNamesWhatComesAndGoes(t *testing.T) {
	dir, names := t.TempDir(), make(chan string, 10)
	watcher := OS().Watch(func(name string) { names <- name })
	defer watcher.Close()
	watcher.Add(dir)
	watcher.Add(filepath.Join(dir, "missing"))

	require.NoError(t, WriteFile(OS(), filepath.Join(dir, "draft"), nil, 0o600))
	require.NoError(t, os.Rename(filepath.Join(dir, "draft"), filepath.Join(dir, "a.claim")))
	require.NoError(t, os.Remove(filepath.Join(dir, "a.claim")))
	assert.Equal(t, []string{"draft", "draft", "a.claim", "a.claim"}, []string{<-names, <-names, <-names, <-names})
}

func TestWithNoInotifyLeftAWatcherPolls(t *testing.T) {
	dir, names := t.TempDir(), make(chan string, 10)
	require.NoError(t, OS().Touch(dir, time.Unix(1, 0)))
	w := &watcher{fd: -1, changed: func(name string) { names <- name }, closed: make(chan struct{}), polled: map[string]bool{}}
	defer w.Close()
	w.Add(dir)
	require.NoError(t, WriteFile(OS(), filepath.Join(dir, "new"), nil, 0o600))
	assert.Empty(t, <-names)
}

func TestALockIsWaitedForUntilTheContextEnds(t *testing.T) {
	dir := t.TempDir()
	open := func() File {
		file, err := Open(OS(), dir)
		require.NoError(t, err)
		t.Cleanup(func() { _ = file.Close() })
		return file
	}
	holder, rival := open(), open()
	require.NoError(t, Lock(t.Context(), OS(), holder, time.Millisecond))
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	require.ErrorIs(t, Lock(ended, OS(), rival, time.Millisecond), context.Canceled)

	go holder.Close() //nolint:errcheck // The lock below shows that it has.
	assert.NoError(t, Lock(t.Context(), OS(), rival, time.Millisecond))
}

func TestASizeCountsAFileOnceAndFollowsNoLink(t *testing.T) {
	dir, outside := t.TempDir(), t.TempDir()
	content := bytes.Repeat([]byte("pool"), 1<<18)
	require.NoError(t, MkdirAll(OS(), filepath.Join(dir, "a/b"), 0o700))
	require.NoError(t, errors.Join(
		WriteFile(OS(), filepath.Join(dir, "a/b/file"), content, 0o600), WriteFile(OS(), filepath.Join(outside, "file"), content, 0o600),
		os.Link(filepath.Join(dir, "a/b/file"), filepath.Join(dir, "again")), os.Symlink(outside, filepath.Join(dir, "link")),
	))
	assert.InDelta(t, 1<<20, Size(OS(), dir), 1<<16)
}

func TestAFolderCannotBeMadeWhereAFileIs(t *testing.T) {
	file := filepath.Join(t.TempDir(), "file")
	require.NoError(t, WriteFile(OS(), file, nil, 0o600))
	assert.Error(t, MkdirAll(OS(), file, 0o700))
	assert.ErrorIs(t, MkdirAll(OS(), filepath.Join(file, "below"), 0o700), unix.ENOTDIR)
	assert.NoError(t, MkdirAll(OS(), filepath.Dir(file), 0o700))
}
