//go:build compat && linux

package integration

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pool/pool/integration/internal/surface"
)

// commandTree asks the build's own cobra tree, as its help leaves out aliases and hidden flags.
// Only a package below cmd/pool may import that tree, so an overlay pretends that ours is there.
func (b poolBuild) commandTree(t *testing.T) surface.Command {
	t.Helper()
	program, err := filepath.Abs("testdata/commandtree/main.go")
	require.NoError(t, err)
	overlay, err := json.Marshal(keys{"Replace": keys{"cmd/pool/commandtree/main.go": program}})
	require.NoError(t, err)
	overlayFile := filepath.Join(t.TempDir(), "overlay.json")
	require.NoError(t, os.WriteFile(overlayFile, overlay, 0o644))

	var stderr strings.Builder
	run := exec.CommandContext(t.Context(), "go", "run", "-overlay", overlayFile, "./cmd/pool/commandtree")
	run.Dir = b.source
	run.Stderr = &stderr
	output, err := run.Output()
	require.NoError(t, err, "listing the commands (%s):\n%s", b.name, stderr.String())
	var root surface.Command
	require.NoError(t, json.Unmarshal(output, &root))
	return root
}

func TestCompatCommandsAndFlagsAreKept(t *testing.T) {
	t.Parallel()
	assertSurfaceKept(t, func(b poolBuild) surface.Surface { return surface.Commands(b.commandTree(t)) })
}
