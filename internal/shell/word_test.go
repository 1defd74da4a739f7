package shell

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestOnlyAWordThatShWouldMisreadIsQuoted(t *testing.T) {
	for text, want := range map[string]string{
		"a:12:out/é.pt": "a:12:out/é.pt",
		"":              "''",
		"my results":    "'my results'",
		"$HOME":         "'$HOME'",
		"it's":          `'it'\''s'`,
	} {
		assert.Equal(t, want, Word(text))
	}
}

func TestAShellReadsTheWordsOfAnAdvisedCommandAsTheyAre(t *testing.T) {
	for _, word := range []string{"gpu01:7:results/.", "my results", "it's", "$HOME", "~", "*", "a;b\nc", "résumé"} {
		out, err := exec.Command("sh", "-c", "printf %s "+Word(word)).Output()
		require.NoError(t, err)
		assert.Equal(t, word, string(out))
	}
	assert.Equal(t, "gpu01:7:results/.", Word("gpu01:7:results/."))
}
