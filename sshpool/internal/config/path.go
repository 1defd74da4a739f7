package config

import (
	"path/filepath"
	"strings"

	"github.com/pool/pool/internal/parse"
)

// localPath reads a path on the master, and makes it absolute: "~" is the home, and a
// relative path starts at the file that holds it.
func (f field) localPath() string {
	path := f.Text()
	switch {
	case path == "":
		return ""
	case strings.ContainsRune(path, 0):
		f.errorf("a path cannot hold a NUL byte")
	case path == "~" || strings.HasPrefix(path, "~/"):
		home, err := f.report.disk.Home()
		if err == nil {
			return filepath.Join(home, path[1:])
		}
		f.errorf("cannot expand ~: %v", err)
	case path[0] == '~' || path[0] == '$':
		f.errorf("only ~/ is expanded in a path, and %s is not; write it in full", parse.Quote(path))
	case filepath.IsAbs(path):
		return filepath.Clean(path)
	default:
		return filepath.Join(f.value.file.folder, path)
	}
	return ""
}

// HostPath reads a path on a host, as it stands. To YAML a bare "~" is null, but whoever
// types it here means the home.
func (f field) HostPath() string {
	if f.isNull() && f.value.text == "~" {
		return "~"
	}
	return f.Text()
}

// shippedPath is localPath, but keeps the ending that asks for a folder's contents.
func (f field) shippedPath() string {
	path, typed := f.localPath(), f.value.text
	if path != "" && (typed == "." || strings.HasSuffix(typed, "/") || strings.HasSuffix(typed, "/.")) {
		return strings.TrimSuffix(path, "/") + "/"
	}
	return path
}
