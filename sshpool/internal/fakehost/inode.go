//go:build linux

package fakehost

import (
	"bytes"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Space is what a host's disk takes.
type Space int

// A Full disk takes no new block, so it still has room for empty files and in the last block of others.
const (
	Roomy Space = iota
	Full
	ReadOnly
)

const blockSize = 4096

func blocks(size int) int { return (size + blockSize - 1) / blockSize }

// inode is a file, a folder or a symlink. The host's lock guards it.
type inode struct {
	number  uint64
	uid     int
	mode    fs.FileMode
	changed time.Time
	// A symlink's target is its data. The synced fields are what a power cut leaves.
	data, syncedData       []byte
	entries, syncedEntries map[string]*inode
	// dirty is set while entries may differ from syncedEntries.
	dirty bool

	flocks   map[*file]int
	bytes    map[*file]int64
	watchers map[*watcher]bool
}

func newFolder(uid int, number uint64) *inode {
	return &inode{number: number, uid: uid, mode: fs.ModeDir | 0o755, entries: map[string]*inode{}, syncedEntries: map[string]*inode{}, dirty: true}
}

// link adds an entry to a folder, or with nil removes it.
func (n *inode) link(name string, child *inode) {
	if child == nil {
		delete(n.entries, name)
	} else {
		n.entries[name] = child
	}
	n.changed, n.dirty = time.Now(), true
	for w := range n.watchers {
		w.changed(name)
	}
}

func (n *inode) sync() {
	n.syncedData = bytes.Clone(n.data)
	if n.dirty {
		n.syncedEntries, n.dirty = maps.Clone(n.entries), false
	}
}

// forget is a power cut for a tree.
func (n *inode) forget(lucky func() bool) {
	if lucky() || n.mode&fs.ModeSymlink != 0 {
		n.sync()
	}
	n.data, n.entries = bytes.Clone(n.syncedData), maps.Clone(n.syncedEntries)
	for _, name := range slices.Sorted(maps.Keys(n.entries)) {
		n.entries[name].forget(lucky)
	}
}

func (n *inode) info(name string) fs.FileInfo {
	stat := syscall.Stat_t{Ino: n.number, Nlink: 1, Uid: uint32(n.uid), Size: int64(len(n.data)), Blocks: int64(blocks(len(n.data))) * blockSize / 512}
	return &info{name: name, mode: n.mode, changed: n.changed, stat: stat}
}

type info struct {
	name    string
	mode    fs.FileMode
	changed time.Time
	stat    syscall.Stat_t
}

func (i *info) Name() string       { return i.name }
func (i *info) Size() int64        { return i.stat.Size }
func (i *info) Mode() fs.FileMode  { return i.mode }
func (i *info) ModTime() time.Time { return i.changed }
func (i *info) IsDir() bool        { return i.mode.IsDir() }
func (i *info) Sys() any           { return &i.stat }

// place is where a path leads. Its node is nil if only the folder exists.
type place struct {
	folder *inode
	name   string
	node   *inode
}

// lookUp follows no symlink. It is called with the lock held.
func (h *Host) lookUp(path string) (place, error) {
	at := place{node: h.root}
	for name := range strings.SplitSeq(path, "/") {
		switch {
		case name == "":
			continue
		case at.node == nil:
			return place{}, unix.ENOENT
		case !at.node.mode.IsDir():
			return place{}, unix.ENOTDIR
		}
		at = place{folder: at.node, name: name, node: at.node.entries[name]}
	}
	return at, nil
}

// SetSpace fills the disk, turns it read-only, or mends it.
func (h *Host) SetSpace(space Space) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.space = space
}

// Delete is rm -rf.
func (h *Host) Delete(path string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if at, _ := h.lookUp(path); at.node != nil {
		at.removeAll()
	}
}

func (at place) removeAll() {
	for name, child := range at.node.entries {
		place{at.node, name, child}.removeAll()
	}
	at.folder.link(at.name, nil)
}

// Files returns the content of each file below a folder, by its path.
func (h *Host) Files(dir string) map[string]string {
	h.mu.Lock()
	defer h.mu.Unlock()
	found := map[string]string{}
	var walk func(path string, n *inode)
	walk = func(path string, n *inode) {
		if n.mode.IsRegular() {
			found[path] = string(n.data)
		}
		for name, child := range n.entries {
			walk(path+"/"+name, child)
		}
	}
	if at, _ := h.lookUp(dir); at.node != nil {
		walk(strings.TrimSuffix(dir, "/"), at.node)
	}
	return found
}
