package parse

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestABooleanTakesTheWordsOfYAMLAndOfGo(t *testing.T) {
	for want, words := range map[bool]string{true: "true True TRUE t T 1 yes Y On", false: "false False FALSE f F 0 no N Off"} {
		for word := range strings.FieldsSeq(words) {
			on, err := Bool(word)
			assert.NoError(t, err)
			assert.Equal(t, want, on, word)
			off, err := Not(word)
			assert.NoError(t, err)
			assert.Equal(t, !want, off, word)
		}
	}
	_, err := Bool("maybe")
	assert.EqualError(t, err, `"maybe" is neither true nor false`)
}

func TestAChoiceIsReadInAnyCaseAndATypoIsCorrected(t *testing.T) {
	read := Choice[string]("pack", "spread")
	word, err := read(" SPREAD ")
	assert.NoError(t, err)
	assert.Equal(t, "spread", word)
	_, err = read("sprad")
	assert.ErrorContains(t, err, `did you mean "spread"?`)
	_, err = read("anything")
	assert.ErrorContains(t, err, "is not one of pack, spread")
}

func TestAWordStandsBesideAParser(t *testing.T) {
	read := OrWord("auto", -1, Port)
	for text, want := range map[string]int{"auto": -1, "Auto": -1, "022": 22} {
		port, err := read(text)
		assert.NoError(t, err)
		assert.Equal(t, want, port, text)
	}
	_, err := read("0")
	assert.ErrorContains(t, err, "(or write auto)")
}
