//go:build linux

package proc

import (
	"os/exec"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pool/pool/sshpool/internal/agent/record"
)

func TestANameCannotForgeTheFieldsAfterIt(t *testing.T) {
	stat, err := parseStat(9, []byte("9 (a) Z 1 (b) S 7 0 0 0 0 0 0 0 0 0 1 2 3 4 0 0 1 0 555 0 2 0\n"))
	require.NoError(t, err)
	assert.Equal(t, record.Process{PID: 9, Start: 555}, stat.Process)
	assert.Equal(t, 7, stat.Parent)
	assert.False(t, stat.Dead())
}

func TestOnlyThatVeryProcessIsSignalled(t *testing.T) {
	child := exec.CommandContext(t.Context(), "sleep", "600")
	require.NoError(t, child.Start())
	stat, err := OS().Stat(child.Process.Pid)
	require.NoError(t, err)
	earlier := record.Process{PID: stat.PID, Start: stat.Start - 1}
	assert.False(t, Alive(OS(), earlier))
	require.NoError(t, OS().Signal(earlier, syscall.SIGKILL))
	require.NoError(t, OS().Signal(stat.Process, syscall.SIGTERM))
	require.EqualError(t, child.Wait(), "signal: terminated")
	for _, pid := range []int{-1, 0, 1} {
		assert.Error(t, OS().Signal(record.Process{PID: pid}, 0))
	}
}
