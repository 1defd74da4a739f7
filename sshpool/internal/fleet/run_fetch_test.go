package fleet

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAShellReadsTheWordsOfAnAdvisedCommandAsTheyAre(t *testing.T) {
	for _, word := range []string{"gpu01:7:results/.", "my results", "it's", "$HOME", "~", "*", "a;b\nc", "résumé"} {
		out, err := exec.Command("sh", "-c", "printf %s "+shellWord(word)).Output()
		require.NoError(t, err)
		assert.Equal(t, word, string(out))
	}
	assert.Equal(t, "gpu01:7:results/.", shellWord("gpu01:7:results/."))
}
