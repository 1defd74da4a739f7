//go:build linux

// Package store keeps the bulky things of a host: the cache of shipped files, the work
// folders made from it, and the logs.
package store

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/pool/pool/sshpool/internal/agent/wire"
)

// The cache keeps at most maxCache, and a quarter of the room that the disk has for it.
// What was asked for within inUse is spared: a start may be about to copy it.
const (
	maxCache = 20 << 30
	inUse    = 10 * time.Minute
)

// Cache is a folder of files, each named for the hash of its content.
type Cache string

// CacheIn is the cache in an account's data folder.
func CacheIn(data string) Cache { return Cache(filepath.Join(data, "cache")) }

func (c Cache) path(blob wire.Blob) string { return filepath.Join(string(c), filepath.Base(blob.Hash)) }

// Missing returns the blobs that the cache lacks, and counts the others as just used.
func (c Cache) Missing(blobs []wire.Blob) []wire.Blob {
	now := time.Now()
	return slices.DeleteFunc(blobs, func(blob wire.Blob) bool {
		info, err := os.Stat(c.path(blob))
		return err == nil && info.Size() == blob.Size && os.Chtimes(c.path(blob), now, now) == nil
	})
}

// Put reads a blob's bytes. It gets its name only when all are there and match the hash.
func (c Cache) Put(blob wire.Blob, from io.Reader, buffer []byte) error {
	if err := os.MkdirAll(string(c), 0o700); err != nil {
		return err
	}
	draft, err := os.CreateTemp(string(c), ".draft-")
	if err != nil {
		return err
	}
	hash := sha256.New()
	n, err := io.CopyBuffer(io.MultiWriter(draft, hash), io.LimitReader(from, blob.Size), buffer)
	err = errors.Join(err, draft.Chmod(0o400), draft.Close())
	switch {
	case err != nil:
	case n < blob.Size:
		err = io.ErrUnexpectedEOF
	case hex.EncodeToString(hash.Sum(nil)) != blob.Hash:
		err = errors.New("a file changed while it was being sent")
	default:
		err = os.Rename(draft.Name(), c.path(blob))
	}
	if err != nil {
		_ = os.Remove(draft.Name())
		return fmt.Errorf("storing a file: %w", err)
	}
	return nil
}

// Trim makes room for incoming bytes within the cache's bound.
func (c Cache) Trim(incoming int64) {
	var disk unix.Statfs_t
	if unix.Statfs(string(c), &disk) != nil {
		return
	}
	files, size := c.contents()
	c.trim(files, size+incoming-min(maxCache, (int64(disk.Bavail)*disk.Bsize+size)/4))
}

func (c Cache) contents() (files []fs.FileInfo, size int64) {
	entries, _ := os.ReadDir(string(c))
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			files, size = append(files, info), size+info.Size()
		}
	}
	return files, size
}

// trim removes the least recently used files until excess is gone, and abandoned drafts.
func (c Cache) trim(files []fs.FileInfo, excess int64) {
	slices.SortFunc(files, func(a, b fs.FileInfo) int { return a.ModTime().Compare(b.ModTime()) })
	for _, file := range files {
		if time.Since(file.ModTime()) > inUse && (excess > 0 || file.Name()[0] == '.') {
			_ = os.Remove(filepath.Join(string(c), file.Name()))
			excess -= file.Size()
		}
	}
}
