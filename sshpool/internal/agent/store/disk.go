//go:build linux

package store

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// A disk with less than lowRoom is tried with a write of trialSize.
const (
	lowRoom   = 1 << 20
	trialSize = 16 << 10
)

// Full reports whether the disk that holds a folder has no room left for this account.
func Full(dir string) bool {
	var disk unix.Statfs_t
	if unix.Statfs(dir, &disk) != nil || (int64(disk.Bavail)*disk.Bsize >= lowRoom && disk.Ffree > 0) {
		return false
	}
	// The counts do not settle it: root may use reserved blocks, and some file systems count nothing.
	trial, err := os.OpenFile(dir, os.O_WRONLY|unix.O_TMPFILE, 0o600)
	if err == nil {
		defer func() { _ = trial.Close() }()
		_, err = trial.Write(make([]byte, trialSize))
	}
	return errors.Is(err, unix.ENOSPC) || (errors.Is(err, unix.EOPNOTSUPP) && disk.Blocks > 0 && disk.Bavail == 0)
}

// NearlyFull reports whether a disk has so little room that a worker may have failed for want of
// it. A large write is refused while some megabytes are still free.
func NearlyFull(dir string) bool {
	var disk unix.Statfs_t
	if unix.Statfs(dir, &disk) != nil || disk.Blocks == 0 {
		return false
	}
	little := int64(disk.Bavail)*disk.Bsize < 16*lowRoom && disk.Bavail < disk.Blocks/8
	return little || (disk.Files > 0 && disk.Ffree == 0)
}
