//go:build linux

package install

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// hostileSettings would each break the agent's build, or make an agent that hosts cannot run.
func hostileSettings() []string {
	return []string{
		"GOFLAGS=-mod=vendor -race -tags=appengine -buildmode=c-shared -modfile=missing.mod",
		"CGO_ENABLED=1", "CC=false", "GOOS=windows", "GOARCH=386", "GOAMD64=v4", "GOARM64=v9.5",
		"GOEXPERIMENT=boringcrypto", "GO111MODULE=off",
	}
}

func TestAPlainImport(t *testing.T) {
	builder := newDesk(t)
	builder.newModule("plain")
	builder.run("go", "build", "-o", "master", ".")
	master := builder.path("master")

	t.Run("builds its agent whatever the environment says, and only once", func(t *testing.T) {
		d := newDesk(t).withHost()
		d.write("go.work", "go 1.26.0\n\nuse ./missing\n")
		assert.Contains(t, d.with(hostileSettings()...).with("GOWORK="+d.path("go.work")).runMaster(master), announcement)
		assert.NotContains(t, d.withHost().withoutGo().runMaster(master), announcement)
	})

	t.Run("builds its agent whatever go env -w wrote, inside a workspace", func(t *testing.T) {
		d := newDesk(t).withHost()
		d = d.with("GOENV="+d.path("go.env"), "XDG_CACHE_HOME="+d.path("cache"))
		d.run("go", append([]string{"env", "-w"}, hostileSettings()...)...)
		d.write("go.work", "go 1.26.0\n\nuse ./missing\n")
		assert.Contains(t, d.runMaster(master), announcement)
	})

	t.Run("fails in New, with advice, where there is no Go", func(t *testing.T) {
		_, stderr, err := newDesk(t).withHost().withoutGo().try(master)
		require.Error(t, err)
		assert.Regexp(t, `New: .*no Go on the PATH.*install Go.*pool-agents`, stderr)
	})

	t.Run("gives advice, and caches nothing, when the agent's modules cannot be had", func(t *testing.T) {
		d := newDesk(t).withHost()
		_, stderr, err := d.with("GOMODCACHE="+t.TempDir(), "XDG_CACHE_HOME="+d.path("cache")).try(master)
		require.Error(t, err)
		assert.Regexp(t, `(?s)GOPROXY=off.*pool-agents`, stderr)
		left, err := os.ReadDir(filepath.Join(d.path("cache"), "pool"))
		require.NoError(t, err)
		assert.Empty(t, left)
	})
}
