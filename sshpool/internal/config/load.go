package config

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/knadh/koanf/v2"

	"github.com/pool/pool/internal/parse"
)

// Disk is the master's files, as far as a config needs them.
type Disk interface {
	// Read returns at most limit bytes of a file, and the absolute path of its folder.
	Read(path string, limit int) (data []byte, folder string, err error)
	// Home returns what "~" stands for.
	Home() (string, error)
}

// mergeLevels reaches from a section through a host or worker to the entries of its
// labels, env or secrets. Below that, as in one secret, a value is replaced whole.
const mergeLevels = 3

// loadTree reads a config file on top of its includes. It returns the merged top-level
// mapping, in which hosts is a mapping by name; see [field.hosts]. Where a file could not
// be read at all it is empty, because what is missing would make false problems.
func loadTree(path string, disk Disk) field {
	l := loader{config: koanf.New("\x00"), report: newReport(disk), done: map[string]bool{}}
	root := &value{kind: mapping, file: &source{name: path}}
	if err := l.load(path); err != nil {
		l.report.add(root.file, 0, "", err.Error())
	}
	if !l.broken {
		sections := l.config.Raw()
		for _, key := range topKeys.names {
			if s, ok := sections[key].(section); ok {
				root.children = append(root.children, s.Value)
			}
		}
	}
	return field{value: root, report: l.report}
}

// section is a top-level value as koanf holds it. Koanf splits the keys of nested maps
// at a delimiter, and copies deeply on each access; this keeps it from doing either.
type section struct {
	Value *value `copy:"shallow"`
}

type loader struct {
	config *koanf.Koanf
	report *report
	// open holds the chain of includes that led to the current file; done, every file seen.
	open []string
	done map[string]bool
	// broken is set once a file is missing from the merge.
	broken bool
}

// load merges a file into the config, after its includes. It reports what is wrong
// inside the file, and returns what is wrong with naming it.
func (l *loader) load(path string) error {
	if len(l.done) >= maxFiles {
		return fmt.Errorf("there are more files than the limit of %d", maxFiles)
	}
	data, folder, err := l.report.disk.Read(path, maxBytes-l.report.used.bytes+1)
	if err != nil {
		return fmt.Errorf("cannot read it: %w", err)
	}
	id := filepath.Join(folder, filepath.Base(path))
	if i := slices.Index(l.open, id); i >= 0 {
		return fmt.Errorf("the includes form a cycle: %s -> %s", strings.Join(l.open[i:], " -> "), id)
	}
	// Reading a file again would undo what the files since have laid over it.
	if l.done[id] {
		return nil
	}
	l.done[id] = true
	if l.report.used.bytes += len(data); l.report.used.bytes > maxBytes {
		return fmt.Errorf("the config is larger than the limit of %d MiB", maxBytes>>20)
	}
	l.open = append(l.open, id)
	defer func() { l.open = l.open[:len(l.open)-1] }()

	file := &source{name: path, folder: folder, order: len(l.done)}
	if err := l.config.Load(content(data), fileParser{l, file}, koanf.WithMergeFunc(mergeSections)); err != nil {
		line := 0
		if at, ok := errors.AsType[*lineError](err); ok {
			line = at.line
		}
		l.report.add(file, line, "", err.Error())
		l.broken = true
	}
	return nil
}

func (l *loader) include(f field) {
	named := map[string]bool{}
	for item := range f.items() {
		path := item.localPath()
		if path == "" || named[path] {
			continue
		}
		// Each name costs a read, even that of a file which is missing or already merged.
		if named[path] = true; len(named) > maxFiles {
			item.errorf("there are more files than the limit of %d", maxFiles)
			l.broken = true
			return
		}
		if err := l.load(path); err != nil {
			item.errorf("%s: %v", parse.Shorten(path), err)
			l.broken = true
		}
		if l.report.used.bytes > maxBytes {
			return
		}
	}
}

func mergeSections(over, base map[string]any) error {
	for key, entry := range over {
		winner, _ := entry.(section)
		if loser, ok := base[key].(section); ok {
			winner.Value = overlay(loser.Value, winner.Value, mergeLevels)
		}
		base[key] = winner
	}
	return nil
}

// content is a [koanf.Provider] of a file that is already read.
type content []byte

func (c content) ReadBytes() ([]byte, error)  { return c, nil }
func (content) Read() (map[string]any, error) { return nil, errors.ErrUnsupported }

// fileParser is a [koanf.Parser] that keeps scalars as text. The stock one turns 12.10
// into 12.1 and 010 into 8, and forgets the lines.
type fileParser struct {
	loader *loader
	file   *source
}

// Unmarshal loads the file's includes before it returns, so that the file lands on top.
func (p fileParser) Unmarshal(data []byte) (map[string]any, error) {
	root, err := parseYAML(data, p.file, p.loader.report)
	if err != nil {
		return nil, err
	}
	if root.kind != mapping {
		return nil, &lineError{root.line, fmt.Sprintf(`the file holds %s, not keys; list the machines under "hosts:"`, root.kind)}
	}
	sections := map[string]any{}
	for key, f := range (field{value: root, report: p.loader.report}).keys(topKeys) {
		switch key {
		case "include":
			p.loader.include(f)
		case "hosts":
			sections[key] = section{hostsByName(f)}
		default:
			sections[key] = section{f.value}
		}
	}
	return sections, nil
}

func (fileParser) Marshal(map[string]any) ([]byte, error) { return nil, errors.ErrUnsupported }
