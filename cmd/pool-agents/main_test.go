package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// asCommand makes the test's own program the command.
const asCommand = "POOL_TEST_AS_COMMAND"

func TestMain(m *testing.M) {
	if os.Getenv(asCommand) != "" {
		main()
		return
	}
	os.Exit(m.Run())
}

// poolAgents runs the command in a folder, with a script in place of go. make test-install runs it with the real one.
func poolAgents(t *testing.T, dir, goScript string, args ...string) (said string, code int) {
	t.Helper()
	self, err := os.Executable()
	require.NoError(t, err)
	bin := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(bin, "go"), []byte("#!/bin/sh\n"+goScript), 0o700))
	command := exec.CommandContext(t.Context(), self, args...)
	command.Dir = dir
	command.Env = append(command.Environ(), asCommand+"=1", "PATH="+bin)
	output, _ := command.CombinedOutput() // The exit code says how it went.
	return string(output), command.ProcessState.ExitCode()
}

func contents(t *testing.T, dir string) (texts []string) {
	t.Helper()
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	for _, entry := range entries {
		text, err := os.ReadFile(filepath.Join(dir, entry.Name()))
		require.NoError(t, err)
		texts = append(texts, strings.TrimSpace(string(text)))
	}
	return texts
}

func folderWithAnOldAgent(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "pool-agent-0123-linux-amd64"), []byte("old agent"), 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "notes"), []byte("my notes"), 0o600))
	return dir
}

func TestItReplacesTheAgentsOfOtherVersionsAndNothingElse(t *testing.T) {
	dir := folderWithAnOldAgent(t)
	said, code := poolAgents(t, dir, `echo "$GOOS/$GOARCH" >built`, ".")
	require.Zero(t, code, said)
	assert.ElementsMatch(t, []string{"my notes", "linux/amd64", "linux/arm64"}, contents(t, dir))
}

func TestAFailedBuildSaysWhyAndKeepsTheOldAgents(t *testing.T) {
	dir := folderWithAnOldAgent(t)
	said, code := poolAgents(t, dir, "echo no compiler >&2; exit 1", ".")
	assert.Equal(t, 1, code)
	assert.Equal(t, "pool-agents: building the agent for linux/amd64: exit status 1\nno compiler\n", said)
	assert.ElementsMatch(t, []string{"my notes", "old agent"}, contents(t, dir))
}

func TestAnythingButOneFolderGetsTheUsageAndMakesNothing(t *testing.T) {
	for _, args := range [][]string{nil, {"--help"}, {"one", "two"}} {
		dir := t.TempDir()
		said, code := poolAgents(t, dir, "echo agent >built", args...)
		assert.Equal(t, 2, code, args)
		assert.Equal(t, "usage: pool-agents DIR\n", said)
		assert.Empty(t, contents(t, dir))
	}
}
