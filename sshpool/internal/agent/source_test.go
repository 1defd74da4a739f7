package agent

import (
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestEveryPackageOfTheAgentIsEmbedded(t *testing.T) {
	embedded := maps.Collect(sourceFiles())
	files, err := filepath.Glob("*/*.go")
	require.NoError(t, err)
	for _, file := range files {
		_, found := embedded[file]
		assert.Equal(t, !strings.HasSuffix(file, "_test.go"), found, file)
	}
}

// With the same versions as the library, the agent builds from a module cache that is already there.
func TestTheAgentRequiresWhatTheLibraryDoes(t *testing.T) {
	embedded := maps.Collect(sourceFiles())
	for _, name := range []string{"go.mod", "go.sum"} {
		library, err := os.ReadFile("../../../" + name)
		require.NoError(t, err)
		for line := range strings.Lines(string(embedded[name])) {
			if strings.Contains(line, " v") || strings.HasPrefix(line, "go ") {
				assert.Contains(t, string(library), strings.TrimSpace(line))
			}
		}
	}
}
