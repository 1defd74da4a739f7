//go:build compat && linux

package integration

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pool/pool/integration/internal/surface"
	"github.com/pool/pool/sshpool"
)

func (b poolBuild) schemaKeys(t *testing.T) []surface.Key {
	t.Helper()
	found, err := surface.ReadKeys(b.read(t, "pool.schema.json"))
	require.NoError(t, err)
	return found
}

// namesInConfig returns the hosts and workers that the command finds in a config, and none if that
// does not load. It asks for completions, which load the config and never connect to its hosts.
func (b poolBuild) namesInConfig(t *testing.T, path string) []string {
	t.Helper()
	var names []string
	for _, command := range []string{"doctor", "start"} {
		output, err := exec.CommandContext(t.Context(), b.binary, "__complete", command, "--config", path, "").Output()
		require.NoError(t, err)
		for line := range strings.Lines(string(output)) {
			// The last line is a directive for the shell.
			if !strings.HasPrefix(line, ":") {
				names = append(names, strings.TrimSpace(line))
			}
		}
	}
	return names
}

func assertConfigStillLoads(t *testing.T, what, path string) {
	t.Helper()
	released, today := releasedAndToday(t)
	want := released.namesInConfig(t, path)
	got := today.namesInConfig(t, path)
	// Completion prints no errors, so the library is asked for the reason.
	_, reason := sshpool.LoadConfig(path)
	switch {
	case len(want) == 0:
		t.Errorf("the release does not load the test's config for %s; extend neededBeside: %v", what, reason)
	case len(got) == 0:
		t.Errorf("%s no longer loads: %v", what, reason)
	default:
		assert.Equal(t, want, got, "the hosts and workers of %s", what)
	}
}

func TestCompatTheSchemasKeysAreKept(t *testing.T) {
	t.Parallel()
	assertSurfaceKept(t, func(b poolBuild) surface.Surface { return surface.Keys(b.schemaKeys(t)) })
}

func TestCompatTheReleasedExampleConfigLoads(t *testing.T) {
	t.Parallel()
	released, _ := releasedAndToday(t)
	assertConfigStillLoads(t, "the released config.example.yaml", filepath.Join(released.source, "config.example.yaml"))
}

func TestCompatEachReleasedKeyLoads(t *testing.T) {
	t.Parallel()
	released, _ := releasedAndToday(t)
	folder := t.TempDir()
	path := filepath.Join(folder, "pool.yaml")
	// The schema's example for include names this file.
	require.NoError(t, os.WriteFile(filepath.Join(folder, "lab.yaml"), []byte("owner: lab\n"), 0o644))
	loaded := 0
	for _, key := range released.schemaKeys(t) {
		values := slices.Concat(key.Examples, key.Choices)
		if len(values) == 0 {
			values = []any{"text"}
		}
		for _, value := range values {
			config, err := json.Marshal(configHolding(key.Path, 0, value))
			require.NoError(t, err)
			require.NoError(t, os.WriteFile(path, config, 0o644))
			assertConfigStillLoads(t, "config key "+key.String()+" in "+string(config), path)
			loaded++
		}
	}
	require.NotZero(t, loaded)
	t.Logf("tried %d configs", loaded)
}

// configHolding builds the part of a config from path[depth] on, with the value at the path's end.
func configHolding(path []string, depth int, value any) any {
	if depth == len(path) {
		return value
	}
	inner := configHolding(path, depth+1, value)
	mapping := neededBeside(surface.JoinPath(path[:depth]))
	switch path[depth] {
	case surface.AnyItem:
		return []any{inner}
	case surface.AnyName:
		mapping["w"] = inner
	default:
		mapping[path[depth]] = inner
	}
	return mapping
}

// neededBeside returns the keys that the mapping at a path needs before any other key is valid in
// it, such as the gpu that a worker's gpu_memory refers to.
func neededBeside(path string) keys {
	switch strings.TrimSuffix(path, surface.AnyItem) {
	case "":
		return keys{"hosts": "a"}
	case "hosts":
		return keys{"name": "a"}
	case "workers":
		return keys{"scheduler": keys{"command": "true"}}
	case "workers.*":
		return keys{"command": []string{"true"}, "gpu": 1, "port": 1, "master": "head:1"}
	case "workers.*.files":
		return keys{"path": "data"}
	case "workers.*.setup":
		return keys{"command": "true"}
	}
	return keys{}
}
