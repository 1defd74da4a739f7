//go:build linux

package proc

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/wire"
)

// theLauncher is shared, as it reaps every child of the test.
var theLauncher = sync.OnceValue(NewLauncher)

func start(t *testing.T, cmd Command, script string) *Child {
	cmd.Path, cmd.Args, cmd.Env, cmd.Dir = "sh", []string{"sh", "-c", script}, os.Environ(), "/"
	child, err := theLauncher().Start(cmd)
	require.NoError(t, err)
	t.Cleanup(func() {
		theLauncher().SignalGroup(child, syscall.SIGKILL)
		<-child.Done
	})
	return child
}

func readAll(from Output) string {
	defer from.Close()
	text, _ := io.ReadAll(from)
	return string(text)
}

func TestOnlyThatVeryProcessIsSignalled(t *testing.T) {
	child := start(t, Command{}, "exec sleep 600")
	earlier := record.Process{PID: child.PID, Start: child.Start - 1}
	assert.False(t, Alive(OS(), earlier))
	require.NoError(t, OS().Signal(earlier, syscall.SIGKILL))
	require.NoError(t, OS().Signal(child.Process, syscall.SIGTERM))
	<-child.Done
	assert.Equal(t, 128+int(syscall.SIGTERM), child.Code)

	for _, pid := range []int{-1, 0, 1} {
		assert.Error(t, OS().Signal(record.Process{PID: pid}, 0))
	}
}

func TestAChildHasTheStreamsThatItsCommandAsksFor(t *testing.T) {
	const script = "cat; echo err >&2; exit 3"
	child := start(t, Command{Stdin: true, Output: Separate}, script)
	_, err := io.WriteString(child.Stdin, "in\n")
	require.NoError(t, errors.Join(err, child.Stdin.Close()))
	assert.Equal(t, []string{"in\n", "err\n"}, []string{readAll(child.Stdout), readAll(child.Stderr)})
	<-child.Done
	assert.Equal(t, 3, child.Code)

	assert.Equal(t, "err\n", readAll(start(t, Command{Output: Merged}, script).Stdout))
	assert.Equal(t, "24 80\r\n", readAll(start(t, Command{Terminal: &wire.Terminal{Rows: 24, Columns: 80}}, "stty size").Stdout))
}

func TestFinishGivesWhatWasWrittenWhileTheWriterLives(t *testing.T) {
	child := start(t, Command{Output: Separate}, "echo out; echo written >&2; exec sleep 600")
	_, err := child.Stderr.Read(make([]byte, 1))
	require.NoError(t, errors.Join(err, child.Stderr.Close()))
	child.Stdout.Finish()
	assert.Equal(t, "out\n", readAll(child.Stdout))
}

func TestACommandThatCannotRunSaysWhy(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "crlf"), []byte("#!/bin/sh\r\n"), 0o755))
	for path, why := range map[string]string{"nowhere": "not found in PATH", "crlf": "write ./crlf", "./crlf": "CRLF line ends"} {
		_, err := theLauncher().Start(Command{Path: path, Args: []string{path}, Dir: dir, Output: Separate})
		assert.ErrorContains(t, err, why)
	}
}

func TestATreeIsWhatHasItsIDOrDescendsFromIt(t *testing.T) {
	process := func(pid int, start uint64, parent int, id uint64) Stat {
		return Stat{Process: record.Process{PID: pid, Start: start}, Parent: parent, TreeID: id}
	}
	list := NewList([]Stat{
		process(1, 0, 0, 7), process(10, 5, 1, 7), process(11, 6, 10, 0), process(20, 5, 1, 0), process(21, 6, 20, 0),
		// These are the child of an earlier pid 10, a later pid 30, and the reader.
		process(12, 4, 10, 0), process(30, 9, 1, 0), process(40, 7, 10, 7),
	}, 40)
	var pids []int
	for _, member := range list.Members(Tree{ID: 7, Roots: []record.Process{{PID: 20, Start: 5}, {PID: 30, Start: 5}}}) {
		pids = append(pids, member.PID)
	}
	assert.ElementsMatch(t, []int{10, 11, 20, 21}, pids)
	assert.Empty(t, list.Members(Tree{}))
}
