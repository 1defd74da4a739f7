// Package shipment is the master's side of moving files: it lists and hashes what a worker
// needs, reads it out for a host that lacks it, and unpacks what a host sends back.
package shipment

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/moby/patternmatcher"

	"github.com/pool/pool/deploy"
	"github.com/pool/pool/sshpool/internal/agent/wire"
)

// MaxFiles bounds the entries of one worker, whose list travels in one message.
const MaxFiles = 200_000

// Manifest lists a worker's files, and has none of their content. Hosts store a sweep's, so it only
// ever gains fields.
type Manifest struct {
	// Platforms, unless nil, are those that the worker's program can run on.
	Platforms []string
	// Digest changes when any name, mode or content does.
	Digest string
	// Entries are for all platforms, and Programs has one more for each.
	Entries  []wire.File
	Programs map[string]wire.File
}

// Shipment is a worker's files as they were at one moment.
type Shipment struct {
	Manifest
	// LeftOut are the sockets, pipes and devices among the files, which cannot be sent.
	LeftOut []string

	sources map[string]string
	// origins has each entry by the real, absolute path that it was read from, and packed is when.
	origins map[string]wire.File
	packed  time.Time
}

// Files lists the work folder for a platform, each folder before its contents.
func (m *Manifest) Files(platform string) []wire.File {
	if program, ok := m.Programs[platform]; ok {
		others := slices.DeleteFunc(slices.Clone(m.Entries), func(f wire.File) bool { return f.Path == program.Path })
		return append(others, program)
	}
	return m.Entries
}

// Program is the path in the work folder of the platform's entry in Programs, or "".
func (m *Manifest) Program(platform string) string { return m.Programs[platform].Path }

// Blobs lists the distinct contents of Files.
func (m *Manifest) Blobs(platform string) []wire.Blob { return blobsOf(m.Files(platform)) }

// AllBlobs is Blobs for all platforms.
func (m *Manifest) AllBlobs() []wire.Blob {
	return blobsOf(slices.AppendSeq(slices.Clone(m.Entries), maps.Values(m.Programs)))
}

func blobsOf(files []wire.File) (blobs []wire.Blob) {
	seen := map[string]bool{}
	for _, file := range files {
		if file.Blob.Hash != "" && !seen[file.Blob.Hash] {
			seen[file.Blob.Hash], blobs = true, append(blobs, file.Blob)
		}
	}
	return blobs
}

// item is an entry before it is hashed.
type item struct {
	file   wire.File
	source string
	// origin is the source as an absolute path with no link in it, or empty if it was not listed as a file.
	origin string
	info   fs.FileInfo
}

// Pack lists and hashes a worker's files and programs.
func (h *Hasher) Pack(ctx context.Context, w deploy.Worker) (*Shipment, error) {
	packed, items := time.Now(), map[string]*item{}
	var leftOut []string
	for _, entry := range w.Files {
		if err := list(ctx, entry, items, func(path string) { leftOut = append(leftOut, path) }); err != nil {
			return nil, fmt.Errorf("files: %w", err)
		}
	}
	programs, err := listPrograms(w.Programs)
	if err != nil {
		return nil, fmt.Errorf("programs: %w", err)
	}
	all := slices.Concat(slices.Collect(maps.Values(items)), slices.Collect(maps.Values(programs)))
	if err := h.hashAll(ctx, all); err != nil {
		return nil, fmt.Errorf("files: %w", err)
	}
	s := &Shipment{LeftOut: leftOut, sources: map[string]string{}, origins: map[string]wire.File{}, packed: packed}
	s.Programs = map[string]wire.File{}
	for _, it := range all {
		s.origins[it.origin] = it.file
		s.sources[it.file.Blob.Hash] = it.source
	}
	digest := sha256.New()
	for _, name := range slices.Sorted(maps.Keys(items)) {
		s.Entries = append(s.Entries, items[name].file)
		_, _ = fmt.Fprintf(digest, "%q\n", fmt.Sprint(items[name].file))
	}
	for _, platform := range slices.Sorted(maps.Keys(programs)) {
		s.Programs[platform], s.Platforms = programs[platform].file, append(s.Platforms, platform)
		_, _ = fmt.Fprintln(digest, platform, programs[platform].file.Blob.Hash)
	}
	s.Digest = hex.EncodeToString(digest.Sum(nil))
	if len(programs) == 0 && w.Workdir == "" && strings.Contains(w.Command[0], "/") {
		if it := items[path.Clean(w.Command[0])]; it != nil && it.info != nil && it.info.Mode().IsRegular() {
			s.Platforms, err = platformsOf(it.source)
		}
	}
	return s, err
}

func list(ctx context.Context, entry deploy.File, items map[string]*item, leaveOut func(path string)) error {
	excluded, err := patternmatcher.New(entry.Exclude)
	if err != nil {
		return fmt.Errorf("exclude: %w", err)
	}
	// A symlink that is named is followed; those inside a folder are kept as they are.
	top, err := filepath.EvalSymlinks(entry.Path)
	if err != nil {
		return fmt.Errorf("cannot read %s: %w", entry.Path, cause(err))
	}
	origin := realPath(top)
	dest := path.Clean(filepath.ToSlash(cmp.Or(entry.Dest, defaultDest(entry.Path))))
	return filepath.WalkDir(top, func(source string, found fs.DirEntry, err error) error {
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
		name, _ := filepath.Rel(top, source)
		it := &item{source: source, origin: filepath.Join(origin, name)}
		if skip, _ := excluded.MatchesOrParentMatches(name); skip && name != "." {
			if found.IsDir() && !excluded.Exclusions() {
				return fs.SkipDir
			}
			return nil
		}
		if name == "." && !found.IsDir() && (dest == "." || strings.HasSuffix(entry.Dest, "/")) {
			name = filepath.Base(entry.Path)
		}
		if found.Type()&^(fs.ModeDir|fs.ModeSymlink) != 0 {
			if source == top {
				return fmt.Errorf("%s is neither a file nor a folder", entry.Path)
			}
			leaveOut(source)
			return nil
		}
		return add(items, path.Join(dest, filepath.ToSlash(name)), it, found)
	})
}

// realPath resolves as much of a path as exists.
func realPath(path string) string {
	if !filepath.IsAbs(path) {
		// Join would take ".." away before the links are resolved.
		here, _ := os.Getwd()
		path = here + "/" + path
	}
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	if parent, name := filepath.Split(strings.TrimRight(path, "/")); parent != "" {
		return filepath.Join(realPath(parent), name)
	}
	return path
}

func cause(err error) error {
	if pathErr, ok := err.(*fs.PathError); ok { //nolint:errorlint // Only the outermost layer is to go.
		return pathErr.Err
	}
	return err
}

func defaultDest(source string) string {
	if base := filepath.Base(source); base != "." && base != ".." && !strings.HasSuffix(source, "/") {
		return base
	}
	return "."
}

func add(items map[string]*item, name string, it *item, found fs.DirEntry) error {
	if name == "." {
		return nil
	}
	info, err := found.Info()
	if err != nil {
		return err
	}
	source := it.source
	it.file, it.info = wire.File{Path: name, Mode: info.Mode() & (fs.ModeType | fs.ModePerm)}, info
	if info.Mode()&fs.ModeSymlink != 0 {
		if it.file.Link, err = os.Readlink(source); err != nil {
			return err
		}
	}
	if old := items[name]; old != nil && old.source != source && (!old.file.Mode.IsDir() || !info.IsDir()) {
		return fmt.Errorf("both %s and %s would be %s in the work folder", cmp.Or(old.source, "a folder"), source, name)
	}
	items[name] = it
	for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
		if old := items[dir]; old == nil {
			items[dir] = &item{file: wire.File{Path: dir, Mode: fs.ModeDir | 0o755}}
		} else if !old.file.Mode.IsDir() {
			return fmt.Errorf("%s needs a folder %s, where %s goes", source, dir, old.source)
		}
	}
	if len(items) > MaxFiles {
		return fmt.Errorf("there are more than %d; exclude some, or ship an archive", MaxFiles)
	}
	return nil
}
