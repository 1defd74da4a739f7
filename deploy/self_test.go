package deploy

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestSelfNamesAPlatformThatNoHostHas(t *testing.T) {
	for _, platform := range []string{"darwin/arm64", "linux/riscv64"} {
		_, err := selfOn(platform, nil)
		assert.ErrorContains(t, err, platform)
		assert.ErrorContains(t, err, "Worker.Programs")
	}
}

// The test runs a copy of itself, which replaces its own file as a rebuild would.
func TestSelfIsTheRunningProgramEvenAfterARebuild(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only a Linux program can ship itself")
	}
	path, err := os.Executable()
	require.NoError(t, err)
	running, err := os.ReadFile(path)
	require.NoError(t, err)
	if os.Getenv("DEPLOY_TEST_COPY") != path {
		duplicate := filepath.Join(t.TempDir(), "master")
		require.NoError(t, os.WriteFile(duplicate, running, 0o755))
		cmd := exec.CommandContext(t.Context(), duplicate, "-test.v", "-test.run=^"+t.Name()+"$")
		cmd.Env = append(os.Environ(), "DEPLOY_TEST_COPY="+duplicate)
		output, err := cmd.CombinedOutput()
		require.NoError(t, err, "%s", output)
		assert.Contains(t, string(output), "--- PASS")
		return
	}
	require.NoError(t, os.Remove(path))
	require.NoError(t, os.WriteFile(path, []byte("rebuilt"), 0o755))

	w, err := Self("work", "-v")
	require.NoError(t, err)
	assert.NoError(t, w.Validate())
	assert.Equal(t, "master", w.Name)
	assert.Equal(t, []string{"work", "-v"}, w.Command)
	shipped, err := os.ReadFile(w.Programs["linux/"+runtime.GOARCH])
	require.NoError(t, err)
	assert.Len(t, shipped, len(running))
}
