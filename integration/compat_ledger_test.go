//go:build compat && linux

package integration

import (
	"maps"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pool/pool/integration/internal/surface"
)

// The tests of sharing a host show that a change to the ledger does harm. This one names the field.
func TestCompatTheLedgersFieldsAreKept(t *testing.T) {
	t.Parallel()
	assertSurfaceKept(t, func(build poolBuild) surface.Surface {
		l := labForOutputs(t)
		b := buildInLab{build, l}
		b.startEveryKindOfNode()
		b.pool("drain", "a", "--reason", "fan replacement", "--after", "1h")

		all := surface.Surface{}
		for _, pattern := range []string{"claims/*.claim", "claims/*.status", "nodes/*/record.json", "mark.json"} {
			paths, err := filepath.Glob(filepath.Join(l.host("a").ledger(), pattern))
			require.NoError(t, err)
			require.NotEmpty(t, paths, "the ledger (%s) has no %s", b.name, pattern)
			var files [][]byte
			for _, path := range paths {
				content, err := os.ReadFile(path)
				require.NoError(t, err)
				files = append(files, content)
			}
			fields, err := surface.JSON("the ledger's "+pattern, files...)
			require.NoError(t, err)
			maps.Copy(all, fields)
		}
		return all
	})
}
