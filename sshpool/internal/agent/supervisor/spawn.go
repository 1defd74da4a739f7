//go:build linux

package supervisor

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/pool/pool/sshpool/internal/agent/proc"
	"github.com/pool/pool/sshpool/internal/agent/wire"
)

// checkWorkdir makes the node's own work folder again if that is gone, so that a worker which
// deletes it can still be restarted and torn down.
func (n *node) checkWorkdir() error {
	if n.workdir == n.rec.Folders.Work {
		if err := os.MkdirAll(n.workdir, 0o700); err != nil {
			return err
		}
	}
	info, err := os.Stat(n.workdir)
	if err != nil {
		return fmt.Errorf("workdir: %w", err)
	}
	if !info.IsDir() {
		return fmt.Errorf("workdir %s is not a folder", n.workdir)
	}
	return nil
}

// spawn executes a command directly, with the node's environment, folder and CPUs.
func (n *node) spawn(args []string, files []*os.File, terminal bool) (*proc.Child, error) {
	if err := n.checkWorkdir(); err != nil {
		return nil, err
	}
	if shipped, ok := strings.CutPrefix(args[0], wire.WorkFolder); ok {
		args = slices.Concat([]string{filepath.Join(n.rec.Folders.Work, shipped)}, args[1:])
	}
	path, err := lookPath(args[0], lookupEnv(n.env, "PATH"), n.workdir)
	if err != nil {
		return nil, fmt.Errorf("cannot run %q: %w", args[0], err)
	}
	restore, err := pinThread(n.claim().Grant.Pinned)
	if err != nil {
		return nil, err
	}
	defer restore()
	child, err := n.children.Start(proc.Command{Path: path, Args: args, Env: n.env, Dir: n.workdir, Files: files, Terminal: terminal})
	if err != nil {
		return nil, fmt.Errorf("cannot run %q: %w%s", args[0], err, execHint(err, within(n.workdir, path)))
	}
	return child, nil
}

// lookPath searches the node's PATH, where exec.LookPath would search the supervisor's.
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

// runHook runs a set-up or teardown command to its end. All of its output goes to the
// log as stderr, which leaves stdout to the worker alone.
func (n *node) runHook(ctx context.Context, args []string) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	pipe, err := n.output.pipe(true, false)
	if err != nil {
		return err
	}
	child, err := n.spawn(args, []*os.File{nil, pipe, pipe}, false)
	_ = pipe.Close()
	if err != nil {
		return err
	}
	return awaitSuccess(ctx, child)
}

func awaitSuccess(ctx context.Context, child *proc.Child) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-child.Done:
	}
	if child.Code != 0 {
		return fmt.Errorf("exit code %d", child.Code)
	}
	return nil
}
