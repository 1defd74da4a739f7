//go:build linux

package proc

import (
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
