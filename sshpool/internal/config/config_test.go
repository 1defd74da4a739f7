package config

import (
	"io/fs"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pool/pool/deploy"
)

// memoryDisk holds the files of the folder /lab by name.
type memoryDisk map[string]string

func (memoryDisk) Home() (string, error) { return "/home/ann", nil }

func (d memoryDisk) Read(path string, limit int) ([]byte, string, error) {
	text, ok := d[strings.TrimPrefix(path, "/lab/")]
	if !ok {
		return nil, "", fs.ErrNotExist
	}
	return []byte(text[:min(len(text), limit)]), "/lab", nil
}

func badConfig(t *testing.T, text string) []string {
	t.Helper()
	_, problems := Load[string]("pool.yaml", memoryDisk{"pool.yaml": text})
	require.NotEmpty(t, problems)
	return problems
}

func TestAConfigIsReadThroughItsDiskAlone(t *testing.T) {
	c, problems := Load[string]("pool.yaml", memoryDisk{
		"base.yaml": "ssh: {key_file: ~/id, transport: OpenSSH}\nhosts: [{name: 'a[1-2]', cpu: cores}]\nstate_dir: /s",
		"pool.yaml": "include: base.yaml\nplacement: Spread\nhosts: [{name: a2, enabled: no}]\nworkers: {w: {command: [x], files: data}}",
	})
	require.Empty(t, problems)
	assert.Equal(t, Config[string]{
		Hosts: []Host[string]{
			{Name: "a1", CPU: cores, StateDir: "/s"},
			{Name: "a2", CPU: cores, StateDir: "/s", Disabled: true},
		},
		SSH:       SSH[string]{KeyFile: "/home/ann/id", Transport: "openssh"},
		Placement: "spread",
		Folders:   Folders{State: "/s"},
		Workers:   map[string]deploy.Worker{"w": {Name: "w", Command: []string{"x"}, Files: []deploy.File{{Path: "/lab/data"}}}},
	}, c)
	assert.Empty(t, c.Problems())
}

func TestAnEmptyLeaderUndoesAnIncludedOne(t *testing.T) {
	for _, empty := range []string{"null", "''"} {
		c, problems := Load[string]("pool.yaml", memoryDisk{
			"base.yaml": "workers: {head: {command: x}, w: {command: x, leader: head}}",
			"pool.yaml": "include: base.yaml\nworkers: {w: {leader: " + empty + "}}",
		})
		require.Empty(t, problems)
		assert.Nil(t, c.Workers["w"].Leader, empty)
	}
}
