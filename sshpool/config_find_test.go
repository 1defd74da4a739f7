package sshpool

import (
	"io/fs"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestFindConfigTakesTheFirstThatExists(t *testing.T) {
	inConfigFolder(t, map[string]string{"pool.yaml": "", "user/pool.yaml": "", "etc/pool.yaml": ""})
	for _, want := range []string{"pool.yaml", "user/pool.yaml", "etc/pool.yaml"} {
		path, err := findConfigFile(os.Geteuid(), []string{"user", "etc"})
		require.NoError(t, err)
		require.Equal(t, want, path)
		require.NoError(t, os.Remove(path))
	}
	_, err := findConfigFile(os.Geteuid(), []string{"user", "etc"})
	assert.ErrorIs(t, err, fs.ErrNotExist)
	assert.ErrorContains(t, err, "./pool.yaml, user/pool.yaml, etc/pool.yaml")
}

func TestPoolConfigWinsEvenIfItIsMissing(t *testing.T) {
	inConfigFolder(t, map[string]string{"pool.yaml": ""})
	t.Setenv("POOL_CONFIG", "gone.yaml")
	path, err := FindConfig()
	require.NoError(t, err)
	assert.Equal(t, "gone.yaml", path)
}

func TestSomeoneElsesConfigIsRefusedAndNotPassedOver(t *testing.T) {
	inConfigFolder(t, map[string]string{"pool.yaml": "", "user/pool.yaml": ""})
	stranger := os.Geteuid() + 1
	if os.Geteuid() == 0 {
		_, err := findConfigFile(stranger, nil)
		require.NoError(t, err, "root's is trusted")
		require.NoError(t, os.Chown("pool.yaml", stranger+1, -1))
	}
	_, err := findConfigFile(stranger, []string{"user"})
	assert.Contains(t, configProblems(t, err)[0], "./pool.yaml belongs to another user")
	assert.NotErrorIs(t, err, fs.ErrNotExist)
}

func TestMacOSAlsoLooksInDotConfig(t *testing.T) {
	t.Setenv("HOME", "/home/ann")
	t.Setenv("XDG_CONFIG_HOME", "/xdg")
	assert.Equal(t, []string{"/home/ann/.config/pool", "/etc/pool"}, configFolders("darwin")[1:])
	assert.NotContains(t, configFolders("linux"), "/home/ann/.config/pool")
}
