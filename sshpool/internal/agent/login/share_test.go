//go:build linux

package login

import (
	"errors"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAnEnvironmentIsCapturedOnceUnlessItIsParticular(t *testing.T) {
	for entry, captures := range map[string]int32{"PATH=/caf\xe9": 1, "TMPDIR=/own/scratch": 8} {
		path, want := filepath.Join(t.TempDir(), "login"), Login{Env: []string{entry}, Umask: 0o027}
		particular := func(entry string) bool { return strings.Contains(entry, "/own/") }
		_, err := Share(t.Context(), host.Disk, path, func() (Login, error) { return Login{}, errors.New("a bad profile") }, particular)
		require.Error(t, err, "a failure is not kept")

		var captured atomic.Int32
		var all sync.WaitGroup
		for range 8 {
			all.Go(func() {
				got, err := Share(t.Context(), host.Disk, path, func() (Login, error) { captured.Add(1); return want, nil }, particular)
				assert.NoError(t, err)
				assert.Equal(t, want, got)
			})
		}
		all.Wait()
		assert.Equal(t, captures, captured.Load(), entry)
	}
}
