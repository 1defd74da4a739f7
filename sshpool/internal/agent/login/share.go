//go:build linux

package login

import (
	"context"
	"encoding/gob"
	"io"
	"os"
	"slices"
	"time"

	"github.com/pool/pool/sshpool/internal/agent/disk"
)

// shared is what the first to capture an environment leaves for the others.
type shared struct {
	Login Login
	// Particular is set in place of a Login that was of use to its capturer alone.
	Particular bool
}

// Share returns the environment that is kept in a file. The first caller captures it while the others
// wait. If any of its entries is particular to that caller, each captures its own. So does each if
// the file cannot be had, as sharing only saves time.
func Share(ctx context.Context, fsys disk.FS, path string, capture func() (Login, error), particular func(entry string) bool) (Login, error) {
	file, err := fsys.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return capture()
	}
	defer file.Close()
	// The file is written once, so what can be read whole needs no lock.
	stored, whole := readShared(file)
	if !whole {
		if err := disk.Lock(ctx, fsys, file, 10*time.Millisecond); err != nil {
			return Login{}, err
		}
		stored, whole = readShared(file)
	}
	switch {
	case whole && stored.Particular:
		_ = file.Close()
		return capture()
	case whole:
		return stored.Login, nil
	}
	captured, err := capture()
	if err != nil {
		return Login{}, err
	}
	stored = shared{Login: captured}
	if slices.ContainsFunc(captured.Env, particular) {
		stored = shared{Particular: true}
	}
	if file.Truncate(0) == nil {
		_ = gob.NewEncoder(io.NewOffsetWriter(file, 0)).Encode(stored)
	}
	return captured, nil
}

func readShared(file disk.File) (stored shared, whole bool) {
	const most = 16 << 20
	err := gob.NewDecoder(io.NewSectionReader(file, 0, most)).Decode(&stored)
	return stored, err == nil
}
