package transport

import (
	"os"
	"sync"
	"syscall"
)

// stamp tells one version of a file from the next. A missing file has the zero stamp.
type stamp struct {
	inode          uint64
	size, modified int64
	mode           os.FileMode
}

func stampOf(path string) stamp {
	info, err := os.Stat(path)
	if err != nil {
		return stamp{}
	}
	s := stamp{size: info.Size(), modified: info.ModTime().UnixNano(), mode: info.Mode()}
	if stat, ok := info.Sys().(*syscall.Stat_t); ok {
		s.inode = stat.Ino
	}
	return s
}

func stampAll(paths []string) []stamp {
	stamps := make([]stamp, len(paths))
	for i, path := range paths {
		stamps[i] = stampOf(path)
	}
	return stamps
}

// fileCache parses each file once, and again when it has changed.
type fileCache[T any] struct {
	mu    sync.Mutex
	files map[string]cachedFile[T]
}

type cachedFile[T any] struct {
	stamp stamp
	value T
}

func (c *fileCache[T]) load(path string, parse func(text []byte) T) (T, error) {
	now := stampOf(path) // Taken first, so that a write during the read counts as a change.
	c.mu.Lock()
	defer c.mu.Unlock()
	if file, ok := c.files[path]; ok && file.stamp == now {
		return file.value, nil
	}
	text, err := os.ReadFile(path)
	if err != nil {
		var none T
		return none, err
	}
	if c.files == nil {
		c.files = map[string]cachedFile[T]{}
	}
	c.files[path] = cachedFile[T]{stamp: now, value: parse(text)}
	return c.files[path].value, nil
}
