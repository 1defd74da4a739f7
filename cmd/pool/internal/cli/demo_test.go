package cli

import (
	"bytes"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// demoDesk checks, when the test ends, that the demo left no file and no process.
func demoDesk(t *testing.T) *desk {
	t.Helper()
	if runtime.GOOS != "linux" {
		t.Skip("a host has to run Linux")
	}
	t.Parallel()
	d, temp := newDesk(t), t.TempDir()
	d.env = append(d.env, "TMPDIR="+temp, "SHELL=/bin/sh")
	t.Cleanup(func() {
		left, err := os.ReadDir(temp)
		require.NoError(t, err)
		assert.Empty(t, left)
		assert.EventuallyWithT(t, func(t *assert.CollectT) {
			environments, _ := filepath.Glob("/proc/[0-9]*/environ")
			for _, path := range environments {
				data, _ := os.ReadFile(path)
				assert.False(t, bytes.Contains(data, []byte(temp)), "%s is of the demo", path)
			}
		}, deadline, poll)
	})
	return d
}

func TestTheDemoRunsWorkersAndLeavesNothing(t *testing.T) {
	out := demoDesk(t).pool("demo")
	for _, want := range []string{"$ pool status", "3/3 up", "●●", "running", "hello from gpu0", "training on gpu0"} {
		assert.Contains(t, out, want)
	}
}

func TestAnInterruptedDemoLeavesNothing(t *testing.T) {
	demo := demoDesk(t).command("demo").begin()
	demo.await(&demo.stdout, "$ pool start crunch")
	demo.signal(os.Interrupt)
	demo.exits(130)
}

func TestTheDemosShellHasPoolAndItsNodesGoWithIt(t *testing.T) {
	demo := demoDesk(t).command("demo", "--shell")
	demo.Stdin = strings.NewReader("pool start train --owner someone; pool ps; exit 4")
	assert.Contains(t, demo.begin().exits(4).stdout.String(), "running")
}
