//go:build linux

package spool

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/pool/pool/sshpool/internal/agent/disk"
	"github.com/pool/pool/sshpool/internal/agent/ledger"
	"github.com/pool/pool/sshpool/internal/agent/record"
)

// journal is a sweep's file of entries, a line each, with what they add up to as far as it was read.
// The agents and the dispatcher all append to it, under a flock on the file.
type journal struct {
	fsys disk.FS
	path string
	size int

	*table
	// read is the length of the whole lines that the table has.
	read int64
}

func newJournal(fsys disk.FS, path string, size int) *journal {
	return &journal{fsys: fsys, path: path, size: size, table: newTable(size)}
}

// current reports whether the table has all that the file has.
func (j *journal) current() bool {
	info, err := j.fsys.Lstat(j.path)
	return err == nil && info.Size() == j.read
}

// locked brings the table up to date, and runs do while no other process can append.
func (j *journal) locked(do func() error) error {
	file, err := disk.Open(j.fsys, j.path)
	if err != nil {
		return err
	}
	defer file.Close()
	ctx, cancel := context.WithTimeout(context.Background(), ledger.LockWait)
	defer cancel()
	if err := disk.Lock(ctx, j.fsys, file, 5*time.Millisecond); err != nil {
		return fmt.Errorf("locking %s: %w", j.path, err)
	}
	// A child between fork and exec shares the descriptor, so closing it might not unlock.
	defer func() { _ = j.fsys.Flock(file, unix.LOCK_UN) }()
	if err := j.catchUp(file); err != nil {
		j.forget()
		return err
	}
	return do()
}

// forget makes the next reading begin at the start.
func (j *journal) forget() { j.table, j.read = newTable(j.size), 0 }

// catchUp passes over a last line that is not whole. Its writer died, and nobody has acted on it.
func (j *journal) catchUp(file disk.File) error {
	info, err := file.Stat()
	switch {
	case err != nil || info.Size() == j.read:
		return err
	case info.Size() < j.read:
		return fmt.Errorf("%s %w: it has shrunk", j.path, ledger.ErrDamaged)
	}
	// A writer that was killed may have left a whole line unsynced. If a master acted on that and
	// a power cut then took it back, a job would be in two places.
	if err := file.Sync(); err != nil && !errors.Is(err, unix.EROFS) {
		return err
	}
	lines := bufio.NewReader(io.NewSectionReader(file, j.read, info.Size()-j.read))
	for {
		line, err := lines.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		var entry record.Entry
		if json.Unmarshal(line, &entry) != nil {
			if j.read+int64(len(line)) == info.Size() {
				return nil
			}
			return fmt.Errorf("%s %w at byte %d", j.path, ledger.ErrDamaged, j.read)
		}
		j.apply(entry)
		j.read += int64(len(line))
	}
}

// append stores an entry that the table has already. The caller holds the lock.
func (j *journal) append(entry record.Entry) error {
	line, err := lineOf(entry)
	if err == nil {
		err = j.write(line)
	}
	if err != nil {
		j.forget()
		return err
	}
	j.read += int64(len(line))
	return nil
}

func (j *journal) write(line []byte) error {
	file, err := j.fsys.OpenFile(j.path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	if !j.current() {
		err = file.Truncate(j.read)
	}
	if err == nil {
		_, err = file.WriteAt(line, j.read)
	}
	if err == nil {
		err = file.Sync()
	}
	if err != nil {
		_ = file.Truncate(j.read)
	}
	return err
}

func lineOf(entry record.Entry) ([]byte, error) {
	line, err := json.Marshal(entry)
	return append(line, '\n'), err
}
