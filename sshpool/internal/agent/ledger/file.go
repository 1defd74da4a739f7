//go:build linux

package ledger

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// The most that is read of a file which any account may have written, and of one's own.
const (
	maxPublicFile  = 256 << 10
	maxPrivateFile = 64 << 20
)

// WriteJSON replaces a file in one step. There is no fsync: nothing that a claim
// describes survives the power cut that could lose it.
func WriteJSON(path string, value any, mode fs.FileMode) error {
	content, err := json.Marshal(value)
	if err != nil {
		return err
	}
	draft, err := os.CreateTemp(filepath.Dir(path), ".draft-")
	if err != nil {
		return err
	}
	_, err = draft.Write(append(content, '\n'))
	if err = errors.Join(err, draft.Chmod(mode), draft.Close()); err == nil {
		err = os.Rename(draft.Name(), path)
	}
	if err != nil {
		_ = os.Remove(draft.Name())
	}
	return err
}

// ReadJSON reads a file of this account's.
func ReadJSON(path string, into any) error {
	_, err := readJSON(path, into, maxPrivateFile)
	return err
}

// readJSON trusts nothing: a symlink, a FIFO or an enormous file is an error, at once.
func readJSON(path string, into any, limit int64) (size int64, err error) {
	file, err := os.OpenFile(path, os.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0)
	if err != nil {
		return 0, err
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	switch {
	case err != nil:
		return 0, err
	case !info.Mode().IsRegular():
		return 0, fmt.Errorf("%s is not a plain file", path)
	case info.Size() > limit:
		return 0, fmt.Errorf("%s is larger than %d bytes", path, limit)
	}
	content := make([]byte, info.Size())
	if _, err = io.ReadFull(file, content); err == nil {
		err = json.Unmarshal(content, into)
	}
	if err != nil {
		return 0, fmt.Errorf("%s is damaged", path)
	}
	return info.Size(), nil
}
