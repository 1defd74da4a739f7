//go:build linux

package proc

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// lookPath searches the command's PATH, where exec.LookPath would search this process's.
func lookPath(name, search, workdir string) (string, error) {
	if strings.Contains(name, "/") {
		return name, nil
	}
	for _, dir := range filepath.SplitList(search) {
		if path := within(workdir, filepath.Join(dir, name)); executable(path) {
			return path, nil
		}
	}
	if executable(filepath.Join(workdir, name)) {
		return "", fmt.Errorf("not found in PATH; for the one in the work folder, write ./%s", name)
	}
	return "", errors.New("not found in PATH")
}

func within(dir, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(dir, path)
}

func executable(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular() && unix.Access(path, unix.X_OK) == nil
}

// execHint explains the failures of exec whose errno misleads.
func execHint(err error, path string) string {
	var disk unix.Statfs_t
	switch {
	case unix.Statfs(path, &disk) != nil:
		return ""
	case errors.Is(err, syscall.ENOENT):
		return " (the file is there, but not its interpreter; a script with CRLF line ends does this)"
	case errors.Is(err, syscall.ENOEXEC):
		return " (it is for another platform, or a script with no #! line)"
	case disk.Flags&unix.ST_NOEXEC != 0:
		return " (its disk is mounted noexec)"
	}
	return ""
}

// pinThread makes the next fork from this goroutine inherit the CPUs.
func pinThread(cpus []int) (restore func(), err error) {
	if len(cpus) == 0 {
		return func() {}, nil
	}
	runtime.LockOSThread()
	var before, set unix.CPUSet
	for _, cpu := range cpus {
		set.Set(cpu)
	}
	if err := errors.Join(unix.SchedGetaffinity(0, &before), unix.SchedSetaffinity(0, &set)); err != nil {
		runtime.UnlockOSThread()
		return nil, fmt.Errorf("pinning to CPUs %v: %w", cpus, err)
	}
	return func() {
		_ = unix.SchedSetaffinity(0, &before)
		runtime.UnlockOSThread()
	}, nil
}
