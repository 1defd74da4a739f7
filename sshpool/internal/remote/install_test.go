package remote

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pool/pool/sshpool/internal/agent/wire"
)

func TestNoFolderNameReachesTheLoginShellAsItIs(t *testing.T) {
	command := bootstrapCommand("~/it's \"$(odd)\"!\n", "build", wire.OpenArgs{}, true)
	_, argument, found := strings.Cut(command, "' sh '")
	require.True(t, found)
	assert.Regexp(t, `^[/a-z0-9\\]+' [\w-]+$`, argument)
	assert.Equal(t, 4, strings.Count(command, "'"))
	assert.NotContains(t, command, "!")
}

func TestAFailedInstallOnAFullDiskSaysWhatToChange(t *testing.T) {
	assert.ErrorContains(t, explainBootFailure("motd\nhead: write error: No space left on device"), "set data_dir")
	assert.EqualError(t, explainBootFailure("1\n2\n3\n4"), "cannot start the agent: 2; 3; 4")
}
